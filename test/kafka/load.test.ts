import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, test } from "vitest";
import { runCli, startCli } from "../support/cli.ts";
import { scratchDatabase } from "../support/database.ts";
import { lacksKafka, scratchTopic, type TopicOptions } from "../support/kafka.ts";
import { until } from "../support/poll.ts";
import { expire, growTo, recreate } from "./admin.ts";
import { numbered, readAll } from "./reading.ts";
import { interleaveTransactions } from "./transactions.ts";

const range = (from: number, to: number) => Array.from({ length: to - from }, (_, i) => from + i);

/** A topic, a table with no key, and the commands that work on the two. */
async function setUp(options?: TopicOptions) {
  const [topic, db] = await Promise.all([scratchTopic(options), scratchDatabase()]);
  await db.query("CREATE TABLE orders (id int, pad text)");
  const job = [topic.url, db.url, "--table", "orders"];
  return {
    topic,
    db,
    job,
    load: (...flags: string[]) => runCli(["load", ...job, "--until-end", ...flags]),
    follow: (...flags: string[]) => startCli(["load", ...job, ...flags]),
    resolve: (...flags: string[]) => runCli(["resolve", ...job, ...flags]),
    status: async () => JSON.parse((await runCli(["status", ...job, "--json"])).stdout),
    ids: async () => (await db.query("SELECT id FROM orders ORDER BY id")).map(({ id }) => id),
  };
}

