import { mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { availableParallelism, cpus, tmpdir } from "node:os";
import { join } from "node:path";
import { Command, InvalidArgumentError, Option } from "commander";
import { startKafka } from "../src/testing/services/kafka.ts";
import { startPostgres } from "../src/testing/services/postgres.ts";
import { query } from "../test/support/sql.ts";
import { CASES } from "./survey/cases.ts";
import { PARTS } from "./versus/parts.ts";
import type { Bench, Result, Work } from "./work.ts";

const names = readdirSync(new URL("works", import.meta.url)).map((file) => file.replace(/\.ts$/, ""));

function count(text: string): number {
  if (!Number.isSafeInteger(Number(text)) || Number(text) < 1) throw new InvalidArgumentError("Give a whole number.");
  return Number(text);
}

const {
  json,
  only,
  records,
  runs,
  keep = false,
  solo = false,
  sweep,
  profile,
} = new Command("npm run bench --")
  .option("--json <file>", "also write the results there")
  .addOption(
    new Option("--only <name...>", "the comparisons to run")
      .choices([
        ...names,
        ...PARTS.map((part) => `flink:${part}`),
        ...Object.keys(CASES).map((part) => `survey:${part}`),
      ])
      .default(names, "all"),
  )
  .option("--records <n>", "the size of the input", count, 10_000_000)
  .option("--runs <n>", "take the median of this many runs", count, 3)
  .option("--profile <dir>", "write CPU profiles of the Node.js programs there")
  .option("--keep", "flink: leave the inputs in KAFKA_BROKERS, and use those that are there")
  .option("--solo", "flink: run only Onceflow's side")
  .addOption(new Option("--sweep [setting...]", "flink: find its best settings, and store them").conflicts("solo"))
  .parse()
  .opts<
    { json?: string; only: string[]; profile?: string } & Pick<Bench, "records" | "runs" | "keep" | "solo" | "sweep">
  >();

if (profile) process.env.BENCH_PROFILE = profile;
// With this set, Node.js 20 parses all its certificates at each start, which can triple the time of `node -e 0`.
delete process.env.NODE_EXTRA_CA_CERTS;

const folder = mkdtempSync(join(tmpdir(), "onceflow-bench-"));
process.on("exit", () => rmSync(folder, { recursive: true, force: true }));
process.on("SIGINT", () => process.exit(130)).on("SIGTERM", () => process.exit(143));

const { KAFKA_BROKERS, DATABASE_URL } = process.env;
const [kafka, postgres] = await Promise.all([
  KAFKA_BROKERS ? undefined : startKafka(),
  DATABASE_URL ? undefined : startPostgres(),
]);
const server = (DATABASE_URL || postgres?.url) as string;
const brokers = kafka?.brokers ?? (KAFKA_BROKERS as string).split(",");
const database = `onceflow_bench_${process.pid}`;
const url = Object.assign(new URL(server), { pathname: database }).href;
const results: Result[] = [];

try {
  const [{ server_version }] = await query(server, "SHOW server_version");
  const machine = `${availableParallelism()} cores of ${cpus()[0].model}, Node ${process.versions.node}, PostgreSQL ${server_version}`;
  console.log(machine);
  for (const name of new Set(only.map((chosen) => chosen.split(":")[0]))) {
    console.log(`\n${name}`);
    const work: Work = (await import(`./works/${name}.ts`)).default;
    const releases: (() => Promise<unknown>)[] = [() => query(server, `DROP DATABASE ${database} WITH (FORCE)`)];
    await query(server, `CREATE DATABASE ${database}`);
    try {
      const say = (text: string) => console.log(`  ${text}`);
      const found = await work({
        brokers,
        url,
        folder,
        records,
        runs,
        parts: only.includes(name) ? [] : only.flatMap((chosen) => chosen.split(`${name}:`).slice(1)),
        keep,
        solo,
        sweep,
        say,
        defer: (release) => releases.unshift(release),
      });
      results.push(...found.map((result) => ({ ...result, machine })));
    } finally {
      for (const release of releases) await release();
    }
    if (json) writeFileSync(json, `${JSON.stringify(results, null, 2)}\n`);
  }
} finally {
  await Promise.all([kafka?.close(), postgres?.close()]);
}

console.log();
for (const { work, against, ratio, unit, onceflow, other } of results) {
  const [ours, theirs] = [onceflow, other].map((figure) => Math.round(figure).toLocaleString("en"));
  console.log(`${work}, against ${against}: ${ratio.toFixed(2)}x (${ours} and ${theirs} ${unit})`);
}
