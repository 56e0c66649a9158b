import { describe, expect, test } from "vitest";
import { load, OnceflowError, type RunEvent, rewind } from "../../src/index.ts";
import { expire, follow, lettersOf, replay, rows, runToEnd } from "../dead-letters/running.ts";
import { runCli, startCli } from "../support/cli.ts";
import { lacksKafka, scratchTopic } from "../support/kafka.ts";
import { until } from "../support/poll.ts";
import { back, db, expected, order, orders, over, rollup, sales, table, time, versions } from "./sales.ts";

describe.skipIf(lacksKafka())("rewind", () => {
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
});
