import assert from "node:assert/strict";
import { count, json, pipeline, sum, t, tumbling } from "../../dist/index.js";
import { MemorySink, MemorySource } from "../../dist/testing/index.js";

const format = json(t.record({ id: t.int32(), sku: t.string(), at: t.timestamp() }));
const orders = new MemorySource({ name: "orders", format });
const lead = new MemorySink();
const follower = new MemorySink({ role: "follower" });

/** Ids repeat, and one record is broken. */
const input = Array.from({ length: 10 }, (_, i) =>
  i === 5 ? '{"id":"broken"}' : JSON.stringify({ id: (i * 5) % 7, sku: `sku${i % 3}`, at: new Date(i * 1200) }),
);

const refusing = (id: number, table?: string) => (row, name) =>
  row.id === id && name === (table ?? name) ? "refused" : undefined;

export const plain = {
  name: "a plain load",
  pipeline: pipeline("plain", (p) => p.from(orders).to(lead.table("orders"))),
  options: { input, partitions: 2, refuse: refusing(6) },
};

export const deduped = {
  name: "dedupe into two tables",
  pipeline: pipeline("deduped", (p) => {
    const all = p.from(orders);
    all.dedupe("ids", ["id"]).to(lead.table("orders"));
    all.dedupe("skus", ["sku"]).to(lead.table("skus"));
  }),
  options: { input, partitions: 2 },
};

export const followed = {
  name: "a random step into a lead and a follower",
  pipeline: pipeline("followed", (p) => {
    const drawn = p
      .from(orders)
      .dedupe("ids", ["id"])
      .derive([], { luck: t.float64() }, () => ({ luck: Math.random() }));
    drawn.to(lead.table("orders"));
    drawn.to(follower.table("copy"));
  }),
  options: {
    input,
    refuse: refusing(3, "copy"),
    refuseLate: refusing(1),
    ignore: ["luck"],
    check: ({ tables }) =>
      assert.deepEqual(
        tables.copy,
        tables.orders.filter(({ id }) => id !== 3 && id !== 1),
      ),
  },
};

export const windowed = {
  name: "windows beside their rows",
  pipeline: pipeline("windowed", (p) => {
    const timed = p.from(orders).eventTime("at", { lateness: "1s" });
    timed.to(lead.table("orders"));
    timed
      .keyBy("sku")
      .window(tumbling("4s"))
      .aggregate("totals", { orders: count(), ids: sum("id") })
      .to(lead.table("totals"));
  }),
  options: { input: [...input, input[0]], partitions: 2 },
};

export const SCENARIOS = [plain, deduped, followed, windowed];
