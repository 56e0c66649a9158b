import { join } from "node:path";
import { json } from "../../src/data/formats/json/json.ts";
import { widen } from "../../src/data/infer.ts";
import type { Schema } from "../../src/data/types.ts";
import { pipeline } from "../../src/plan/pipeline.ts";
import type { Pipeline } from "../../src/plan/plan.ts";
import type { RunOptions } from "../../src/runtime/options.ts";
import { withDatabase } from "../../src/sinks/duckdb/database.ts";
import { describeTables } from "../../src/sinks/duckdb/describe.ts";
import { type DuckDbTableOptions, duckdb } from "../../src/sinks/duckdb/duckdb.ts";
import { MemorySource } from "../../src/testing/memory-source.ts";
import { done, lines, start } from "../postgres/loader.ts";
import { scratchFolder } from "../support/scratch.ts";

export const NEVER = new AbortController().signal;

/** A scratch database file. */
export class DuckFile {
  readonly folder = scratchFolder();
  readonly path = join(this.folder, "test.duckdb");

  static async with(sql: string): Promise<DuckFile> {
    const file = new DuckFile();
    await file.query(sql);
    return file;
  }

  query(sql: string): Promise<Record<string, unknown>[]> {
    return withDatabase(this.path, NEVER, (database) => database.transaction((connection) => connection.query(sql)));
  }

  /** Each row as the texts of its values, joined by bars. */
  async rows(from = "FROM t"): Promise<string[]> {
    const rows = await this.query(`SELECT COLUMNS(*)::text FROM (${from})`);
    return rows.map((row) => Object.values(row).map(String).join("|"));
  }

  types(table = "t"): Promise<string[]> {
    return this.rows(`SELECT column_name || ' ' || column_type FROM (DESCRIBE ${table})`);
  }

  /** Each dead letter's position in its source, and its reason. */
  letters(): Promise<string[]> {
    return this.rows(`SELECT regexp_extract(origin, '\\d+$')::int AS n, reason FROM onceflow.dead_letters ORDER BY n`);
  }

  /** What `onceflow load` does, from records in memory. Each call of `load` is one checkpoint, with no flood rule. */
  loader(options: DuckDbTableOptions = {}, table = "t") {
    const records = new MemorySource({ format: json([]) });
    const program = pipeline<{ schema: Schema; owned: boolean }>(
      "load",
      (p, { schema, owned }) => {
        const newFields = owned ? "add" : (options.newFields ?? "refuse");
        const format = json(schema, { ...options, newFields, widen: owned });
        const source = new Proxy(records, {
          get: (target, key) => (key === "format" ? format : (target[key]?.bind?.(target) ?? target[key])),
        });
        p.from(source).to(duckdb(this.path).table(table, options));
      },
      {
        prepare: async (_, found, signal) => {
          const [described] = await describeTables(this.path, [table], signal);
          const schema = Object.values(found)
            .flat()
            .reduce(widen, described?.schema ?? []);
          return { schema, owned: described?.owned ?? true };
        },
      },
    ) as Pipeline;
    const run = (some: readonly (string | object)[], settings?: RunOptions) => {
      records.append(lines(some));
      return start(program, { maxRejected: 1, checkpointEvery: 60_000, state: this.folder, ...settings }).outcome;
    };
    return { program, run, load: async (...given: Parameters<typeof run>) => done(await run(...given)) };
  }
}
