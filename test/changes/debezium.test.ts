import { execFile } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { expect, test } from "vitest";
import { startPostgres } from "../../src/testing/services/postgres.ts";
import { runCli, startCli } from "../support/cli.ts";
import { query, scratchDatabase } from "../support/database.ts";
import { brokers, withAdmin } from "../support/kafka.ts";
import { until } from "../support/poll.ts";
import { lacks } from "../support/programs.ts";
import { releaseAfterTest, scratchFolder, uniqueName } from "../support/scratch.ts";
import { startConnector } from "./connector.ts";

const KINDS = `CREATE TABLE kinds (id int, day date, price numeric(10,2), wide numeric, ratio float8, flag bool, tag uuid,
  clock time, zoned_clock timetz, local timestamp, coarse timestamp(3), instant timestamptz, span interval, doc jsonb,
  prices numeric(6,1)[], body text, blob bytea, words text[], counts int[], PRIMARY KEY (id, day))`;

/** Random text does not compress, so these values are stored apart, and left out of updates that keep them. */
const LARGE = `(SELECT string_agg(md5(random()::text), '') FROM generate_series(1, 400))`;

const FILL = `INSERT INTO kinds SELECT id, '1969-12-31', -12.34, 1e30 + 0.000001, 0.1, true, gen_random_uuid(), '23:59:59.999999',
    '10:00:00+00', '2024-02-29 01:02:03.000004', '1900-01-01 00:00:00.001', now(), '-25:00:00.5', '{"a": [1.50, "é"]}', '{1.5,NULL}'
  FROM generate_series(1, 4) id;
  UPDATE kinds SET body = ${LARGE}, blob = ${LARGE}::bytea,
    words = ARRAY (SELECT md5(random()::text) FROM generate_series(1, 400)),
    counts = ARRAY (SELECT (random() * 2e9)::int FROM generate_series(1, 3000)) WHERE id = 1`;

const CHANGES = [
  "UPDATE kinds SET price = 99999999.99 WHERE id = 1",
  "UPDATE kinds SET id = 20, day = '2024-02-29' WHERE id = 2",
  "DELETE FROM kinds WHERE id = 3",
  "TRUNCATE pgbench_tellers; INSERT INTO pgbench_tellers VALUES (1, 1, 7)",
  "DELETE FROM pgbench_accounts WHERE aid % 10 = 0",
];

const TABLES = ["kinds", "pgbench_accounts", "pgbench_branches", "pgbench_tellers", "pgbench_history"];

async function contents(url: string) {
  const sums = TABLES.map(
    (name) => `SELECT '${name}', count(*), md5(string_agg(t::text, '' ORDER BY t::text COLLATE "C")) FROM ${name} t`,
  );
  return query(url, `${sums.join(" UNION ALL ")} ORDER BY 1`).catch((error) => error.message);
}

test.skipIf(lacks("java", "mvn", "pgbench"))(
  "what Debezium captures of a pgbench run, loaded under kills, equals the originals",
  { timeout: 300_000 },
  async () => {
    const [origin, copy, prefix] = [
      await startPostgres({ settings: { wal_level: "logical" } }),
      await scratchDatabase(),
      uniqueName(),
    ];
    releaseAfterTest(() => origin.close());
    const topics = async () =>
      (await withAdmin((admin) => admin.listTopics())).filter((name) => name.startsWith(prefix));
    releaseAfterTest(async () => {
      const made = await topics();
      await withAdmin((admin) => admin.deleteTopics({ topics: made }));
    });
    const pgbench = (...args: string[]) => promisify(execFile)("pgbench", [...args, origin.url]);
    await pgbench("-i", "-I", "dtGp");
    await query(origin.url, `DELETE FROM pgbench_accounts WHERE aid > 5000; ${KINDS}; ${FILL}`);
    // The other tables are left for the load to create.
    await copy.query(KINDS);
    const log = await startConnector(origin.url, prefix);
    await until("the snapshot", async () => (await topics()).length > 0, 120_000).catch((cause) => {
      throw new Error(log(), { cause });
    });

    const args = ["load", `kafka://${brokers[0]}`, copy.url, "--topics", `${prefix}\\.public\\.(.+)`, "--table", "{1}"];
    args.push("--format", "debezium", "--checkpoint-every", "100ms");
    const cwd = scratchFolder();
    for (const delay of [0, 60, 130, 210]) {
      const loader = startCli(args, { cwd });
      await loader.logged(({ event }) => event === "started", 60_000);
      const running = pgbench("-n", "-c", "2", "-t", "250", "-R", "500");
      await loader.logged(({ event }) => event === "checkpoint", 60_000);
      await sleep(delay);
      expect(await loader.stop("SIGKILL")).toMatchObject({ signal: "SIGKILL" });
      await running;
    }
    for (const change of CHANGES) await query(origin.url, change);
    // The connector sends in order, so when this has arrived, so has all else.
    await query(origin.url, "CREATE TABLE finished (id int PRIMARY KEY); INSERT INTO finished VALUES (1)");
    await until("the connector", async () => (await topics()).some((name) => name.endsWith("finished")), 60_000);
    const last = startCli(args, { cwd });
    const originals = await contents(origin.url);
    await until("the last table", async () => (await copy.count("finished")) === 1, 60_000);
    await last.stop("SIGKILL");

    const { code } = await runCli([...args, "--until-end"], { cwd });
    expect(await copy.query("SELECT origin, reason FROM onceflow.dead_letters")).toEqual([]);
    expect(code).toBe(0);
    expect(await copy.query("SELECT * FROM kinds ORDER BY id")).toEqual(
      await query(origin.url, "SELECT * FROM kinds ORDER BY id"),
    );
    expect(await contents(copy.url)).toEqual(originals);
    expect(await copy.count("pgbench_history")).toBe(2000);
  },
);
