import { readdirSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { pipeline, postgres } from "../../src/index.ts";
import { lacksKafka, withAdmin } from "../support/kafka.ts";
import { until } from "../support/poll.ts";
import { scratchFolder } from "../support/scratch.ts";
import { internalTopics, orders } from "./orders.ts";
import { type Setting, setting } from "./setting.ts";

vi.mock(import("../../src/shards/options.ts"), async (original) => ({
  ...(await original()),
  TRIM_EVERY: 200 as never,
}));

const deduped = ({ source, db }: Setting) =>
  pipeline("deduped", (p) => p.from(source()).keyBy("id").dedupe("once").to(postgres(db.url).table("orders")));

async function send({ topic, db }: Setting, from: number, to: number): Promise<void> {
  await topic.produce(orders(from, to));
  await until(`${to} rows`, async () => (await db.count("orders")) >= to);
}

describe.skipIf(lacksKafka())("a process that follows", () => {
  test("deletes from a shuffle what its shards have committed, and nothing that they still need", async (context) => {
    const given = await setting(context, 2);
    const logs = async () => {
      const [shuffle] = await internalTopics(given.name);
      return withAdmin((admin) => admin.fetchTopicOffsets(shuffle));
    };
    const running = given.start(deduped(given), { shards: 2 });
    await running.holds(2);
    await send(given, 0, 100);
    await until("an empty shuffle", async () => (await logs()).every(({ low, high }) => low === high && +high > 0));

    // Its last checkpoints leave rows in the shuffle, or in an outbox.
    await given.topic.produce(orders(100, 2000));
    await running.stop();
    await given.toEnd(deduped(given), { shards: 2 });
    expect(await given.db.query("SELECT count(*)::int AS rows, count(DISTINCT id)::int AS ids FROM orders")).toEqual([
      { rows: 2000, ids: 2000 },
    ]);
  });

  test("has its own shard make room in the state budget for one that it inherits", async (context) => {
    const given = await setting(context, 2);
    const [state, options] = [scratchFolder(), { shards: 2, stateMemory: 1 << 20 }];
    const heir = given.start(deduped(given), { ...options, state });
    const other = given.start(deduped(given), options);
    await other.holds(1);
    const [own] = await heir.holds(1);
    const spilled = () =>
      readdirSync(join(state, `shard-${own}`), { recursive: true, encoding: "utf8" }).some((path) =>
        path.endsWith("-spill"),
      );
    await send(given, 0, 20_000);
    expect(spilled()).toBe(false);

    await other.stop();
    await heir.holds(2);
    await send(given, 20_000, 20_100);
    expect(spilled()).toBe(true);
  });
});
