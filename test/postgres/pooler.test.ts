import { chmodSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import pg from "pg";
import { describe, expect, test } from "vitest";
import { load, run } from "../../src/index.ts";
import { freePort, Server } from "../../src/testing/services/server.ts";
import type { Database } from "../support/database.ts";
import { query } from "../support/database.ts";
import { until } from "../support/poll.ts";
import { findProgram, lacks } from "../support/programs.ts";
import { releaseAfterTest, scratchFolder } from "../support/scratch.ts";
import { audit, databaseWith, done, exactly, filled, ids, Loader, like, start } from "./loader.ts";
import { connect } from "./sink.ts";

/** PgBouncer in transaction mode, with two server connections to the database. */
async function pooled(db: Database): Promise<string> {
  const { hostname, port, username, password } = new URL(db.url);
  const server = new Server("PgBouncer", "/tmp", "SIGKILL");
  releaseAfterTest(() => server.close());
  const listen = await freePort();
  writeFileSync(join(server.folder, "users"), `"${username}" "${decodeURIComponent(password)}"`);
  writeFileSync(
    join(server.folder, "config"),
    `[databases]\n${db.name} = host=${hostname} port=${port}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = ${listen}
unix_socket_dir =\nauth_type = md5\nauth_file = users\npool_mode = transaction\ndefault_pool_size = 2\n`,
  );
  const user = process.getuid?.() === 0 ? ["--user", "nobody"] : [];
  chmodSync(server.folder, 0o755);
  await server.start(findProgram("pgbouncer") as string, [...user, "config"], () =>
    server.log().includes("process up"),
  );
  return Object.assign(new URL(db.url), { hostname: "127.0.0.1", port: listen }).href;
}

/** A client that keeps taking server connections, and leaves awkward settings on them. */
function compete(url: string): () => Promise<number> {
  let going = true;
  const rounds = (async () => {
    let count = 0;
    for (; going; count++) {
      await query(
        url,
        `DISCARD TEMP; SET statement_timeout = 5000; SET IntervalStyle = sql_standard; SET synchronous_commit = off;
        CREATE TEMP TABLE IF NOT EXISTS mine AS SELECT 1; SELECT pg_sleep(0.005)`,
      );
    }
    return count;
  })();
  return () => {
    going = false;
    return rounds;
  };
}

describe.skipIf(lacks("pgbouncer"))("behind PgBouncer", () => {
  test("two pipelines and a competing client share two server connections", async () => {
    const db = await databaseWith("CREATE TABLE t (id int CHECK (id >= 0), pad text, i interval)");
    const url = await pooled(db);
    const stop = compete(url);
    const runs = [0, 1].map((n) => {
      const rows = ids(n * 20_000, (n + 1) * 20_000).map((row) => ({ ...row, pad: "x".repeat(500), i: "-1 2:00:00" }));
      return start(new Loader(url).append([{ id: -1 }, ...rows]).program, {
        name: `p${n}`,
        checkpointEvery: 60_000,
        checkpointBytes: 2_000_000,
      });
    });
    for (const running of runs) done(await running.outcome);
    expect(await stop()).toBeGreaterThan(0);
    expect(runs.flatMap(({ events }) => events.filter(({ kind }) => kind === "recovering"))).toEqual([]);
    expect(await audit(db)).toEqual(exactly(40_000, 2));
    expect(await db.query("SELECT DISTINCT i::text FROM t")).toEqual([{ i: "-1 days +02:00:00" }]);
  });

  test("a source and its target share them, with a key and with none", async () => {
    const db = await databaseWith(
      "CREATE TABLE t AS SELECT id, interval '-1 day 2 hours' AS i, repeat('x', 500) FROM generate_series(1, 5000) id",
    );
    const url = await pooled(db);
    const stop = compete(url);
    for (const [table, key] of [["whole"], ["keyed", ["id"]]] as const) {
      const program = load(table, { source: { kind: "postgres", url, table: "t", key }, target: url, table });
      done(await run(program, { state: scratchFolder(), checkpointBytes: 500_000 }));
      expect(
        await db.query(`SELECT i, count(DISTINCT id)::int AS ids, count(*)::int FROM ${table} GROUP BY 1`),
      ).toEqual([{ i: "-1 days +02:00:00", ids: 5000, count: 5000 }]);
    }
    await stop();
  });

  test("nothing is left on a server connection", async () => {
    const db = await databaseWith("CREATE TABLE t (id int)");
    const url = await pooled(db);
    await new Loader(url).load(ids(0, 5));
    const left =
      "SELECT name FROM pg_settings WHERE source = 'session' AND name NOT IN ('application_name', 'client_encoding', 'TimeZone', 'DateStyle')";
    expect(await query(url, `SET LOCAL temp_buffers = '8MB'; RESET temp_buffers; ${left}`)).toEqual([]);
    expect(
      await db.query(
        "SELECT FROM pg_locks l JOIN pg_database d ON d.oid = database WHERE locktype = 'advisory' AND datname = current_database()",
      ),
    ).toEqual([]);
  });

  test("a copy frozen with two checkpoints open is evicted and fenced", async () => {
    const db = await databaseWith("CREATE TABLE t (id int PRIMARY KEY)");
    const url = await pooled(db);
    const frozen = await connect(url);
    const encode = await frozen.claim();
    const [parent, child] = [frozen.begin(), frozen.begin()];
    await parent.transaction.write(0, encode(ids(0, 150_000)).chunk);
    await child.transaction.write(0, encode(ids(150_000, 300_000)).chunk);
    await new Loader(url).load(ids(0, 10), { name: "p" });
    await expect(parent.finish()).rejects.toMatchObject({ kind: "passing" });
    await parent.transaction.abort();
    await expect(child.finish()).rejects.toMatchObject({ code: "LEDGER_MOVED" });
    expect(await audit(db)).toEqual(exactly(10));
  });

  test("an abort wakes a checkpoint that waits for its parent's connection", async () => {
    const copy = await connect(await pooled(await databaseWith("CREATE TABLE t (id int)")));
    const encode = await copy.claim();
    copy.begin();
    const writing = copy.begin().transaction.write(0, encode(ids(0, 900_000)).chunk);
    copy.stopper.abort();
    await expect(writing).rejects.toMatchObject({ code: "POSTGRES_CLOSED" });
  });

  test("a lock wait goes on while the pool has no connection to ask about it", async () => {
    const db = await databaseWith("CREATE TABLE t (id int)");
    const url = await pooled(db);
    const loader = new Loader(`${url}?connect_timeout=0.5`).append(ids(0, 1));
    const running = loader.follow();
    await filled(db, 1);
    const other = new pg.Client(url).on("error", () => {});
    releaseAfterTest(() => other.end());
    await other.connect();
    await other.query("BEGIN; LOCK t IN SHARE MODE");
    loader.append(ids(1, 2));
    await until(
      "the wait",
      async () => (await db.query("SELECT FROM pg_locks WHERE relation = 't'::regclass AND NOT granted")).length,
    );
    await other.query("SELECT pg_sleep(2); COMMIT");
    await filled(db, 2);
    expect(
      running.events.filter((event) => event.kind === "recovering" && /went silent/.test(event.error.message)),
    ).toEqual([]);
  });

  test("a wrong password or database is a mistake, not an outage", async () => {
    const url = await pooled(await databaseWith(""));
    for (const wrong of [Object.assign(new URL(url), { password: "wrong" }).href, `${url}x`]) {
      await expect(new Loader(wrong).load([])).rejects.toMatchObject({
        kind: "usage",
        message: like(/Cannot connect/),
      });
    }
  });
});
