import type { Connection } from "../../clients/postgres/connection.ts";
import { identifier } from "../../clients/postgres/sql.ts";
import { joinTypes } from "../../data/infer.ts";
import type { Field, ScalarKind, Schema } from "../../data/types.ts";
import type { SinkInput } from "../sink.ts";
import { fieldsOf, firstColumns, gainsColumn, matchColumns, storedKind } from "../sql/columns.ts";
import type { TableOptions } from "../sql/options.ts";
import { fieldOf, findTable, qualified, type Table, type TableColumn } from "./catalog.ts";
import { choosePlace } from "./names.ts";
import { define, ensureSchema, lockKey } from "./schema.ts";
import { CREATED, MAX_NAME_BYTES } from "./types.ts";

const SYSTEM_COLUMNS = ["tableoid", "xmin", "cmin", "xmax", "cmax", "ctid"];
/** While an ALTER TABLE waits for its lock, every reader waits behind it. */
const LOCK_TIMEOUT = "SET LOCAL lock_timeout = '2s'";

/** Why no column can have this name. */
export function nameFault(name: string): string | undefined {
  if (name === "" || name.includes("\0")) return "its name is empty or holds a NUL character";
  if (Buffer.byteLength(name) > MAX_NAME_BYTES) return `its name is longer than ${MAX_NAME_BYTES} bytes`;
  if (SYSTEM_COLUMNS.includes(name)) return "PostgreSQL keeps that name for a system column";
}

const typeOf = (kind: ScalarKind) => `pg_catalog.${CREATED[kind]}`;
const columnOf = (field: Field) => `${identifier(field.name)} ${typeOf(storedKind(field))}`;
const untypedOf = (fields: Schema) => fields.filter(({ type }) => type.kind === "null").map(({ name }) => name);

/** A stored value as the value rules would have read it into the wider kind. */
export function widened(column: string, from: ScalarKind, to: ScalarKind): string {
  const iso = `to_json(${column}) #>> '{}'`;
  const spellings: Partial<Record<ScalarKind, string>> = {
    date: iso,
    localTimestamp: iso,
    timestamp: `replace(${iso}, '+00:00', 'Z')`,
    bytes: `replace(encode(${column}, 'base64'), chr(10), '')`,
    // The digits that were sent, and not those of the nearest float32.
    float32: to === "float64" ? `${column}::text` : column,
  };
  const value = spellings[from] ?? column;
  return to === "json" ? `to_jsonb(${value})` : `(${value})::${typeOf(to)}`;
}

async function create(connection: Connection, input: SinkInput<TableOptions>): Promise<void> {
  const { name } = input;
  const { fields, key } = firstColumns(input, nameFault) ?? {};
  if (!fields || !key) return;
  const place = await choosePlace(connection, name);
  await ensureSchema(connection, place.schema);
  await connection.query(
    "DELETE FROM onceflow.created_tables WHERE NOT EXISTS (SELECT FROM pg_class WHERE oid = relation)",
  );
  const parts = fields.map(columnOf);
  if (key.length > 0) parts.push(`PRIMARY KEY (${key.map((field) => identifier(field.name))})`);
  await define(connection, `create the table ${name}`, `CREATE TABLE ${qualified(place)} (${parts})`);
  const entry = [qualified(place), place.table, untypedOf(fields)];
  await connection.query("INSERT INTO onceflow.created_tables VALUES ($1::regclass, $2, $3)", entry);
}

