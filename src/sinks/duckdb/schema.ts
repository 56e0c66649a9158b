import { hash } from "node:crypto";
import type { SinkContext } from "../sink.ts";
import type { Connection } from "./connection.ts";
import { CATALOG } from "./sql.ts";

/** They have no keys: one process at a time writes them, and DuckDB's indexes would have to fit in memory. */
const TABLES: Readonly<Record<string, string>> = {
  ledger: "pipeline text, shard integer, format integer, checkpoint text, entry text",
  followed: "pipeline text, shard integer, checkpoint text, refused text, format integer",
  segments: "pipeline text, shard integer, step text, key_group integer, epoch bigint, whole boolean, bytes blob",
  outbox: "pipeline text, shard integer, part integer, bytes blob",
  dead_letters: `pipeline text, step text, origin text, reason text, payload blob, "at" timestamptz DEFAULT now(),
    id bigint DEFAULT nextval('onceflow.letter_ids'), key blob, context text, original blob,
    queued boolean DEFAULT false, ticket text, new_payload blob, new_key blob, held text, shard integer,
    rewound boolean DEFAULT false, owed text`,
  history: `pipeline text, shard integer, command text, detail text, "at" timestamptz DEFAULT now()`,
  targets: "pipeline text, shard integer, name text, mark text",
  created_tables: "mark text, name text, columns text",
  shelved_records: "pipeline text, shard integer, first bigint, count integer, bytes blob",
};

export type Owner = Pick<SinkContext, "pipeline" | "shard">;

export const keyOf = ({ pipeline, shard }: Owner) => [pipeline, shard] as const;

const hashOf = (parts: unknown) => hash("sha256", JSON.stringify(parts)).slice(0, 16);

/** Names a pipeline's shard, and begins the names of the tables that it keeps in the shapes of its targets. */
export const sidePrefix = (owner: Owner) => `p${hashOf(keyOf(owner))}_`;

/** The name in the schema `onceflow` of such a table, for a purpose and for what `parts` describe. */
export const sideTable = (owner: Owner, purpose: string, parts: unknown) =>
  `${sidePrefix(owner)}${purpose}_${hashOf(parts)}`;

export async function ownTables(connection: Connection, prefix: string): Promise<string[]> {
  const sql = `SELECT table_name AS name FROM duckdb_tables()
    WHERE database_name = '${CATALOG}' AND schema_name = 'onceflow' AND starts_with(table_name, $1)`;
  return (await connection.query<{ name: string }>(sql, [prefix])).map(({ name }) => name);
}

export async function isInstalled(connection: Connection): Promise<boolean> {
  return (await ownTables(connection, "ledger")).length > 0;
}

export async function install(connection: Connection): Promise<void> {
  if (await isInstalled(connection)) return;
  const tables = Object.entries(TABLES).map(([name, columns]) => `CREATE TABLE onceflow.${name} (${columns})`);
  await connection.query(
    `CREATE SCHEMA IF NOT EXISTS onceflow; CREATE SEQUENCE onceflow.letter_ids; ${tables.join(";")}`,
  );
}
