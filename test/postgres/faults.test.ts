import { setTimeout as sleep } from "node:timers/promises";
import { inspect } from "node:util";
import { expect, test } from "vitest";
import { Database as Server } from "../../src/clients/postgres/database.ts";
import { describeTable } from "../../src/sinks/postgres/describe.ts";
import { type CommitFault, startProxy } from "../../src/testing/proxy.ts";
import type { Database } from "../support/database.ts";
import { until } from "../support/poll.ts";
import { releaseAfterTest } from "../support/scratch.ts";
import { audit, databaseWith, done, exactly, filled, ids, Loader, like, roleIn, session, start } from "./loader.ts";
import { connect } from "./sink.ts";

const TABLE = "CREATE TABLE t (id int, pad text)";
const signal = new AbortController().signal;
const padded = (from: number, to: number) => ids(from, to).map((row) => ({ ...row, pad: "x".repeat(1000) }));
const impatient = (url: string) => `${url}?connect_timeout=1`;

async function proxied(db: Database) {
  const proxy = await startProxy(Number(new URL(db.url).port));
  releaseAfterTest(() => proxy.close());
  return { proxy, url: impatient(Object.assign(new URL(db.url), { port: proxy.port }).href) };
}

function backend(db: Database, condition: string): Promise<number> {
  const sql = `SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'onceflow' AND ${condition}`;
  return until(condition, async () => (await db.query(sql))[0]?.pid);
}

test.each<CommitFault>(["drop-request", "drop-reply", "delay-request", "delay-reply"])(
  "a lost COMMIT (%s) leaves each row once",
  async (fault) => {
    const db = await databaseWith(TABLE);
    const { proxy, url } = await proxied(db);
    const loader = new Loader(url).append(ids(0, 10));
    const running = loader.follow();
    await filled(db, 10);
    const trap = proxy.onCommit(fault);
    loader.append([...ids(10, 20), { id: "bad" }]);
    const caught = await trap;
    await running.reported(fault === "delay-reply" ? "POSTGRES_SILENT" : "POSTGRES_LINK_LOST");
    loader.append(ids(20, 30));
    await filled(db, 30);
    // The recovery has ended the transaction whose COMMIT was still on its way.
    if (fault === "delay-request") expect(await caught.release()).toBe(false);
    expect(await running.stop()).toMatchObject({ kind: "stopped" });
    expect(await audit(db)).toEqual(exactly(30, 1));
  },
);

test("a COMMIT that answers ROLLBACK or warns is doubt", async () => {
  const db = await databaseWith(`${TABLE};
    CREATE FUNCTION warn() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE WARNING 'not replicated'; RETURN NULL; END $$;
    CREATE CONSTRAINT TRIGGER warn AFTER INSERT ON t INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION warn()`);
  const server = new Server(db.url, { signal });
  releaseAfterTest(() => server.close());
  const doubt = (pattern: RegExp) => ({ kind: "passing", code: "POSTGRES_COMMIT_IN_DOUBT", message: like(pattern) });
  await expect(server.transaction((c) => c.query("SELECT 1 / 0").catch(() => {}))).rejects.toMatchObject(
    doubt(/ROLLBACK/),
  );
  await expect(server.transaction((c) => c.query("INSERT INTO t VALUES (1)"))).rejects.toMatchObject(
    doubt(/not replicated/),
  );
  // In a checkpoint the trigger has had its say before the COMMIT.
  await new Loader(db.url).load([{ id: 2 }]);
  expect(await audit(db)).toEqual(exactly(2));
});

test("commits are durable though the role's are not", async () => {
  const db = await databaseWith("CREATE TABLE t (id int, durable text DEFAULT current_setting('synchronous_commit'))");
  await db.query(`ALTER DATABASE ${db.name} SET synchronous_commit = off`);
  await new Loader(db.url).load([{ id: 1 }]);
  expect(await db.query("SELECT durable FROM t")).toEqual([{ durable: "on" }]);
});

