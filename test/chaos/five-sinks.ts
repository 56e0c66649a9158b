import { deepStrictEqual, ok } from "node:assert";
import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { DuckDBInstance } from "@duckdb/node-api";
import type { PipelineOptions } from "onceflow/testing";
import { ordersWithRepeats, pipelineFile } from "./cases.ts";

const ROW = "concat_ws(' ', id, ticket, drawn)";

async function linesOf(program: string, ...args: string[]): Promise<string[]> {
  const { stdout } = await promisify(execFile)(program, args, { maxBuffer: 2 ** 30 });
  return stdout.split("\n").filter(Boolean);
}

async function inDuckDb(path: string, sql: string, values: string[] = []): Promise<string[]> {
  const instance = await DuckDBInstance.create(path);
  const connection = await instance.connect();
  const rows = (await connection.runAndReadAll(sql, values)).getRows().map(([row]) => String(row));
  connection.closeSync();
  instance.closeSync();
  return rows;
}

const fromJson = (lines: string[]) => lines.map((line) => Object.values(JSON.parse(line)).join(" "));

/** None of these readers is Onceflow's. */
const READERS = {
  postgres: ({ url }) => linesOf("psql", "-XAtc", `SELECT ${ROW} FROM tickets`, url),
  duckdb: (path) => inDuckDb(path, `SELECT ${ROW} FROM tickets`),
  files: ({ path }) => inDuckDb(":memory:", `SELECT ${ROW} FROM read_parquet($1)`, [`${path}/**/*.parquet`]),
  kafka: async ({ brokers, markers }) => {
    const committed = ["-X", "isolation.level=read_committed"];
    return fromJson(await linesOf("kcat", "-Ceq", "-b", brokers.join(), "-t", `${markers}-tickets`, ...committed));
  },
  http: async ({ url }) => fromJson((await (await fetch(new URL("/tickets", url))).text()).split("\n").filter(Boolean)),
};

export const FIVE_SINKS = {
  pipeline: pipelineFile("five-sinks"),
  input: ordersWithRepeats,
  partitions: 4,
  rate: 500,
  deterministic: false,
  atEnd: { "each entry has one ticket": "SELECT count(*) = max(id) AND count(DISTINCT id) = max(id) FROM tickets" },
  async afterwards(outputs) {
    deepStrictEqual(outputs.map(({ kind }) => kind).sort(), Object.keys(READERS).sort());
    const [lead, ...others] = await Promise.all(
      outputs.map(async ({ kind, place }) => (await READERS[kind](place)).sort()),
    );
    ok(lead.length > 0, "PostgreSQL has no rows");
    for (const [i, rows] of others.entries()) {
      const differs = rows.length !== lead.length || rows.some((row, at) => row !== lead[at]);
      ok(!differs, `the ${rows.length} rows of ${outputs[i + 1].kind} are not the ${lead.length} of PostgreSQL`);
    }
  },
} satisfies PipelineOptions;
