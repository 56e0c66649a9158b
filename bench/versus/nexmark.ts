import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { measure } from "../measure.ts";
import { digestOf } from "../nexmark/digest.js";
import { event, eventJson } from "../nexmark/events.ts";
import { reference } from "../nexmark/reference.ts";
import { fillTopic } from "../topics.ts";
import type { Bench } from "../work.ts";
import { archiveClasses, runFlink } from "./flink.ts";
import { type Finish, newGroup, type Race } from "./race.ts";
import { settingsOf } from "./settings.ts";

/** Of `--records`. On a third of this, Flink is still gaining speed when the input ends. */
const SHARE = 1.8;
/** Enough for three windows, and for the reference to hold in memory. */
const PROOF_EVENTS = 250_000;
const PIPELINE = fileURLToPath(new URL("../pipelines/nexmark.ts", import.meta.url));

/** The query whose rows replace earlier ones. */
const UPDATING = "q4";
const SQL = { job: "sql", updating: UPDATING };

async function runOnceflow(bench: Bench, query: string, topic: string, group: string, whole = false): Promise<Finish> {
  const state = mkdtempSync(join(bench.folder, "state-"));
  const env = {
    KAFKA_BROKERS: bench.brokers.join(),
    DATABASE_URL: bench.url,
    NEXMARK_TOPIC: topic,
    NEXMARK_GROUP: group,
    QUERY: query,
    DIGEST: join(state, "digest"),
    LATEST: `${query === UPDATING}`,
    WHOLE: `${whole}`,
  };
  const args = ["run", PIPELINE, "--until-end", "--drain", "--state", state];
  const measured = await measure("../dist/cli/main.js", args, env);
  const digest = readFileSync(env.DIGEST, "utf8");
  rmSync(state, { recursive: true });
  return { ...measured, digest };
}

/** Shows on a small input that both sides give the reference's rows, letter for letter. */
export async function proveQueries(bench: Bench, queries: readonly string[]): Promise<void> {
  const records = Math.min(PROOF_EVENTS, bench.records);
  const topic = await fillTopic(bench, { name: "nexmark", records, record: eventJson });
  const rows = reference(Array.from({ length: records }, (_, index) => event(index)));
  const check = (name: string, query: string, digest: string) => {
    const right = digestOf(rows[query]);
    if (digest !== right) throw new Error(`Wrong output in ${query}: ${name} gave ${digest}, and not ${right}.`);
  };
  for (const query of queries)
    check("Onceflow", query, (await runOnceflow(bench, query, topic, newGroup(), true)).digest);
  const scripts = queries.map((query) => settingsOf(query).script);
  const job = { ...SQL, script: scripts.join(), topic, group: newGroup(), whole: true };
  await archiveClasses(bench, settingsOf("q5"), { ...job, script: "q5" });
  const { digests } = await runFlink(bench, settingsOf("q0"), job);
  for (const [index, query] of queries.entries()) check("Flink", query, digests[index]);
  bench.say(`Both give the reference's rows for ${queries.join(", ")}`);
}

/** Fills the topic, and gives the race of any query on it. */
export async function prepareQueries(bench: Bench): Promise<(query: string) => Race> {
  const records = Math.ceil(bench.records * SHARE);
  const topic = await fillTopic(bench, { name: "nexmark", records, record: eventJson });
  return (query) => ({
    work: query,
    records,
    onceflow: { name: "Onceflow", run: (group) => runOnceflow(bench, query, topic, group) },
    flink: (settings) => ({
      name: "Flink",
      async run(group) {
        const { digests, ...measured } = await runFlink(bench, settings, { ...SQL, topic, group });
        return { ...measured, digest: digests[0] };
      },
    }),
  });
}
