import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, beforeEach, describe, expect, test } from "vitest";
import {
  file,
  json,
  kafka,
  load,
  OnceflowError,
  type Program,
  pipeline,
  postgres,
  type RewindOptions,
  type RunEvent,
  rewind,
  type Stream,
  sliding,
  sum,
  t,
  tumbling,
} from "../../src/index.ts";
import { expire, follow, lettersOf, replay, rows, runToEnd } from "../dead-letters/running.ts";
import { runCli, startCli } from "../support/cli.ts";
import { type Database, scratchDatabase } from "../support/database.ts";
import { lacksKafka, scratchTopic, type Topic } from "../support/kafka.ts";
import { until } from "../support/poll.ts";
import { scratchFolder } from "../support/scratch.ts";

const Order = t.record({ id: t.int32(), sku: t.string(), qty: t.int32(), at: t.timestamp() });
type Orders = Stream<{ id: number; sku: string; qty: number; at: bigint }>;

const time = (minute: number) => new Date(Date.UTC(2024, 4, 1, 0, minute)).toISOString();
const order = (id: number, minute = id) =>
  JSON.stringify({ id, sku: "ab"[id % 2], qty: (id % 7) - 2, at: time(minute) });
/** One for each minute. */
const orders = (from: number, to: number) => Array.from({ length: to - from }, (_, i) => order(from + i));

