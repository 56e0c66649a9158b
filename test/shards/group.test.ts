import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { load, pipeline, postgres, run, status } from "../../src/index.ts";
import { deal } from "../../src/shards/deal.ts";
import { brokers, lacksKafka, withAdmin } from "../support/kafka.ts";
import { until } from "../support/poll.ts";
import { feed, orders } from "./orders.ts";
import { type Setting, setting } from "./setting.ts";

const copy = ({ source, db }: Setting) =>
  pipeline("copy", (p) => p.from(source()).to(postgres(db.url).table("orders")));

const deduped = ({ source, db }: Setting, key: "id" | "token") =>
  pipeline("deduped", (p) => p.from(source()).keyBy(key).dedupe("once").to(postgres(db.url).table("orders")));

async function expectOnce({ db }: Setting, count: number): Promise<void> {
  await until(`${count} rows`, async () => (await db.count("orders")) >= count);
  expect(await db.query("SELECT count(*)::int AS rows, count(DISTINCT id)::int AS ids FROM orders")).toEqual([
    { rows: count, ids: count },
  ]);
}

test("two rounds deal all shards evenly, none to two members at once, and move no more than they must", () => {
  const holders = fc.array(fc.integer({ min: -1, max: 8 }), { minLength: 1, maxLength: 40 });
  fc.assert(
    fc.property(holders, fc.integer({ min: 1, max: 9 }), (holderOf, members) => {
      const count = holderOf.length;
      const hands = Array.from({ length: members }, (_, i) => ({
        member: `m${i}`,
        held: [...holderOf.keys()].filter((shard) => holderOf[shard] === i),
      }));
      const first = deal(count, hands);
      for (const [member, shards] of first)
        for (const shard of shards)
          expect(holderOf[shard] < 0 || holderOf[shard] >= members || `m${holderOf[shard]}` === member).toBe(true);
      const second = deal(
        count,
        [...first].map(([member, held]) => ({ member, held })),
      );
      expect([...second.values()].flat().sort((a, b) => a - b)).toEqual([...holderOf.keys()]);
      for (const { member, held } of hands) {
        const now = second.get(member) ?? [];
        expect([Math.floor(count / members), Math.ceil(count / members)]).toContain(now.length);
        expect(now.filter((shard) => held.includes(shard)).length).toBe(Math.min(now.length, held.length));
      }
    }),
  );
});

