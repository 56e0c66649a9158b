import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { dryRun, load, run } from "../../src/index.ts";
import { runCli, startCli } from "../support/cli.ts";
import { type Database, scratchDatabase } from "../support/database.ts";
import { brokers, kafkaProducer, lacksKafka, scratchTopic, withAdmin } from "../support/kafka.ts";
import { until } from "../support/poll.ts";
import { releaseAfterTest, scratchFolder, uniqueName } from "../support/scratch.ts";
import { decimalField, events, field, type Message } from "./events.ts";

const saying = (text: string) => expect.stringContaining(text);
const reasons = async (db: Database) =>
  (await db.query("SELECT reason FROM onceflow.dead_letters ORDER BY origin")).map(({ reason }) => reason);

function saved(name: string, content: string): string {
  const path = join(scratchFolder(), name);
  writeFileSync(path, content);
  return path;
}

async function loadTo(db: Database, source: string, ...flags: string[]) {
  return runCli(["load", source, db.url, "--until-end", ...flags]);
}

describe.skipIf(lacksKafka())("a topic of changes", () => {
  const CHANGES: Message[] = [
    { key: "1", value: '{"id":1,"v":"first"}' },
    { key: "1", value: null },
    { key: "1", value: '{"id":1,"v":"last"}' },
    { key: '{"id":2}', value: '{"id":2,"v":"gone"}' },
    { key: '{"id":2}', value: null },
    { key: "3", value: "" },
  ];

  test.each([6, 1])("delete, then insert, with %i in a checkpoint", async (size) => {
    const [db, topic] = await Promise.all([scratchDatabase(), scratchTopic()]);
    const source = { kind: "kafka", brokers, topic: topic.name } as const;
    const program = load("items", { source, target: db.url, table: "items", mode: "upsert", key: ["id"] });
    const state = scratchFolder();
    for (let from = 0; from < CHANGES.length; from += size) {
      await topic.produce(CHANGES.slice(from, from + size));
      expect(await run(program, { state, until: "end", maxRejected: 1 })).toMatchObject({ kind: "done" });
    }
    expect(await db.query("SELECT id::int, v FROM items")).toEqual([{ id: 1, v: "last" }]);
    expect(await reasons(db)).toEqual([saying("empty")]);
  });

  test("with soft deletes and a version", async () => {
    const [db, topic] = await Promise.all([scratchDatabase(), scratchTopic()]);
    await db.query("CREATE TABLE items (id int PRIMARY KEY, v text, seen bigint, gone boolean DEFAULT false)");
    await topic.produce(CHANGES.slice(0, 5));
    const flags = [
      "--mode",
      "upsert",
      "--soft-delete",
      "gone",
      "--metadata",
      "offset=seen",
      "--version-column",
      "seen",
    ];
    expect(await loadTo(db, topic.url, "--table", "items", ...flags)).toMatchObject({ code: 0 });
    expect(await db.query("SELECT id, v, gone FROM items ORDER BY id")).toEqual([
      { id: 1, v: "last", gone: false },
      { id: 2, v: "gone", gone: true },
    ]);
  });

  test("Debezium's decimals and unchanged large columns", async () => {
    const [db, topic] = await Promise.all([scratchDatabase(), scratchTopic()]);
    await db.query("CREATE TABLE docs (id int PRIMARY KEY, price numeric(10,2), body text)");
    const typed = events([field("id", "int32"), decimalField("price", 2), field("body", "string")]);
    const body = "x".repeat(10_000);
    const update = (id: number, price: string) =>
      typed.event("u", { id }, { id, price, body: "__debezium_unavailable_value" });
    await topic.produce([
      ...[1, 2].map((id) => typed.event("c", { id }, { id, price: "AA==", body })),
      update(1, "BNI="),
      events().event("c", { id: 3 }, { id: 3, price: "1234", body }),
    ]);
    const loaded = () => loadTo(db, topic.url, "--table", "docs", "--format", "debezium");
    expect(await loaded()).toMatchObject({ code: 3 });
    await topic.produce([update(2, "+y4=")]);
    expect(await loaded()).toMatchObject({ code: 0 });
    expect(await db.query("SELECT * FROM docs ORDER BY id")).toEqual([
      { id: 1, price: "12.34", body },
      { id: 2, price: "-12.34", body },
    ]);
    expect(await reasons(db)).toEqual([saying("scale")]);
  });

  test("base64 that is all digits is no number in money or in an array either", async () => {
    const [db, topic] = await Promise.all([scratchDatabase(), scratchTopic()]);
    await db.query("CREATE TABLE bills (id int PRIMARY KEY, due money, parts numeric(10,2)[], tags text[])");
    const rows = [{ due: "1234" }, { parts: ["1.5", "1234"] }, { due: "12.34", parts: [1, "2.5"], tags: ["1234"] }];
    await topic.produce(rows.map((row, id) => events().event("c", { id }, { id, ...row })));
    const loaded = (...flags: string[]) => loadTo(db, topic.url, "--table", "bills", "--format", "debezium", ...flags);
    const stored = () => db.query("SELECT id, due::numeric, parts::text, tags FROM bills ORDER BY id");
    const plain = { id: 2, due: "12.34", parts: "{1.00,2.50}", tags: ["1234"] };
    expect(await loaded()).toMatchObject({ code: 3 });
    expect(await stored()).toEqual([plain]);
    expect(await reasons(db)).toEqual([saying("scale"), saying("scale")]);
    expect(await loaded("--decimal-strings", "--name", "strings")).toMatchObject({ code: 0 });
    expect(await stored()).toEqual([
      { id: 0, due: "1234.00", parts: null, tags: null },
      { id: 1, due: null, parts: "{1.50,1234.00}", tags: null },
      plain,
    ]);
  });
});