describe.skipIf(lacksKafka())("rewind", () => {
  let db: Database;
  beforeAll(async () => {
    db = await scratchDatabase();
  });
  afterAll(() => db.drop());
  beforeEach(async () => {
    await db.query("DROP SCHEMA IF EXISTS onceflow, public CASCADE; CREATE SCHEMA public");
  });

  const table = (name: string, options = {}) => postgres(db.url).table(name, options);
  const over = ({ brokers, name }: Topic, declare: (orders: Orders) => void) =>
    pipeline("sales", (p) => declare(p.from(kafka({ brokers, topic: name, format: json(Order) }))));
  /** The faulty version leaves returns out of its sums. */
  const sales = (topic: Topic, version: "faulty" | "corrected", size = "1h") =>
    over(topic, (all) => {
      const timed = all.eventTime("at", { lateness: "5m" });
      timed.to(table("orders"));
      (version === "faulty" ? timed.filter(["qty"], ({ qty }) => qty > 0) : timed)
        .keyBy("sku")
        .window(tumbling(size))
        .aggregate("hourly", { units: sum("qty") })
        .to(table("hourly"));
    });
  const rollup = () => rows(db, "SELECT sku, window_start::text, units FROM hourly");
  /** The rollup of the raw table, with returns from one minute on, and the windows that end by another. */
  const expected = (corrected: number, closed: number, more = "true") =>
    rows(
      db,
      `SELECT sku, date_trunc('hour', at, 'UTC')::text, sum(qty) FROM orders
      WHERE (qty > 0 OR at >= '${time(corrected)}') AND at < '${time(closed)}' AND ${more} GROUP BY 1, 2`,
    );
  const versions = (from: string) => rows(db, `SELECT xmin::text, ctid::text FROM ${from}`);
  const back = (program: Program, minute: number, options: Partial<RewindOptions> = {}) =>
    rewind(program, { to: time(minute), keep: ["orders"], confirm: true, ...options });

  test("a corrected rollup is rebuilt beside an untouched raw table, through failures and with new records", async () => {
    const topic = await scratchTopic({ partitions: 2 });
    await topic.produce(orders(0, 100));
    await runToEnd(sales(topic, "faulty"));
    await topic.produce(orders(100, 330));
    await runToEnd(sales(topic, "faulty"));
    const corrected = sales(topic, "corrected");
    const early = `hourly WHERE window_start < '${time(120)}'`;
    const before = [await versions("orders"), await versions(early), await rollup()];

    const preview = await back(corrected, 150, { confirm: false });
    expect(preview).toMatchObject({
      from: "2024-05-01T02:00:00Z",
      tables: [{ name: "hourly", rows: 6 }],
      kept: ["orders"],
      reread: 230,
    });
    expect(await rollup()).toEqual(before[2]);
    expect(await back(corrected, 150)).toEqual({ ...preview, applied: true });
    expect(await db.count("hourly")).toBe(4);
    await expect(back(corrected, 150)).rejects.toThrow(/until it has caught up/);

    // One is late for a window that stayed, and must not open it again.
    await topic.produce([order(1001, 10), ...orders(330, 400)]);
    const faults = ["after", "before"];
    const onEvent = (event: RunEvent) => {
      if (event.kind !== "phase" || event.phase !== "decide" || event.edge !== faults[0]) return;
      throw new OnceflowError("passing", "TEST", `Cut off ${faults.shift()} the COMMIT.`);
    };
    await runToEnd(corrected, { checkpointBytes: 1, onEvent });
    expect(faults).toEqual([]);
    expect(await rollup()).toEqual(await expected(120, 360, "id <> 1001"));
    expect([await versions("orders WHERE id < 330"), await versions(early)]).toEqual(before.slice(0, 2));
    expect(await rows(db, "SELECT count(*), count(DISTINCT id) AS ids FROM orders")).toEqual(["401 401"]);
    expect((await lettersOf(corrected)).map(({ reason }) => reason)).toEqual([expect.stringContaining("late")]);
    expect(await rows(db, "SELECT command FROM onceflow.history")).toEqual(["rewind"]);

    await rewind(corrected, { to: "start", keep: ["orders"], confirm: true });
    await runToEnd(corrected);
    // The order in which the partitions are read decides whether it is late again. It counts or is a letter, never both.
    const { refused, held } = await replay(corrected);
    expect([refused + held, await db.count("orders")]).toEqual([1, 401]);
    expect(await rollup()).toEqual(await expected(0, 360, held ? "true" : "id <> 1001"));
  });

  test("it needs only the records since a mark, and says so when those have expired", async () => {
    const topic = await scratchTopic();
    for (const [from, to] of [
      [0, 100],
      [100, 330],
    ]) {
      await topic.produce(orders(from, to));
      await runToEnd(sales(topic, "faulty"));
    }
    await expire(topic.name, 90);
    const corrected = sales(topic, "corrected", "30m");
    await expect(back(corrected, 100)).rejects.toThrow(/no longer holds all the records/);
    // Windows that are still open take it back further than was asked. The raw table goes back too.
    expect(await back(corrected, 9999, { keep: [] })).toMatchObject({
      from: "2024-05-01T05:00:00Z",
      tables: [{ rows: 30 }, { rows: 0 }],
    });
    await runToEnd(corrected, { drain: true });
    expect(await rollup()).toEqual(await expected(300, 9999));
    expect(await rows(db, "SELECT count(*), count(DISTINCT id) AS ids FROM orders")).toEqual(["330 330"]);
  });

  test("dead letters are neither doubled nor replayed into a table that has their records", async () => {
    const topic = await scratchTopic();
    await topic.produce([...orders(0, 70), "{", "[", ...orders(70, 200)]);
    const program = sales(topic, "corrected");
    await runToEnd(program);
    const [first, second] = await lettersOf(program);
    await replay(program, { corrections: [{ id: first.id, payload: Buffer.from(order(1001, 199)) }] });
    expect(await back(program, 60)).toMatchObject({ deadLetters: 1, corrections: 1 });
    expect(await replay(program)).toMatchObject({ held: 2 });
    await runToEnd(program);
    expect(await lettersOf(program)).toMatchObject([{ id: second.id }]);
    const corrections = [{ id: second.id, payload: Buffer.from(order(1002, 199)) }];
    expect(await replay(program, { corrections })).toMatchObject({ replayed: 1 });
    expect(await rows(db, "SELECT id FROM orders WHERE id > 1000")).toEqual(["1001", "1002"]);
    await runToEnd(program, { drain: true });
    expect(await rollup()).toEqual(await expected(0, 9999));
  });

  test("replayed corrections go in again, wherever their rows were deleted and nowhere else", async () => {
    const topic = await scratchTopic();
    await db.query("CREATE TABLE copy (id int CONSTRAINT low CHECK (id < 900), sku text, qty int, at timestamptz)");
    await topic.produce([order(1, 10), "{", "[", order(901, 50), order(902, 10), order(2, 50)]);
    const program = over(topic, (all) => {
      all.to(table("orders"));
      all.to(table("copy"));
    });
    await runToEnd(program);
    const fixes = [order(3, 10), order(4, 50), order(5, 50), order(6, 50)];
    const corrections = (await lettersOf(program)).map(({ id }, i) => ({ id, payload: Buffer.from(fixes[i]) }));
    expect(await replay(program, { corrections })).toMatchObject({ replayed: 4 });
    const tables = async () => [await rows(db, "TABLE orders"), await rows(db, "TABLE copy")];
    const before = await tables();

    expect(await back(program, 30)).toMatchObject({ tables: [{ rows: 4 }], corrections: 4 });
    await runToEnd(program);
    // Its record lies before the time, so it is not refused again. The letter waits with the correction.
    expect(await lettersOf(program)).toMatchObject([
      { payload: Buffer.from(fixes[3]), original: Buffer.from(order(902, 10)) },
    ]);
    expect(await replay(program)).toMatchObject({ replayed: 1 });
    expect(await tables()).toEqual(before);

    await rewind(program, { to: "start", confirm: true });
    await runToEnd(program);
    expect([await tables(), await lettersOf(program)]).toEqual([before, []]);
  });

  test("a letter that was set aside still goes to the tables that lack its record", async () => {
    const topic = await scratchTopic();
    await topic.produce([order(1, 10), order(2, 50), order(3, 10), order(4, 50), order(5, 50)]);
    let refused = [1, 2];
    const check = ({ id }: { id: number }) => {
      if (refused.includes(id)) throw new Error("Not this one.");
      return true;
    };
    const program = over(topic, (all) => {
      const checked = all.filter(["id"], check);
      checked.to(table("orders"));
      checked.to(table("copy"));
    });
    await runToEnd(program);
    refused = [3, 4];
    for (const minute of [30, 40]) {
      await back(program, minute);
      await runToEnd(program);
    }
    refused = [];
    expect(await replay(program)).toMatchObject({ replayed: 4, held: 0 });
    for (const name of ["orders", "copy"]) expect((await rows(db, `SELECT id FROM ${name}`)).join("")).toBe("12345");
  });

  test("a kill inside its transaction changes nothing, and one inside the rebuild loses and doubles nothing", async () => {
    const topic = await scratchTopic();
    await topic.produce([...orders(0, 100), "{"]);
    const source = { kind: "kafka", brokers: topic.brokers, topic: topic.name } as const;
    const program = load("orders", { source, target: db.url, table: "orders" });
    await runToEnd(program);
    const [{ id }] = await lettersOf(program);
    await replay(program, { corrections: [{ id, payload: Buffer.from(order(1001, 70)) }] });
    const state = () =>
      Promise.all(["orders", "onceflow.corrections", "onceflow.dead_letters"].map((name) => rows(db, `TABLE ${name}`)));
    const ledger = () => db.query("TABLE onceflow.ledger");
    const [loaded] = await state();
    /** Kills the command while its write to a table waits, after which that transaction can only roll back. */
    const kill = async (at: string, command: string, ...more: string[]) => {
      const before = await state();
      await db.query(`CREATE OR REPLACE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS
          'BEGIN WHILE NOT EXISTS (SELECT FROM public.killed) LOOP PERFORM pg_sleep(0.02); END LOOP; RETURN NULL; END';
        CREATE TABLE IF NOT EXISTS killed (); DELETE FROM killed;
        CREATE TRIGGER slow AFTER ${at} FOR EACH ROW EXECUTE FUNCTION slow()`);
      const child = startCli([command, topic.url, db.url, "--table", "orders", "--name", "orders", ...more]);
      const sleeping = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'";
      await until("the slow statement", async () => (await db.query(sleeping)).length);
      expect((await child.stop("SIGKILL")).signal).toBe("SIGKILL");
      await db.query("INSERT INTO killed DEFAULT VALUES");
      await db.query("DROP FUNCTION slow CASCADE");
      expect(await state()).toEqual(before);
    };

    const entry = await ledger();
    // The history is written last, when rows, positions and corrections have all been changed.
    await kill("INSERT ON onceflow.history", "rewind", "--to", time(30), "--yes");
    expect(await ledger()).toEqual(entry);
    expect(await back(program, 30, { keep: [] })).toMatchObject({ tables: [{ rows: 71 }] });
    // The rows are in by then, and the correction is being queued.
    await kill("UPDATE ON onceflow.dead_letters", "load", "--workers", "1");
    await runToEnd(program);
    expect([await rows(db, "TABLE orders"), await lettersOf(program)]).toEqual([loaded, []]);
  });

  test("a new rollup is filled from the past, and a copy that is still running is fenced", async () => {
    const topic = await scratchTopic();
    await topic.produce(orders(0, 200));
    const raw = over(topic, (all) => all.to(table("orders")));
    await runToEnd(raw);
    const running = await follow(raw);
    await back(sales(topic, "corrected"), 60);
    expect((await running.ended).kind).toBe("replaced");
    await runToEnd(sales(topic, "corrected"));
    expect(await rollup()).toEqual(await expected(0, 180, `at >= '${time(60)}'`));
    expect(await db.count("orders")).toBe(200);
  });

  test("a load goes back by a field of its rows, from the command line", async () => {
    const topic = await scratchTopic();
    await topic.produce([order(1, 50), order(2, 10), order(3, 30), '{"id":4}']);
    const source = { kind: "kafka", brokers: topic.brokers, topic: topic.name } as const;
    const program = load("orders", { source, target: db.url, table: "orders" });
    await runToEnd(program);
    await db.query("UPDATE orders SET qty = 99");
    const args = ["rewind", topic.url, db.url, "--table", "orders", "--name", "orders", "--to", time(30)];
    const preview = await runCli(args);
    expect([preview.code, preview.stdout]).toEqual([
      1,
      expect.stringContaining("deletes 2 rows of orders, whose at is"),
    ]);
    const done = await runCli([...args, "--yes"]);
    expect([done.code, done.stdout]).toEqual([0, expect.stringMatching(/onceflow load .* --name orders\n$/)]);
    await runToEnd(program);
    expect(await rows(db, "SELECT id, qty FROM orders")).toEqual(["1 -1", "2 99", "3 1", "4 99"]);
  });

  test("it says why it cannot, and changes nothing", async () => {
    const [topic, compacted] = await Promise.all([
      scratchTopic(),
      scratchTopic({ config: { "cleanup.policy": "compact" } }),
    ]);
    await topic.produce(orders(0, 3));
    await compacted.produce([{ key: "a", value: order(1) }]);
    const path = join(scratchFolder(), "in.jsonl");
    writeFileSync(path, order(1));
    const plain = (all: Orders) => all.to(table("t"));
    const made = "CREATE TABLE t (id int PRIMARY KEY, sku text, qty int, at timestamptz)";
    const cases: [RegExp, Program, string?][] = [
      [/is no log/, pipeline("sales", (p) => plain(p.from(file({ path, format: json(Order) }))))],
      [/is compacted/, over(compacted, plain)],
      [/Upserts have overwritten/, over(topic, (all) => all.to(table("t", { mode: "upsert", key: ["id"] })))],
      [/step once gives can depend/, over(topic, (all) => plain(all.keyBy("id").dedupe("once")))],
      [
        /step n gives can depend/,
        over(topic, (all) =>
          all
            .eventTime("at")
            .keyBy("sku")
            .window(sliding("2m", "1m"))
            .aggregate("n", { n: sum("qty") })
            .to(table("t")),
        ),
      ],
      [
        /computed by the step/,
        over(topic, (all) => plain(all.derive(["at"], { at: t.timestamp() }, ({ at }) => ({ at })))),
      ],
      [/held rows before/, over(topic, plain), `${made}; INSERT INTO t VALUES (9)`],
      [/foreign key of child/, over(topic, plain), `${made}; CREATE TABLE child (id int REFERENCES t)`],
      [/to the microsecond/, over(topic, plain), made.replace("timestamptz", "timestamptz(0)")],
    ];
    for (const [why, program, setup = ""] of cases) {
      await db.query(`DROP SCHEMA IF EXISTS onceflow, public CASCADE; CREATE SCHEMA public; ${setup}`);
      await runToEnd(program);
      const state = async () => [await db.count("t"), await db.query("TABLE onceflow.ledger")];
      const before = await state();
      await expect(back(program, 1, { keep: [] })).rejects.toThrow(why);
      expect(await state()).toEqual(before);
    }
  });

  test("a failure while rows are deleted takes positions and state back with them", async () => {
    const topic = await scratchTopic();
    await topic.produce(orders(0, 200));
    const program = sales(topic, "faulty");
    await runToEnd(program);
    await db.query("ALTER TABLE onceflow.history ADD CHECK (command <> 'rewind')");
    const state = async () => [
      await rollup(),
      await db.query("TABLE onceflow.ledger"),
      await db.count("onceflow.segments"),
    ];
    const before = await state();
    await expect(back(program, 60)).rejects.toThrow(/history/);
    expect(await state()).toEqual(before);
  });
});