describe.skipIf(lacksKafka())("onceflow load from Kafka", () => {
  test("loads no aborted record, and ends on a marker with exit 0 and no lag", async () => {
    const { topic, load, status, ids } = await setUp();
    const { committed, end } = await interleaveTransactions(topic);
    expect(await load("--group", topic.name)).toMatchObject({ code: 0 });
    expect(await ids()).toEqual(committed);
    expect((await status()).sources).toMatchObject([{ lag: 0, partitions: [{ position: { offset: end } }] }]);
    expect(await topic.committed(topic.name)).toEqual([end]);
  });

  test("stops at expired offsets and names them, until resolve accepts the gap and records it", async () => {
    const { topic, db, job, load, resolve, status, ids } = await setUp();
    await topic.produce(numbered(0, 10));
    expect(await load()).toMatchObject({ code: 0 });
    await topic.produce(numbered(10, 30));
    expect((await runCli(["status", ...job])).stdout).toMatch(/20 records behind\n +0 +offset 10 +lag 20/);
    await expire(topic, 20);

    expect(await load()).toMatchObject({
      code: 1,
      stderr: expect.stringMatching(/offsets 10-19.*onceflow resolve kafka:/s),
    });
    expect((await resolve()).stdout).toContain("offsets 10-19 are never loaded");
    expect((await status()).conflicts).toMatchObject([{ code: "OFFSETS_EXPIRED" }]);
    expect(await ids()).toEqual(range(0, 10));

    expect(await resolve("--yes")).toMatchObject({ code: 0 });
    expect(await load()).toMatchObject({ code: 0 });
    expect(await ids()).toEqual([...range(0, 10), ...range(20, 30)]);
    expect(JSON.stringify(await db.query("SELECT * FROM onceflow.history"))).toContain("offsets 10-19");
  });

  test("stops when its topic is created again under it, until resolve accepts that", async () => {
    const { topic, db, load, follow, resolve, ids } = await setUp({ partitions: 2 });
    await topic.produce(numbered(0, 4));
    const running = follow();
    await until("the rows", async () => (await db.count("orders")) === 4);
    await recreate(topic);
    await topic.produce(numbered(100, 110).map((value) => ({ value })));
    expect(await running.ended).toMatchObject({ code: 1, stderr: expect.stringContaining("TOPIC_RECREATED") });
    expect(await ids()).toEqual(range(0, 4));

    expect(await resolve("--yes")).toMatchObject({ code: 0 });
    expect(await load()).toMatchObject({ code: 0 });
    expect(await ids()).toEqual([...range(0, 4), ...range(100, 110)]);
  });

  test("started at latest, loads a partition that is added", async () => {
    const { topic, db, follow, ids } = await setUp();
    await topic.produce(numbered(0, 3));
    const running = follow("--start-at", "latest");
    await running.logged(({ event }) => event === "started");
    await growTo(topic, 2);
    await topic.produce([{ value: '{"id":7}', partition: 1 }]);
    await until("the row", () => db.count("orders"));
    expect(await running.stop()).toMatchObject({ code: 0 });
    expect(await ids()).toEqual([7]);
  });

  test("started at latest and killed before its first checkpoint, loses nothing", async () => {
    const { topic, load, follow, ids } = await setUp();
    await topic.produce(numbered(0, 3));
    const running = follow("--start-at", "latest", "--checkpoint-every", "1h");
    await running.logged(({ event }) => event === "started");
    await growTo(topic, 2);
    await topic.produce([0, 1].map((partition) => ({ value: `{"id":${7 + partition}}`, partition })));
    await running.stop("SIGKILL");
    expect(await ids()).toEqual([]);
    expect(await load("--start-at", "latest")).toMatchObject({ code: 0 });
    expect(await ids()).toEqual([7, 8]);
  });

  test("resumes inside a compacted gap", async () => {
    const config = { "cleanup.policy": "compact", "min.cleanable.dirty.ratio": "0", "segment.ms": "100" };
    const { topic, load, ids } = await setUp({ config });
    const send = (keys: string, first: number) =>
      topic.produce([...keys].map((key, i) => ({ key, value: `{"id":${first + i}}` })));
    await send("ab", 0);
    expect(await load()).toMatchObject({ code: 0 });
    await send("bcx", 2);
    await send("bc", 5);
    await sleep(300);
    await send("z", 7);
    await until("compaction", async () => (await readAll(topic)).records.length === 5);
    expect(await load()).toMatchObject({ code: 0 });
    expect(await ids()).toEqual([0, 1, 4, 5, 6, 7]);
  });

  test("loads a 10 MB record between two small ones into a table that is slow", async () => {
    const { topic, db, follow } = await setUp({ config: { "max.message.bytes": "20000000" } });
    for (const [id, size] of [1, 10_000_000, 1].entries()) await topic.produce(numbered(id, id + 1, "x".repeat(size)));
    await db.query(`
      CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.3); RETURN NEW; END';
      CREATE TRIGGER slow BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION slow()`);
    expect(await follow("--until-end").ended).toMatchObject({ code: 0 });
    const rows = await db.query("SELECT length(pad) FROM orders ORDER BY id");
    expect(rows.map(({ length }) => length)).toEqual([1, 10_000_000, 1]);
  });

  test("stores metadata, and makes dead letters of a tombstone and a key that is no text", async () => {
    const { topic, db, load } = await setUp({ partitions: 3 });
    await db.query("ALTER TABLE orders ADD k text, ADD p int, ADD o bigint, ADD t timestamptz, ADD h jsonb");
    await topic.produce([
      { partition: 2, key: "gone", value: null },
      { partition: 2, key: "a", value: '{"id":1}', timestamp: "1700000000123", headers: { n: ["1", "\0"] } },
      { partition: 2, key: Buffer.from([0xff]), value: '{"id":2}' },
    ]);
    const flags = ["key=k", "partition=p", "offset=o", "timestamp=t", "headers=h"].flatMap((it) => ["--metadata", it]);
    expect(await load(...flags)).toMatchObject({ code: 3 });
    const h = [
      { key: "n", value: "1" },
      { key: "n", valueBase64: "AA==" },
    ];
    expect(await db.query("SELECT id, k, p, o, t, h FROM orders")).toEqual([
      { id: 1, k: "a", p: 2, o: "1", t: new Date(1700000000123), h },
    ]);
    const letters = "SELECT origin, reason, encode(payload, 'escape') AS payload FROM onceflow.dead_letters ORDER BY 1";
    expect(await db.query(letters)).toEqual([
      { origin: `${topic.name}[2]@0`, reason: expect.stringContaining("tombstone"), payload: "" },
      { origin: `${topic.name}[2]@2`, reason: expect.stringContaining("not UTF-8"), payload: '{"id":2}' },
    ]);
  });

  test("refuses a misspelt topic as wrong usage", async () => {
    const { topic, db } = await setUp();
    const result = await runCli(["load", `${topic.url}s`, db.url, "--table", "orders"]);
    expect(result).toMatchObject({ code: 2, stderr: expect.stringContaining("Did you mean") });
  });
});