describe.skipIf(lacksKafka())("many topics", () => {
  const { event } = events();

  function topicSet() {
    const prefix = uniqueName();
    const drop = (topics: string[]) => withAdmin((admin) => admin.deleteTopics({ topics }));
    releaseAfterTest(async () => {
      await drop((await withAdmin((admin) => admin.listTopics())).filter((name) => name.startsWith(prefix)));
    });
    return {
      flags: ["--topics", `${prefix}\\.(.+)`, "--format", "debezium"],
      drop: (name: string) => drop([`${prefix}.${name}`]),
      async add(...names: string[]) {
        const topics = names.map((name) => ({ topic: `${prefix}.${name}`, numPartitions: 1 }));
        await withAdmin((admin) => admin.createTopics({ topics, waitForLeaders: false }));
        const producer = await kafkaProducer();
        const messages = [event("c", { id: 1 }, { id: 1, secret: "s" }), event("u", { id: 1 }, { id: 1, secret: "t" })];
        const send = () => producer.sendBatch({ topicMessages: topics.map(({ topic }) => ({ topic, messages })) });
        await until("the new topics", () => send().catch(() => undefined));
      },
    };
  }

  test("new ones join a running load and a restarted one, and a changed or lost one stops it", async () => {
    const [db, set, cluster] = [await scratchDatabase(), topicSet(), `kafka://${brokers[0]}`];
    const many = Array.from({ length: Number(process.env.TOPICS ?? 6) }, (_, i) => `t${i}`);
    await set.add(...many);
    const config = saved("load.json", '{"tables":{"t0":{"exclude":["secret"],"rename":{"id":"number"}}}}');
    const flags = [...set.flags, "--table", "{1}", "--config", config, "--name", "set"];
    const running = startCli(["load", cluster, db.url, ...flags]);
    await running.logged(({ event }) => event === "checkpoint");
    await set.add("late-one");
    await until("the late topic", async () => (await db.count("late_one")) === 1);
    expect(await running.stop()).toMatchObject({ code: 0 });
    expect(running.logs.filter(({ event }) => event === "started" || event === "recovering").length).toBeLessThan(4);

    await set.add("later");
    expect(await loadTo(db, cluster, ...flags, "--start-at", "latest")).toMatchObject({ code: 0 });
    for (const table of [...many.slice(1), "later"]) {
      expect(await db.query(`SELECT * FROM ${table}`)).toEqual([{ id: "1", secret: "t" }]);
    }
    expect(await db.query("SELECT * FROM t0")).toEqual([{ number: "1" }]);

    const renamed = await loadTo(db, cluster, ...set.flags, "--table", "new_{1}", "--name", "set");
    expect(renamed).toMatchObject({ code: 1, stderr: saying("is now read into postgres:new_t1") });
    await set.drop("t1");
    expect(await loadTo(db, cluster, ...flags)).toMatchObject({ code: 1, stderr: saying(".t1 is gone") });
  });

  test("a dry run gives one script, also where topics share a schema or a table", async () => {
    const [one, other] = await Promise.all([scratchTopic(), scratchTopic()]);
    await Promise.all([one.produce(['{"id":1}']), other.produce(['{"id":1.5,"more":true}'])]);
    const source = { kind: "kafka", brokers, topics: `${one.name}|${other.name}` } as const;
    const columnsAfter = async (options: Parameters<typeof dryRun>[0], table: string) => {
      const db = await scratchDatabase();
      const previews = await dryRun({ ...options, target: db.url });
      await db.query(previews.flatMap(({ statements }) => statements).join(";"));
      const sql = "SELECT attname || ' ' || atttypid::regtype AS c FROM pg_attribute WHERE attrelid = $1::regclass";
      return (await db.query(`${sql} AND attnum > 0 ORDER BY 1`, [table])).map(({ c }) => c);
    };
    const each = { source, target: "", table: "raw.{topic}" };
    expect(await columnsAfter(each, `raw.${one.name}`)).toEqual(["id bigint"]);
    expect(await columnsAfter({ ...each, table: "raw.t" }, "raw.t")).toEqual(["id numeric", "more boolean"]);
    const single = { kind: "kafka", brokers, topic: one.name } as const;
    expect(await columnsAfter({ ...each, source: single }, `raw.${one.name}`)).toEqual(["id bigint"]);
  });

  test("a child waits, over a restart, for a parent whose topic lags", async () => {
    const [db, parents, children] = await Promise.all([scratchDatabase(), scratchTopic(), scratchTopic()]);
    await db.query("CREATE TABLE z (id int PRIMARY KEY); CREATE TABLE a (id int PRIMARY KEY, z int REFERENCES z)");
    const source = { kind: "kafka", brokers, topics: `${parents.name}|${children.name}` } as const;
    const tables = { z: { topic: parents.name }, a: { topic: children.name } };
    const program = load("set", { source, target: db.url, table: "{topic}", format: "debezium", tables });
    const loaded = async () => {
      expect(await run(program, { state: scratchFolder(), until: "end" })).toMatchObject({ kind: "done" });
      return (await db.query("SELECT id FROM a ORDER BY id")).map(({ id }) => id);
    };
    await children.produce([1, 2].map((id) => event("c", { id }, { id, z: id })));
    await parents.produce([event("c", { id: 2 }, { id: 2 })]);
    expect(await loaded()).toEqual([2]);
    await parents.produce([event("c", { id: 1 }, { id: 1 })]);
    expect(await loaded()).toEqual([1, 2]);
    expect(await reasons(db)).toEqual([]);
  });
});