describe.skipIf(lacksKafka())("a group", () => {
  test("of one shard has a standby, which takes over when the holder leaves", async (context) => {
    const given = await setting(context, 2);
    const { topic, name, start } = given;
    await topic.produce(orders(0, 100));
    const first = start(copy(given), { shards: 1 });
    await first.holds(1);
    const second = start(copy(given), { shards: 1 });
    await second.holds(0);
    const { group } = (await until("a steady group", async () => {
      const found = await status(copy(given), { name, shards: 1 });
      return !found.group?.dealing && found;
    })) as Awaited<ReturnType<typeof status>>;
    const process = expect.stringMatching(`:${globalThis.process.pid}$`);
    expect(group).toMatchObject({ shards: [{ shard: 0, process }], standbys: [process] });
    expect(first.starts()).toEqual([0]);

    expect(await first.stop()).toMatchObject({ kind: "stopped" });
    await topic.produce(orders(100, 200));
    await expectOnce(given, 200);
    expect(second.starts()).toEqual([0]);
  });

  test("takes back a shard that a stale process claims late, and reads partitions that are added", async (context) => {
    const given = await setting(context, 1);
    const { topic, db, start } = given;
    await topic.produce(orders(0, 100));
    const running = start(copy(given), { shards: 2 });
    await running.holds(2);
    await db.query("UPDATE onceflow.ledger SET generation = generation + 1, run = 'stale' WHERE shard = 0");
    await topic.produce(orders(100, 200));
    await expectOnce(given, 200);
    expect(running.starts().toSorted()).toEqual([0, 0, 1]);

    await given.addPartitions(2);
    await topic.produce(orders(200, 300).map((message) => ({ ...message, partition: 1 })));
    await expectOnce(given, 300);
  });

  test("refuses a process with another number of shards, or none, and goes on", async (context) => {
    const given = await setting(context, 2);
    const running = given.start(copy(given), { shards: 2 });
    await running.holds(2);
    for (const shards of [3, 1, undefined]) {
      expect(await run(copy(given), given.options({ shards }))).toMatchObject({
        kind: "failed",
        error: { kind: "usage", code: "WRONG_SHARDS", message: expect.stringContaining("has 2 shards") },
      });
    }
    await given.topic.produce(orders(0, 50));
    await expectOnce(given, 50);
    expect(running.starts().toSorted()).toEqual([0, 1]);
  });

  test.for([1, 2])("with %i shards refuses changed state before it joins", async (shards, context) => {
    const given = await setting(context, 2);
    await given.topic.produce(orders(0, 50));
    const running = given.start(deduped(given, "id"), { shards });
    await expectOnce(given, 50);
    const changed = given.start(deduped(given, "token"), { shards });
    expect(await changed.outcome).toMatchObject({ kind: "conflict", conflicts: [{ code: "PIPELINE_CHANGED" }] });
    expect(changed.events.filter(({ kind }) => kind === "shards")).toEqual([]);
    expect(running.starts()).toHaveLength(shards);
  });

  test("lets a process that reads to the end go, while another follows a shuffled stream", async (context) => {
    const given = await setting(context, 2);
    const feeding = await feed(given.topic);
    context.onTestFinished(async () => void (await feeding.stop()));
    // Its checkpoints are long enough that each has rows in its outbox.
    await given.start(deduped(given, "id"), { shards: 2, checkpointEvery: 400 }).holds(2);
    const ends = await withAdmin((admin) => admin.fetchTopicOffsets(given.topic.name));
    await given.toEnd(deduped(given, "id"), { shards: 2 });
    const before = ends.reduce((sum, { high }) => sum + Number(high), 0);
    expect(await given.db.count("orders")).toBeGreaterThanOrEqual(before);
    await expectOnce(given, await feeding.stop());
  });

  test("creates and widens a table from all shards at once, within its connections", async (context) => {
    const { topic, db, toEnd } = await setting(context, 8);
    // Each partition has a field of its own, and its own idea of one that all have.
    const shared = [1, 2.5, "three", 4];
    const records = Array.from({ length: 400 }, (_, id) =>
      JSON.stringify({ id, [`f${id % 8}`]: id, v: shared[id % 4] }),
    );
    await topic.produce(records);
    const target = `${db.url}?application_name=sharded`;
    const loading = toEnd(
      load("wide", { source: { kind: "kafka", brokers, topic: topic.name }, target, table: "wide" }),
      { shards: 8, connections: 1 },
    );
    let [most, done] = [0, false];
    const counting =
      "SELECT count(*)::int FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'sharded'";
    await Promise.all([
      loading.finally(() => (done = true)),
      until("the load", async () => {
        most = Math.max(most, Number((await db.query(counting))[0].count));
        return done;
      }),
    ]);
    expect(most).toBeGreaterThan(1);
    expect(most).toBeLessThanOrEqual(1 + 6);
    const own = Array.from({ length: 8 }, (_, i) => `f${i}`);
    expect(
      await db.query(`SELECT count(*)::int, sum(coalesce(${own}))::int, array_agg(DISTINCT v) AS v FROM wide`),
    ).toEqual([{ count: 400, sum: 399 * 200, v: ["1", "2.5", "4", "three"] }]);
  });

  test("upserts a key that is in every partition as one process does", async (context) => {
    const { topic, db, source, toEnd } = await setting(context, 4);
    await db.query(
      'CREATE TABLE latest (id bigint, "user" text, sku text PRIMARY KEY, token bigint, qty int, at timestamptz)',
    );
    await topic.produce(orders(0, 2000));
    const latest = pipeline("latest", (p) =>
      p.from(source()).to(postgres(db.url).table("latest", { mode: "upsert", key: ["sku"], version: "id" })),
    );
    expect((await toEnd(latest, { shards: 4 })).committed).toMatchObject({ records: 2000, deadLetters: 0 });
    expect(await db.query("SELECT count(*)::int, min(id)::int FROM latest")).toEqual([{ count: 29, min: 2000 - 29 }]);
  });
});
