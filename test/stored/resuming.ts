import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { kafkaSink, type RunOptions, run } from "../../src/index.ts";
import { DuckFile } from "../duckdb/file.ts";
import { scratchDatabase } from "../support/database.ts";
import { brokers, scratchTopic } from "../support/kafka.ts";
import { scratchFolder } from "../support/scratch.ts";
import { editSealed, find, unpack } from "./bundle.ts";
import { ALL, databases, operators, sourceOf, staged } from "./scenes.ts";

export const expectedIn = (folder: string) => JSON.parse(readFileSync(join(folder, "expected.json"), "utf8"));

export function resumeOperators(folder: string, more: RunOptions = {}) {
  const { program, options } = operators(folder, sourceOf(ALL));
  return run(program, { ...options, ...more });
}

export async function restoreDatabases(lead: "postgres" | "duckdb") {
  const [folder, db, file] = [unpack(lead), await scratchDatabase(), new DuckFile()];
  await db.query(readFileSync(join(folder, "postgres.sql"), "utf8"));
  copyFileSync(join(folder, "test.duckdb"), file.path);
  const { program, options } = databases(file.folder, sourceOf(ALL), db.url, lead);
  return { postgres: db, duckdb: file, resume: () => run(program, options) };
}

const FINGERPRINT = /"fingerprint": ?"\w+"/g;
let present: { key: Buffer; fingerprints: string[] } | undefined;

/** A step's fingerprint covers Onceflow's own code, so the fixture is given those of today. Else no spool would be read. */
export async function unpackStaged(): Promise<string> {
  if (!present) {
    const fresh = scratchFolder();
    await staged(fresh, true);
    const [key, journal] = [/staged\/key$/, /journal\.json$/].map((name) => readFileSync(find(fresh, name)[0]));
    present = { key, fingerprints: String(journal).match(FINGERPRINT) ?? [] };
  }
  const folder = unpack("staged");
  const fingerprints = [...present.fingerprints];
  writeFileSync(find(folder, /staged\/key$/)[0], present.key);
  editSealed(find(folder, /journal\.json$/)[0], (text) =>
    text.replace(FINGERPRINT, () => fingerprints.shift() as string),
  );
  return folder;
}

/** A sink whose cluster holds the fixture's marker. The topic in that is not the one that it will write to. */
export async function restoreKafka(edit = (marker: string) => marker) {
  const [topic, markers] = await Promise.all([
    scratchTopic(),
    scratchTopic({ config: { "cleanup.policy": "compact" } }),
  ]);
  const value = edit(readFileSync(join(unpack("kafka"), "marker"), "utf8"));
  await markers.produce([{ key: `onceflow-${topic.name}/0`, value }]);
  return { topic, target: kafkaSink({ brokers, markers: markers.name }).topic(topic.name) };
}