describe("shaping", () => {
  const LINES = [
    '{"userId":1,"pin":"1","at":{"city":"Oslo","geo":{"lat":59.90}},"a":1.50,"B":[1]}',
    '{"userId":2,"at":null}',
    '{"userId":3,"at":{"geo":{"lat":"north"}}}',
  ].join("\n");
  const settings = { rename: { userId: "id" }, paths: { city: "at.city", lat: "at.geo.lat" }, exclude: ["pin"] };
  const flags = () => [
    "--table",
    "users",
    "--config",
    saved("c.json", JSON.stringify({ tables: { users: settings } })),
  ];

  test("renames, paths, exclusions and strays in a table of one's own", async () => {
    const db = await scratchDatabase();
    await db.query("CREATE TABLE users (id int, city text, lat numeric, rest jsonb)");
    expect(await loadTo(db, saved("u.jsonl", LINES), ...flags(), "--new-fields", "jsonb:rest")).toMatchObject({
      code: 3,
    });
    expect(await db.query("SELECT id, city, lat, rest::text FROM users ORDER BY id")).toEqual([
      { id: 1, city: "Oslo", lat: "59.90", rest: '{"B": [1], "a": 1.50}' },
      { id: 2, city: null, lat: null, rest: "{}" },
    ]);
    expect(await reasons(db)).toEqual([saying('"at.geo.lat"')]);
  });

  test("a dry run prints the DDL that a load then runs, and writes nothing", async () => {
    const [db, path] = [await scratchDatabase(), saved("u.jsonl", `${LINES}\n[`)];
    const { code, stdout } = await loadTo(db, path, ...flags(), "--mode", "upsert", "--key", "id", "--dry-run");
    expect({ code, stdout }).toEqual({ code: 3, stdout: saying("Of 4 sampled records, 1 would be refused") });
    expect(
      await db.query("SELECT FROM pg_class WHERE relnamespace::regnamespace::text IN ('public', 'onceflow')"),
    ).toEqual([]);
    const other = await scratchDatabase();
    await other.query(stdout);
    await loadTo(db, path, ...flags(), "--mode", "upsert", "--key", "id");
    const columns =
      "SELECT column_name, data_type, is_nullable FROM information_schema.columns WHERE table_name = 'users' ORDER BY 1";
    expect(await db.query(columns)).toEqual(await other.query(columns));
    expect(Object.keys((await db.query("SELECT * FROM users"))[0]).sort()).toEqual(["B", "a", "city", "id", "lat"]);
  });

  test("a CSV file is told by its name, and has strays too", async () => {
    const db = await scratchDatabase();
    await db.query("CREATE TABLE users (id int, rest jsonb)");
    const path = saved("u.CSV", "id;note\n1;007\n");
    expect(await loadTo(db, path, "--table", "users", "--new-fields", "jsonb:rest")).toMatchObject({ code: 0 });
    expect(await db.query("SELECT * FROM users")).toEqual([{ id: 1, rest: { note: "007" } }]);
  });

  test.each([
    ['{"tables":{"users":{"keys":["id"],"mode":"merge"}}}', /"keys", which is not one of .*mode must be one of append/],
    ['{"tables":{"user":{"exclude":["pin"]}}}', /has the table user, but the load writes to users/],
  ])("a mistaken config is refused: %s", async (config, message) => {
    const args = [saved("u.jsonl", LINES), "postgres://127.0.0.1:1/none", "--table", "users"];
    const { code, stderr } = await runCli(["load", ...args, "--config", saved("c.json", config)]);
    expect({ code, stderr }).toEqual({ code: 2, stderr: expect.stringMatching(message) });
  });
});
