import { expect, test } from "vitest";
import { debezium, json, pipeline, postgres, run, type Stream, subflow, t } from "../../src/index.ts";
import { MemorySink, MemorySource } from "../../src/testing/index.ts";
import { scratchFolder } from "../support/scratch.ts";
import { events } from "./events.ts";

const Item = t.record({ id: t.int32(), qty: t.int32() });
type Items = Stream<{ id: number; qty: number }>;
const { event } = events();

test.each([true, false])("deletes and truncates pass steps with no call (optimize: %s)", async (optimize) => {
  const records = [
    event("c", null, { id: 1, qty: 2 }),
    event("c", null, { id: 2, qty: 0 }),
    event("d", null, null, { id: 1, qty: 0 }),
    event("c", null, { id: 3, qty: 13 }),
    event("t", null, null),
    event("u", null, { id: 4, qty: 5 }, { id: 4 }),
  ].map(({ value }) => value as string);
  const sink = new MemorySink();
  const positive = subflow({ n: t.int32() }, (rows) => rows.filter(["n"], ({ n }) => n > 0));
  const program = pipeline("items", (p) => {
    const items = p
      .from(new MemorySource({ format: debezium(json(Item), { key: ["id"] }), records }))
      .through(positive, { n: "qty" })
      .derive(["qty"], { label: t.string() }, ({ qty }) => ({ label: qty.toFixed(1) }))
      .filter(["label"], ({ label }) => (label === "13.0" ? (label as never) : true))
      .select("id", "label");
    items.to({ ...sink.table("changes"), changes: { key: ["id"] } });
    items.withoutDeletes().to(sink.table("history"));
  });
  expect(await run(program, { state: scratchFolder(), optimize })).toMatchObject({ kind: "done" });
  expect(sink.rows("changes")).toEqual([
    { id: 1, label: "2.0", $change: 0 },
    { id: 1, $change: 1 },
    { $change: 2 },
    { id: 4, label: "5.0", $change: 0 },
  ]);
  expect(sink.rows("history")).toEqual([
    { id: 1, label: "2.0" },
    { id: 4, label: "5.0" },
  ]);
  expect(sink.deadLetters).toHaveLength(1);
});

const db = postgres(undefined);
const upserts = db.table("items", { mode: "upsert", key: ["id"] });

test.each<[string, (items: Items) => void]>([
  ["would store deletes as rows", (items) => items.to(db.table("items"))],
  ["dedupe cannot take", (items) => items.dedupe("once", ["id"]).to(upserts)],
  ["flatMap cannot take", (items) => items.flatMap([], { n: t.int32() }, () => []).to(upserts)],
  ["split cannot take", (items) => items.split([], ["a"], () => "a").a.to(upserts)],
  ["deletes would look like rows", (items) => items.drop("$change" as "qty").to(upserts)],
  ["deletes would look like rows", (items) => items.derive([], { $change: t.int32() }, () => ({ $change: 0 }))],
  ["which a derive writes", (items) => items.derive(["id"], { id: t.int32() }, (item) => item).to(upserts)],
  ["Only derive can make it", (items) => items.withoutDeletes().rename({ qty: "$change" })],
])("a plan is refused: %s", (message, steps) => {
  const program = pipeline("items", (p) => steps(p.from(new MemorySource({ format: debezium(json(Item)) }))));
  expect(() => program.plan(undefined, { workers: 1, optimize: true })).toThrow(message);
});

test("a record's own field is never the kind of a change", () => {
  const format = json(t.record({ id: t.int32(), $change: t.int32() }));
  const program = pipeline("items", (p) => p.from(new MemorySource({ format })).to(upserts));
  expect(() => program.plan(undefined, { workers: 1, optimize: true })).toThrow("has a field named $change");
  expect(() => debezium(format)).toThrow("keeps that name");
});