test("a revoked INSERT and a full disk are outages, and make no dead letters", async () => {
  const db = await databaseWith(`CREATE TABLE t (id int CHECK (id >= 0));
    CREATE FUNCTION fill() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
      IF NEW.id = 25 THEN RAISE disk_full USING MESSAGE = 'no space left'; END IF; RETURN NEW; END $$;
    CREATE TRIGGER fill BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION fill()`);
  const { role, url } = await roleIn(db);
  await db.query(`GRANT CREATE ON DATABASE ${db.name} TO ${role}; GRANT INSERT ON t TO ${role}`);
  const loader = new Loader(url).append(ids(0, 10));
  const running = loader.follow();
  await filled(db, 10);
  await db.query(`REVOKE INSERT ON t FROM ${role}`);
  loader.append(ids(10, 20));
  expect(await running.reported("POSTGRES_DENIED")).toMatch(/permission denied for table t/);
  await db.query(`GRANT INSERT ON t TO ${role}`);
  await filled(db, 20);
  // After a bad row, the loop that looks for refusals meets the outage.
  loader.append([{ id: -1 }, ...ids(20, 30)]);
  expect(await running.reported("POSTGRES_UNAVAILABLE")).toMatch(/no space left \(SQLSTATE 53100\)/);
  expect(await audit(db)).toEqual(exactly(20));
  await db.query("DROP TRIGGER fill ON t");
  await filled(db, 30);
  expect(await audit(db)).toEqual(exactly(30, 1));
});

test("a deadlock is retried", async () => {
  const db = await databaseWith("CREATE TABLE t (id int PRIMARY KEY)");
  await db.query(`ALTER DATABASE ${db.name} SET deadlock_timeout = '2s'`);
  const other = await session(db);
  await other.query("BEGIN; SET LOCAL deadlock_timeout = '1min'; INSERT INTO t VALUES (1)");
  const running = start(new Loader(db.url).append(ids(0, 2)).program);
  await backend(db, "wait_event_type = 'Lock'");
  await other.query("INSERT INTO t VALUES (0); ROLLBACK");
  expect(await running.reported("POSTGRES_UNAVAILABLE")).toMatch(/deadlock/);
  done(await running.outcome);
  expect(await audit(db)).toEqual(exactly(2));
});

test("a lock wait and a long statement outlast every timeout, and are reported", async () => {
  const db = await databaseWith("CREATE TABLE t (id int, slow text DEFAULT pg_sleep(2))");
  const limits = ["statement_timeout", "lock_timeout", "idle_in_transaction_session_timeout"];
  await db.query(limits.map((limit) => `ALTER DATABASE ${db.name} SET ${limit} = '200ms'`).join(";"));
  const other = await session(db);
  await other.query("SET idle_in_transaction_session_timeout = 0; SET statement_timeout = 0");
  await other.query("BEGIN; LOCK t IN SHARE MODE");
  const running = start(new Loader(impatient(db.url)).append(ids(0, 1)).program);
  expect(await running.reported("POSTGRES_LOCK_WAIT")).toContain(`process ${other.processID} holds`);
  await other.query("SELECT pg_sleep(1.5); COMMIT");
  await running.reported("POSTGRES_SLOW");
  done(await running.outcome);
  expect(running.events.filter(({ kind }) => kind === "recovering")).toEqual([]);
  expect(await db.count("t")).toBe(1);
});

test("a backend that ends in the middle of a COPY costs nothing", async () => {
  const db = await databaseWith(TABLE);
  const loader = new Loader(db.url).append(padded(0, 3000));
  const running = loader.follow({ checkpointEvery: 60_000 });
  await db.query("SELECT pg_terminate_backend($1)", [await backend(db, "query ~ 'COPY pg_temp'")]);
  loader.append(padded(3000, 4000));
  await until("a second start", () => running.events.filter(({ kind }) => kind === "started").length === 2);
  await running.stop();
  await loader.load([]);
  expect(await audit(db)).toEqual(exactly(4000));
});

