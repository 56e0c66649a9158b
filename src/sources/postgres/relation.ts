import type { Connection } from "../../clients/postgres/connection.ts";
import { Database } from "../../clients/postgres/database.ts";
import { isRefusal, serverError } from "../../clients/postgres/errors.ts";
import { identifier } from "../../clients/postgres/sql.ts";
import { OnceflowError } from "../../data/errors.ts";
import { Names } from "../../data/read/names.ts";
import type { Field, Schema } from "../../data/types.ts";
import { qualified } from "../../sinks/postgres/catalog.ts";
import { findPlace } from "../../sinks/postgres/names.ts";
import { kindOf } from "../../sinks/postgres/types.ts";
import type { PostgresInput } from "./postgres.ts";

export interface SourceColumn {
  readonly name: string;
  /** The name of a built-in type, or of an array's element, with domains unwrapped. Empty for any other. */
  readonly type: string;
  readonly array: boolean;
  readonly collatable: boolean;
}

/** A table or query as one transaction sees it. */
export interface Relation {
  /** What follows FROM. It has the alias `q`. */
  readonly from: string;
  /** Qualified and quoted, unless it is a query. */
  readonly table: string | undefined;
  readonly label: string;
  readonly columns: readonly SourceColumn[];
}

/** A scan that starts where another is, or that workers share, would give its rows in another order each time. */
export const READING = {
  snapshot: true,
  setup: `SET TRANSACTION READ ONLY; SET LOCAL synchronize_seqscans = off; SET LOCAL max_parallel_workers_per_gather = 0`,
};

const TYPES = `SELECT CASE coalesce(e.typnamespace, t.typnamespace) WHEN 'pg_catalog'::regnamespace
    THEN coalesce(e.typname, t.typname) ELSE '' END AS type, e.oid IS NOT NULL AS array, t.typcollation <> 0 AS collatable
  FROM unnest($1::oid[]) WITH ORDINALITY c (oid, rank) JOIN pg_type t USING (oid)
    LEFT JOIN pg_type e ON e.oid = t.typelem AND e.typarray = t.oid ORDER BY rank`;

export const badSource = (message: string) => new OnceflowError("usage", "POSTGRES_BAD_SOURCE", message);

export async function relationOf(
  connection: Connection,
  { table: name, query = "" }: PostgresInput,
): Promise<Relation> {
  const place = name === undefined ? undefined : await findPlace(connection, name);
  if (name !== undefined && !place)
    throw badSource(
      `The source's database has no table or view ${name}. Check its spelling, or write it as SCHEMA.TABLE.`,
    );
  const table = place && qualified(place);
  const label = place ? `${place.schema}.${place.table}` : "the source's query";
  // On lines of its own, since it may end in a comment.
  const from = `${table ?? `(\n${query.trimEnd().replace(/;+(\s*--[^\n']*)?$/, "")}\n)`} q`;
  const fields = await connection.describe(`SELECT * FROM ${from} LIMIT 0`).catch((error) => {
    if (!isRefusal(error)) throw error;
    const advice = table ? "" : " It must be one SELECT, with no parameters.";
    throw badSource(`Cannot read ${label}: ${serverError(error)?.message}.${advice}`);
  });
  const twice = fields.find((field, i) => fields.findIndex((other) => other.name === field.name) < i);
  if (twice) throw badSource(`Two columns of ${label} are named "${twice.name}". Rename one with AS.`);
  const types = await connection.query<Omit<SourceColumn, "name">>(TYPES, [fields.map((field) => field.dataTypeID)]);
  return { from, table, label, columns: fields.map((field, i) => ({ name: field.name, ...types[i] })) };
}

/** The tables that this transaction has locked, and that were rewritten or swapped in after its snapshot was taken. */
const OVERTAKEN = `SELECT FROM pg_locks l LEFT JOIN pg_class c ON c.oid = l.relation
  WHERE l.pid = pg_backend_pid() AND l.locktype = 'relation' AND (c.oid IS NULL OR c.relkind IN ('r', 'm', 'p') AND (
    c.relfilenode NOT IN (0, coalesce(pg_relation_filenode(c.oid), 0))
    OR quote_ident(c.relname) <> (pg_identify_object(c.tableoid, c.oid, 0)).name))`;

/** The snapshot is older than the locks, and would see a table that was truncated and refilled in between as empty. */
export async function relationToRead(connection: Connection, input: PostgresInput): Promise<Relation> {
  const relation = await relationOf(connection, input);
  if ((await connection.query(OVERTAKEN)).length === 0) return relation;
  throw new OnceflowError("passing", "SOURCE_REWRITTEN", `A table behind ${relation.label} has just been rewritten.`);
}

export function columnNamed({ columns, label }: Relation, name: string): SourceColumn {
  const names = columns.map((column) => column.name);
  const column = columns[new Names(names).find(name)];
  if (column) return column;
  throw badSource(`There is no column "${name}" in ${label}, which has ${names.join(", ")}.`);
}

export const referenceTo = ({ name }: SourceColumn) => `q.${identifier(name)}`;

export function fieldOf({ name, type, array }: SourceColumn): Field {
  const kind =
    type === "money" && !array ? "decimal" : kindOf({ name: type, modifier: -1, delimiter: array ? "," : "" });
  return { name, type: { kind }, nullable: true, optional: true };
}

/** The fields that hold the input's columns exactly. */
export async function describeInput(input: PostgresInput, signal: AbortSignal): Promise<Schema> {
  const database = new Database(input.url, { signal });
  try {
    return (await database.transaction((connection) => relationOf(connection, input), READING)).columns.map(fieldOf);
  } finally {
    database.close();
  }
}
