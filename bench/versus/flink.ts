import { execFile } from "node:child_process";
import { createHash } from "node:crypto";
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { rollBackPrepared } from "../../src/testing/services/prepared.ts";
import { query } from "../../test/support/sql.ts";
import type { Measure } from "../measure.ts";
import type { Bench } from "../work.ts";
import { untilOffsets } from "./commits.ts";
import type { Load } from "./loads.ts";
import { Watched } from "./process.ts";
import type { Settings } from "./settings.ts";

const PROJECT = fileURLToPath(new URL("../flink", import.meta.url));
const JAR = join(PROJECT, "target/flink-bench-0.jar");

/** The options that Main.java reads, beside the settings. */
export type Job = Readonly<Record<string, string | number | boolean | undefined>>;

function sourcesHash(): string {
  const sources = readdirSync(join(PROJECT, "src"), { recursive: true }).map((file) => `src/${file}`);
  const files = ["pom.xml", ...sources.sort()].map((file) => join(PROJECT, file));
  const hash = createHash("sha256");
  for (const file of files) if (statSync(file).isFile()) hash.update(readFileSync(file));
  return hash.digest("hex");
}

/** Builds only if the sources have changed, since the class data archives must then be made again. */
export async function buildFlink(): Promise<void> {
  const stamp = join(PROJECT, `target/${sourcesHash()}.built`);
  if (existsSync(stamp)) return;
  rmSync(join(PROJECT, "target"), { recursive: true, force: true });
  await promisify(execFile)("mvn", ["-B", "-q", "package"], { cwd: PROJECT }).catch((error) => {
    throw new Error(`Flink's jobs need Maven and a JDK, 17 or later: ${error.stdout || error.message}`);
  });
  writeFileSync(stamp, "");
}

export function loadJob(
  url: string,
  table: string,
  { topic, columns, key, upsert, registry }: Omit<Load, "records">,
): Job {
  return { job: "load", topic, url, table, columns, upsertBy: upsert ? key : undefined, avro: !!registry };
}

/** A class data archive, which shortens the JVM's start. SQL jobs and the others load different classes. */
function archiveOf(job: Job): string {
  return join(PROJECT, `target/${job.job}.jsa`);
}

/** The arguments of `java`. Flink's job manager and its one task manager share that process. */
export function javaArguments(settings: Settings, job: Job, scratch: string): string[] {
  // Only the plain load has a script, which reads to the end of its topic into the at-least-once sink.
  const scripted = settings.script === "append" && !job.endless && !job.follow;
  const api = scripted ? settings.api : "DataStream";
  const options = Object.entries({ ...settings, api, ...job }).filter(([, value]) => value !== undefined);
  return [
    `-XX:+Use${settings.collector}GC`,
    `-Xmx${settings.heapMB}m`,
    "-XX:+ExitOnOutOfMemoryError",
    "-XX:-UsePerfData",
    ...(existsSync(archiveOf(job)) ? [`-XX:SharedArchiveFile=${archiveOf(job)}`] : []),
    "-Duser.timezone=UTC",
    `-Djava.io.tmpdir=${scratch}`,
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=error",
    ...["util", "lang", "util.concurrent.atomic"].map((name) => `--add-opens=java.base/java.${name}=ALL-UNNAMED`),
    ...["-cp", `${JAR}:${PROJECT}/target/lib/*`, "onceflow.Main"],
    ...options.map(([name, value]) => `${name}=${value}`),
  ];
}

/** It resumes from the newest checkpoint in `state`. */
export function startFlink({ brokers }: Bench, settings: Settings, job: Job, state: string): Watched {
  return new Watched("java", javaArguments(settings, { brokers: brokers.join(), state, ...job }, state));
}

async function withFlink<Value>(bench: Bench, settings: Settings, job: Job, use: (flink: Watched) => Promise<Value>) {
  const state = mkdtempSync(join(bench.folder, "flink-"));
  const flink = startFlink(bench, settings, job, state);
  try {
    return await use(flink);
  } finally {
    await flink.kill();
    await rollBackPrepared((sql) => query(bench.url, sql));
    rmSync(state, { recursive: true });
  }
}

/** Runs a job to the end of its topic. The time that the JVM would take to shut down is left out. */
export function runFlink(bench: Bench, settings: Settings, job: Job): Promise<Measure & { digests: string[] }> {
  return withFlink(bench, settings, job, async (flink) => {
    await flink.until("the end of its input", () => flink.stdout.endsWith("done\n"));
    return { ...flink.usage(), digests: [...flink.stdout.matchAll(/^digest (.*)$/gm)].map(([, digest]) => digest) };
  });
}

/**
 * The XA sink fails when its input ends. So its job follows the topic until the table is `complete`, and its time is
 * that of the last commit. Offsets cannot tell the end, since an idle source commits them 10 seconds late.
 */
export function runFlinkXa(bench: Bench, settings: Settings, job: Job, complete: () => Promise<boolean>) {
  return withFlink(bench, settings, { ...job, endless: true }, async (flink): Promise<Measure> => {
    let before = 0;
    const ended = async (records: number) => {
      const still = records > 0 && records === before;
      before = records;
      return still && complete();
    };
    await untilOffsets(bench, flink, job.group as string, ended, 1500);
    const [used, now] = [flink.usage(), Date.now()];
    const [{ last }] = await query(bench.url, `SELECT max(pg_xact_commit_timestamp(xmin)) AS last FROM ${job.table}`);
    return { ...used, seconds: used.seconds - (now - last) / 1000 };
  });
}

/** Runs a short job once after each build, to make the archive for its kind. */
export async function archiveClasses(bench: Bench, settings: Settings, job: Job): Promise<void> {
  if (existsSync(archiveOf(job))) return;
  const state = mkdtempSync(join(bench.folder, "flink-"));
  const args = javaArguments(settings, { brokers: bench.brokers.join(), state, ...job }, state);
  const running = promisify(execFile)("java", [`-XX:ArchiveClassesAtExit=${archiveOf(job)}`, "-Xlog:disable", ...args]);
  running.child.stdin?.end();
  await running;
}
