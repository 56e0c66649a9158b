import { CHANGE, DELETE, TRUNCATE, UPSERT } from "../../src/data/change.ts";
import { json } from "../../src/data/formats/json/json.ts";
import { pipeline } from "../../src/plan/pipeline.ts";
import type { Pipeline } from "../../src/plan/plan.ts";
import type { RunOptions } from "../../src/runtime/options.ts";
import { describeTable } from "../../src/sinks/postgres/describe.ts";
import { postgres, type TableOptions } from "../../src/sinks/postgres/postgres.ts";
import { MemorySource } from "../../src/testing/memory-source.ts";
import { done, lines, start } from "../postgres/loader.ts";
import type { Database } from "../support/database.ts";

export const put = (fields: object) => ({ $change: UPSERT, ...fields });
export const remove = (fields: object) => ({ $change: DELETE, ...fields });
export const truncate = () => ({ $change: TRUNCATE });

export type Records = Readonly<Record<string, readonly (string | object)[]>>;

/** Streams of changes from memory into existing tables, one for each. They are upserted unless their options say otherwise. */
export async function feedFor(db: Database, tables: Readonly<Record<string, TableOptions>>, drains = true) {
  const sources: Record<string, MemorySource<unknown>> = {};
  for (const [name, { mode = "upsert" }] of Object.entries(tables)) {
    const { schema } = await describeTable(db.url, name, new AbortController().signal);
    const format = mode === "upsert" ? { ...json([...schema, CHANGE]), changes: true } : json(schema);
    sources[name] = new MemorySource({ name, format, drains });
  }
  const program = pipeline("feed", (p) => {
    for (const [name, options] of Object.entries(tables))
      p.from(sources[name]).to(postgres(db.url).table(name, { mode: "upsert", ...options }));
  }) as Pipeline;
  const append = (records: Records) => {
    for (const [name, some] of Object.entries(records)) sources[name].append(lines(some));
  };
  const run = (records: Records = {}, options?: RunOptions) => {
    append(records);
    return start(program, { maxRejected: 1, checkpointEvery: 60_000, ...options }).outcome;
  };
  return {
    program,
    sources,
    append,
    run,
    /** Loads these too, in one checkpoint and with no flood rule, and throws unless the run is done. */
    load: async (records?: Records, options?: RunOptions) => done(await run(records, options)),
  };
}

/** Each dead letter's table and position, such as `t@3`. */
export async function refused(db: Database): Promise<string[]> {
  const rows = await db.query("SELECT origin FROM onceflow.dead_letters");
  return rows.map(({ origin }) => origin.replace(/^memory:(\w+)\[0\]/, "$1")).sort();
}
