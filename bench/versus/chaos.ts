// Puts Flink's two sinks, the kafkajs loader and Onceflow through `onceflow chaos --command`, one fault at a time.
import { spawn } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { fileURLToPath } from "node:url";
import { Argument, Command } from "commander";
import { shellQuoted } from "../../src/cli/text.ts";
import type { ChaosReport } from "../../src/testing/chaos/report/report.ts";
import { buildFlink, javaArguments } from "./flink.ts";
import { type Settings, settingsOf } from "./settings.ts";

const FAULTS = ["kill", "freeze", "cut-postgres", "crash-postgres", "fail-over"];

const scratch = mkdtempSync(join(tmpdir(), "onceflow-bench-"));
process.on("exit", () => rmSync(scratch, { recursive: true, force: true }));

const pathOf = (file: string) => fileURLToPath(new URL(file, import.meta.url));
const words = (...all: string[]) => `exec ${all.map(shellQuoted).join(" ")}`;
const MAIN = pathOf("../../dist/cli/main.js");

function flink(sink: Settings["sink"]): string {
  const job = { job: "load", follow: true, columns: "id bigint, cents int, note text" };
  // Its usual batch would never fill at this rate, which would hide what happens between checkpoints.
  const java = words("java", ...javaArguments({ ...settingsOf("append"), sink, batch: 100 }, job, scratch));
  return `${java} brokers="$KAFKA_BROKERS" topic="$TOPIC" group="$GROUP" url="$DATABASE_URL" table="$TABLE" state="$STATE_DIR"`;
}

const LOADERS: Record<string, () => string> = {
  "flink-xa": () => flink("XA"),
  "flink-at-least-once": () => flink("at-least-once"),
  kafkajs: () =>
    `${words(process.execPath, pathOf("../contenders/kafkajs-loader.js"))} "$KAFKA_BROKERS" "$TOPIC" "$DATABASE_URL" "$TABLE" id,cents,note`,
  onceflow: () =>
    `${words(process.execPath, MAIN)} load "kafka://$KAFKA_BROKERS/$TOPIC" "$DATABASE_URL" --table "$TABLE" --group "$GROUP" --state "$STATE_DIR"`,
};

const program = new Command("npm run bench:chaos --")
  .addArgument(new Argument("[loader...]").choices(Object.keys(LOADERS)).default(Object.keys(LOADERS), "all"))
  .option("--faults <fault...>", "each gets a run of its own", FAULTS)
  .option("--count <n>", "how often it strikes in that run", "1")
  .option("--seed <n>", "the harness's seed", "1")
  .parse();
const { faults, count, seed } = program.opts<{ faults: string[]; count: string; seed: string }>();
const [loaders] = program.processedArgs as string[][];

async function outcome(command: string, fault: string): Promise<string> {
  const brokers = process.env.KAFKA_BROKERS ? ["--brokers", process.env.KAFKA_BROKERS] : [];
  const flags = ["--faults", fault, "--count", count, "--seed", seed, "--rate", "1000", "--json", ...brokers];
  const harness = spawn(process.execPath, [MAIN, "chaos", "--command", command, ...flags]);
  const [json, said] = await Promise.all([text(harness.stdout), text(harness.stderr)]);
  if (!json) return `not run: ${said.trim()}`;
  const { passed, problems, records, tables }: ChaosReport = JSON.parse(json);
  const counts = tables.map(({ lost, doubled }) => `${lost} lost and ${doubled} doubled of ${records}`);
  return [passed ? "passed" : "failed", ...counts, ...problems].join("\n  ");
}

if (loaders.some((name) => name.startsWith("flink"))) await buildFlink();
for (const name of loaders) {
  for (const fault of faults) console.log(`${name}, ${fault}: ${await outcome(LOADERS[name](), fault)}`);
}