/** Finds the input's table, and creates it if it is missing and the input has the fields to make it from. */
export async function ensureTable(connection: Connection, input: SinkInput<TableOptions>): Promise<Table | undefined> {
  // Spellings of one table's name share the lock, so that two processes cannot both find it missing.
  const bareName = input.name.toLowerCase().replace(/.*\.|["\s]/g, "");
  await connection.query(`SET LOCAL lock_timeout = 0; SELECT pg_advisory_xact_lock(${lockKey("table", bareName)})`);
  const table = await findTable(connection, input.name);
  if (table) return table;
  await create(connection, input);
  return findTable(connection, input.name);
}

function madeColumn(name: string, kind: ScalarKind, old?: TableColumn): TableColumn {
  const base = typeOf(kind);
  const plain = {
    number: 0,
    identity: "",
    generated: false,
    required: false,
    fallback: null,
    volatile: false,
  } as const;
  const typing = { type: { name: CREATED[kind], modifier: -1 }, declared: base, base, modified: base };
  return { ...plain, ...old, ...typing, name, untyped: kind === "null" };
}

/** The kinds between which a column of Onceflow's own making widens to hold a field. A type that a user chose is left alone. */
async function widening(connection: Connection, table: Table, column: TableColumn, field: Field) {
  let from = fieldOf(column).type.kind as ScalarKind;
  const { type, declared, modified } = column;
  if (type.name !== CREATED[from] || type.delimiter || type.modifier >= 0 || declared !== modified) return undefined;
  // A column that is only foreseen has its type spelled with its schema, and holds nothing.
  if (from === "null" && field.type.kind !== "null" && declared === "text") {
    const probe = `SELECT FROM ${table.sql} WHERE ${identifier(column.name)} IS NOT NULL LIMIT 1`;
    if ((await connection.query(probe)).length > 0) from = "string";
  }
  return { from, to: joinTypes({ kind: from }, { kind: storedKind(field) }).kind as ScalarKind };
}

export interface Fit {
  /** Clauses of an ALTER TABLE. */
  readonly changes: readonly string[];
  /** The table as it will be after them. It is the same object if it fits already. */
  readonly table: Table;
}

/** Finds the columns to add and to widen for an input, as far as Onceflow may. Changes nothing. */
export async function foresee(connection: Connection, table: Table, input: SinkInput<TableOptions>): Promise<Fit> {
  const fields = fieldsOf(input, table.owned);
  const columns = [...table.columns];
  const changes: string[] = [];
  for (const [i, column] of matchColumns(fields, table.columns).entries()) {
    const field = fields[i];
    const name = identifier(column?.name ?? field.name);
    if (!column) {
      if (nameFault(field.name) || !gainsColumn({ ...table, columns }, field, input.options)) continue;
      changes.push(`ADD ${columnOf(field)}`);
      columns.push(madeColumn(field.name, storedKind(field)));
      continue;
    }
    const step = table.owned ? await widening(connection, table, column, field) : undefined;
    if (!step || step.to === fieldOf(column).type.kind) continue;
    columns[columns.indexOf(column)] = madeColumn(column.name, step.to, column);
    if (CREATED[step.to] === CREATED[step.from]) continue;
    changes.push(`ALTER ${name} TYPE ${typeOf(step.to)} USING ${widened(name, step.from, step.to)}`);
  }
  const same = columns.every((column, i) => column === table.columns[i]);
  return { changes, table: same ? table : { ...table, columns } };
}

/** Creates the input's table, or adds and widens its columns. */
export async function fitTable(connection: Connection, input: SinkInput<TableOptions>): Promise<void> {
  const table = await ensureTable(connection, input);
  if (!table) return;
  let fit = await foresee(connection, table, input);
  if (fit.table === table) return;
  const what = `add or widen columns of ${table.label}`;
  if (fit.changes.length > 0 && table.columns.some(({ untyped }) => untyped)) {
    // A column that has held only nulls is retyped with no conversion, so nobody may fill it meanwhile.
    await define(connection, what, `${LOCK_TIMEOUT}; LOCK TABLE ${table.sql}`);
    fit = await foresee(connection, table, input);
  }
  if (fit.changes.length > 0)
    await define(connection, what, `${LOCK_TIMEOUT}; ALTER TABLE ${table.sql} ${fit.changes}`);
  await connection.query("UPDATE onceflow.created_tables SET untyped = $2 WHERE relation = $1::oid AND untyped <> $2", [
    table.oid,
    fit.table.columns.filter(({ untyped }) => untyped).map(({ name }) => name),
  ]);
}