test.each(["open", "all"] as const)("a link that goes silent (%s) is given up", async (which) => {
  const db = await databaseWith(TABLE);
  const { proxy, url } = await proxied(db);
  const loader = new Loader(url).append(padded(0, 3000));
  const running = loader.follow({ checkpointEvery: 60_000 });
  await backend(db, "query ~ 'COPY pg_temp'");
  proxy.stall(which);
  loader.append(padded(3000, 20_000));
  await running.reported("POSTGRES_SILENT");
  expect(proxy.held).toBeGreaterThan(0);
  if (which === "all") proxy.resume();
  await until("a second start", () => running.events.filter(({ kind }) => kind === "started").length === 2);
  await running.stop();
  await loader.load([]);
  expect(await audit(db)).toEqual(exactly(20_000));
});

test("an abort ends a wait at once", async () => {
  const db = await databaseWith(TABLE);
  const { proxy, url } = await proxied(db);
  proxy.stall("all");
  const stopper = new AbortController();
  const describing = describeTable(url.replace("timeout=1", "timeout=3600"), "t", stopper.signal);
  await until("a connection", () => proxy.held);
  stopper.abort();
  await expect(describing).rejects.toMatchObject({ code: "POSTGRES_CLOSED" });
});

test("mistakes in the address are named at once, with no secret", async () => {
  const db = await databaseWith(TABLE);
  const { host, password } = new URL(db.url);
  const mistakes: [string | undefined, RegExp][] = [
    [undefined, /was given no URL/],
    [`postgres://postgres:hunter2@${host}/${db.name}`, /password authentication failed.*Check the user and password/],
    [`${db.url}x`, /does not exist.*Create the database/],
    [`${db.url}?sslmode=verify-full`, /does not support SSL.*sslmode/],
    [`${db.url}?connect_timeout=soon`, /connect_timeout/],
    [`postgres://postgres:12/hunter2=@${host}/${db.name}`, /%2F/],
    [`postgres://postgres:hunter2#@${host}/${db.name}`, /%23/],
    [`mysql://postgres:hunter2@${host}`, /has the form postgres:/],
  ];
  for (const [url, message] of mistakes) {
    const { outcome, events } = start(new Loader(url as string).program);
    const { error } = await outcome;
    expect(error).toMatchObject({ kind: "usage", message: like(message) });
    expect(events.filter(({ kind }) => kind === "recovering")).toEqual([]);
    expect(inspect(error, { depth: 9 })).not.toMatch(new RegExp(`hunter2|${password}`));
  }
});

test("short chunks that queue up behind a full socket arrive intact", async () => {
  const db = await databaseWith(TABLE);
  const { proxy } = await proxied(db);
  const field = (name: string, kind: string) => ({ name, type: { kind }, nullable: false, optional: false });
  const url = Object.assign(new URL(db.url), { port: proxy.port }).href;
  const copy = await connect(url, { schema: [field("id", "int32"), field("pad", "string")] });
  const encode = await copy.claim();
  const { transaction, finish } = copy.begin();
  await transaction.write(0, encode(padded(0, 2000)).chunk);
  proxy.stall();
  let sent = 2000;
  // Writes go through until the system's buffers are full, and the first that waits lets the link go on.
  for (let waited = false; !waited; sent += 5) {
    const writing = transaction.write(0, encode(padded(sent, sent + 5)).chunk);
    waited = await Promise.race([writing.then(() => false), sleep(100, true)]);
    if (waited) proxy.resume();
    await writing;
  }
  await finish();
  expect(await db.query("SELECT count(DISTINCT id)::int AS rows FROM t WHERE pad = repeat('x', 1000)")).toEqual([
    { rows: sent },
  ]);
});
