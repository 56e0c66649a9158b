import { mkdtemp, readdir, readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import { gunzipSync } from "node:zlib";
import { messageOf, OnceflowError } from "../../../data/errors.ts";
import { tally } from "../../../data/tally.ts";
import { identifier, literal } from "../../../sinks/duckdb/sql.ts";
import { OWN_FOLDER } from "../../../sinks/files/desk.ts";
import { unlessMissing } from "../../../sinks/files/disk.ts";
import type { Ground, Outlet, Snapshot } from "./kinds.ts";

export interface ScratchFolder {
  readonly path: string;
}

type Query = (sql: string, values?: readonly unknown[]) => Promise<Record<string, unknown>[]>;

/** The files are read by another program than the one that wrote them. */
async function openDuckDb(): Promise<{ query: Query; close(): void }> {
  const { DuckDBInstance } = await import("@duckdb/node-api").catch((cause) => {
    const message = `The harness reads these files with DuckDB: install @duckdb/node-api. ${messageOf(cause)}`;
    throw new OnceflowError("usage", "CHAOS_CANNOT_SWAP", message, { cause });
  });
  const instance = await DuckDBInstance.create(":memory:", { threads: "1", autoinstall_known_extensions: "false" });
  const connection = await instance.connect();
  await connection.run("SET TimeZone = 'UTC'");
  return {
    query: async (sql, values) => (await connection.runAndReadAll(sql, values as never[])).getRowObjectsJS(),
    close() {
      connection.closeSync();
      instance.closeSync();
    },
  };
}

const namesBelow = async (path: string) => (await unlessMissing(readdir(path, { recursive: true }))) ?? [];

/** A new folder. Each file is read in full when it is first seen, so one that is not whole fails the run. */
export async function openFolder({ folder }: Ground): Promise<Outlet<ScratchFolder>> {
  const root = await mkdtemp(join(folder, "files-"));
  const seen = new Map<string, readonly string[]>();
  let opened: ReturnType<typeof openDuckDb> | undefined;
  const duckDb = () => {
    opened ??= openDuckDb();
    return opened;
  };

  async function linesOf(path: string): Promise<string[]> {
    if (!/\.jsonl(\.gz)?$/.test(path)) {
      const from = path.endsWith(".parquet")
        ? "to_json(t)::text AS line FROM read_parquet($1, hive_partitioning = false) t"
        : "json::text AS line FROM read_ndjson_objects($1, hive_partitioning = false)";
      return (await (await duckDb()).query(`SELECT ${from}`, [path])).map(({ line }) => line as string);
    }
    const bytes = await readFile(path);
    const lines = (path.endsWith(".gz") ? gunzipSync(bytes) : bytes).toString().split("\n");
    if (lines.pop() !== "" || lines.length === 0) throw new Error(`${path} is not whole.`);
    return lines;
  }

  async function rowsOf(files: readonly string[]): Promise<string[]> {
    for (const file of files) if (!seen.has(file)) seen.set(file, await linesOf(join(root, file)));
    return files.flatMap((file) => seen.get(file) as string[]);
  }

  /** The files of the tables, or undefined while those of a checkpoint are on their way there one by one. */
  async function listing(): Promise<string[] | undefined> {
    const own = join(root, OWN_FOLDER);
    const state = async () => {
      const names = await namesBelow(own);
      const records = names.filter((name) => name.endsWith("/held")).map((name) => readFile(join(own, name), "utf8"));
      const held = (await unlessMissing(Promise.all(records)))?.join();
      return names.some((name) => /\/stage-\w+$/.test(name) && held?.includes(name.slice(-16))) ? undefined : held;
    };
    const before = await state();
    const tables = (await readdir(root)).filter((name) => name !== OWN_FOLDER);
    const below = await Promise.all(
      tables.map(async (table) => (await namesBelow(join(root, table))).map((name) => join(table, name))),
    );
    const files = below.flat().filter((path) => !/=[^/]*$/.test(path));
    await rowsOf(files);
    return before !== undefined && before === (await state()) ? files.sort() : undefined;
  }

  function snapshotOf(files: readonly string[]): Snapshot {
    const own = (target: string) => files.filter((file) => file.startsWith(`${target}/`));
    return {
      async query<Row>(sql: string, values?: readonly unknown[]) {
        const { query } = await duckDb();
        for (const table of new Set(files.map((file) => file.split("/")[0]))) {
          const paths = own(table).map((file) => literal(join(root, file)));
          const reader = own(table)[0].endsWith(".parquet") ? "read_parquet" : "read_ndjson";
          const from = `${reader}([${paths}], union_by_name = true, hive_partitioning = false)`;
          await query(`CREATE OR REPLACE VIEW ${identifier(table)} AS FROM ${from}`);
        }
        return (await query(sql, values)) as Row[];
      },
      count: async (target) => own(target).reduce((sum, file) => sum + (seen.get(file) as string[]).length, 0),
      digest: async (target) => own(target).join(),
      standing: async () => undefined,
      rows: async (target) => tally(await rowsOf(own(target))),
    };
  }

  return {
    place: () => ({ path: root }),
    async read(use) {
      const files = await listing();
      return files && use(snapshotOf(files));
    },
    async close() {
      (await opened?.catch(() => undefined))?.close();
      await rm(root, { recursive: true, force: true });
    },
  };
}
