import type { TableSettings } from "../../src/index.ts";
import type { Form } from "./inputs.ts";
import type { OUTPUTS } from "./outputs.ts";
import type { Kind } from "./rows.ts";
import { STEPS } from "./steps.js";

export interface Case extends Pick<TableSettings, "format" | "mode" | "key"> {
  /** Default: calls. */
  readonly rows?: Kind;
  /** Default: a JSON Lines file. */
  readonly from?: Form;
  /** Default: PostgreSQL. */
  readonly to?: keyof typeof OUTPUTS;
  readonly partitionBy?: readonly string[];
  readonly workers?: number;
  /** Its part of the large size. Default: all. */
  readonly share?: number;
  /** The right result, as a query of `input`. Default: all of it. */
  readonly gives?: string;
  /** Present in a pipeline, and not in a load. */
  readonly steps?: unknown;
}

const latest = (key: string) => `FROM input WHERE seq IN (SELECT max(seq) FROM input GROUP BY ${key})`;
const zoneless = "SELECT * REPLACE (logged::timestamp AS logged) FROM input";

export const CASES: Readonly<Record<string, Case>> = {
  json: {},
  gzip: { from: "jsonl.gz", share: 1 / 2 },
  csv: { from: "csv" },
  parquet: { from: "parquet" },
  kafka: { from: "kafka" },
  avro: { from: "avro", format: "avro", share: 1 / 2 },
  protobuf: { from: "protobuf", format: "protobuf", share: 1 / 2 },
  "connect-json": { from: "connect-json", format: "connect-json", share: 1 / 4, gives: zoneless },
  debezium: { from: "debezium", format: "debezium", key: ["seq"], share: 1 / 4, gives: zoneless },
  postgres: { from: "postgres", share: 1 / 2 },
  upsert: { mode: "upsert", key: ["vessel", "due"], share: 1 / 4, gives: latest("vessel, due") },
  replace: { mode: "replace", share: 1 / 2 },
  "to-duckdb": { to: "duckdb" },
  "upsert-duckdb": { to: "duckdb", mode: "upsert", key: ["vessel", "due"], share: 1 / 4, gives: latest("vessel, due") },
  "to-parquet": { to: "parquet" },
  "to-folders": { to: "parquet", partitionBy: ["due"], share: 1 / 2 },
  "to-jsonl": { to: "jsonl" },
  "to-kafka": { to: "kafka", key: ["vessel"], share: 1 / 2 },
  "to-http": { to: "http", share: 1 / 4 },
  "200-columns": { rows: "wide", share: 1 / 20 },
  "1-mb-records": { rows: "huge", share: 1 / 5000 },
  "500-partitions": { from: "partitions", share: 1 / 2 },
  "small-files": { from: "files", share: 1 / 10 },
  "skewed-upsert": { mode: "upsert", key: ["port"], gives: latest("port") },
  ...(STEPS as Record<string, Case>),
};
