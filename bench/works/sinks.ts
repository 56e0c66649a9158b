import { mkdtempSync, readdirSync, rmSync, statSync } from "node:fs";
import { join } from "node:path";
import { DuckDBInstance } from "@duckdb/node-api";
import { onceflowLoad, verifiedLoad } from "../load.ts";
import type { Measure } from "../measure.ts";
import { COLUMNS, produceOrders, totalsOf } from "../orders.ts";
import { mediansOf, rateOf } from "../turns.ts";
import type { Bench, Result } from "../work.ts";

const TOTALS = "concat_ws(' ', count(*), sum(id), sum(customer), sum(qty), (sum(price) * 100)::bigint, sum(paid::int))";
const FIELDS = "id: 'bigint', customer: 'int', qty: 'int', price: 'decimal(10,2)', paid: 'bool'";

/** How DuckDB reads each format's files, which `$1` names. */
const READERS = { parquet: "read_parquet($1)", jsonl: `read_ndjson($1, columns = {${FIELDS}})` };

async function ask(path: string, sql: string, values?: string[]): Promise<unknown> {
  const instance = await DuckDBInstance.create(path);
  const connection = await instance.connect();
  const rows = (await connection.runAndReadAll(sql, values)).getRows();
  connection.closeSync();
  instance.closeSync();
  return rows[0]?.[0];
}

function verify(found: unknown, totals: string): void {
  if (found !== totals) throw new Error(`Wrong output: the count and sums are ${found}, and should be ${totals}.`);
}

/** The table is the one that PostgreSQL gets. */
async function duckdbLoad(bench: Bench, topic: string, totals: string): Promise<Measure> {
  const path = join(bench.folder, "orders.duckdb");
  await ask(path, `CREATE TABLE orders (${COLUMNS.replace(" at ", ' "at" ')})`);
  const measured = await onceflowLoad({ ...bench, url: `duckdb:${path}` }, topic, "orders");
  verify(await ask(path, `SELECT ${TOTALS} FROM orders`), totals);
  bench.say(`a DuckDB file of ${(statSync(path).size / 1e6).toFixed(0)} MB`);
  rmSync(path);
  return measured;
}

async function fileLoad(bench: Bench, topic: string, totals: string, format: keyof typeof READERS): Promise<Measure> {
  const root = mkdtempSync(join(bench.folder, "lake-"));
  const measured = await onceflowLoad({ ...bench, url: `${format}:${root}` }, topic, "orders");
  verify(await ask(":memory:", `SELECT ${TOTALS} FROM ${READERS[format]}`, [`${root}/**/*.${format}`]), totals);
  const sizes = readdirSync(join(root, "orders")).map((name) => statSync(join(root, "orders", name)).size);
  bench.say(`${sizes.length} ${format} files, ${(sizes.reduce((sum, size) => sum + size) / 1e6).toFixed(0)} MB`);
  rmSync(root, { recursive: true });
  return measured;
}

/** The same load from Kafka, on default settings, into each kind of target. PostgreSQL is the yardstick. */
export default async function sinks(bench: Bench): Promise<Result[]> {
  const { records } = bench;
  const topic = await produceOrders(bench, records);
  const totals = totalsOf(records);
  const [postgres, ...others] = await mediansOf(bench, {
    PostgreSQL: () => verifiedLoad(bench, totals, (table) => onceflowLoad(bench, topic, table)),
    DuckDB: () => duckdbLoad(bench, topic, totals),
    Parquet: () => fileLoad(bench, topic, totals, "parquet"),
    "JSON Lines": () => fileLoad(bench, topic, totals, "jsonl"),
  });
  return others.map((ours) => rateOf(`load into ${ours.name}`, records, ours, postgres));
}
