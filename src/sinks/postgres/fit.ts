import type { Connection } from "../../clients/postgres/connection.ts";
import { identifier } from "../../clients/postgres/sql.ts";
import { joinTypes } from "../../data/infer.ts";
import { Names } from "../../data/read/names.ts";
import type { Field, ScalarKind, Schema } from "../../data/types.ts";
import type { SinkInput } from "../sink.ts";
import { fieldOf, findTable, qualified, type Table, type TableColumn } from "./catalog.ts";
import { choosePlace } from "./names.ts";
import type { TableOptions } from "./postgres.ts";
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

/** Each field's column. No two fields get the same one. */
export function matchColumns(schema: Schema, columns: readonly TableColumn[]): (TableColumn | undefined)[] {
  const names = new Names(columns.map((column) => column.name));
  const taken = names.taken(schema);
  return schema.map((field) => {
    const index = names.find(field.name, taken);
    taken.add(index);
    return columns[index];
  });
}

function storedKind({ type }: Field): ScalarKind {
  return type.kind === "list" || type.kind === "record" ? "json" : type.kind;
}

const typeOf = (kind: ScalarKind) => `pg_catalog.${CREATED[kind]}`;
const columnOf = (field: Field) => `${identifier(field.name)} ${typeOf(storedKind(field))}`;
const untypedOf = (fields: Schema) => fields.filter(({ type }) => type.kind === "null").map(({ name }) => name);

/** A stored value as the value rules would have read it into the wider kind. */
function widened(column: string, from: ScalarKind, to: ScalarKind): string {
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

async function create(connection: Connection, name: string, fields: Schema): Promise<void> {
  const place = await choosePlace(connection, name);
  await ensureSchema(connection, place.schema);
  await connection.query(
    "DELETE FROM onceflow.created_tables WHERE NOT EXISTS (SELECT FROM pg_class WHERE oid = relation)",
  );
  await define(connection, `create the table ${name}`, `CREATE TABLE ${qualified(place)} (${fields.map(columnOf)})`);
  const entry = [qualified(place), place.table, untypedOf(fields)];
  await connection.query("INSERT INTO onceflow.created_tables VALUES ($1::regclass, $2, $3)", entry);
}

/** The change that lets a column of Onceflow's own making hold a field. A type that a user chose is left alone. */
async function widening(connection: Connection, table: Table, column: TableColumn, field: Field): Promise<string[]> {
  const name = identifier(column.name);
  let from = fieldOf(column).type.kind as ScalarKind;
  const { type, declared, modified } = column;
  if (type.name !== CREATED[from] || type.delimiter || type.modifier >= 0 || declared !== modified) return [];
  if (from === "null" && field.type.kind !== "null") {
    await define(connection, `retype ${table.label}`, `${LOCK_TIMEOUT}; LOCK TABLE ${table.sql}`);
    const written = await connection.query(`SELECT FROM ${table.sql} WHERE ${name} IS NOT NULL LIMIT 1`);
    if (written.length > 0) from = "string";
  }
  const to = joinTypes({ kind: from }, { kind: storedKind(field) }).kind as ScalarKind;
  return CREATED[to] === CREATED[from] ? [] : [`ALTER ${name} TYPE ${typeOf(to)} USING ${widened(name, from, to)}`];
}

/** Creates the input's table, or adds and widens its columns, as far as Onceflow may. */
export async function fitTable(
  connection: Connection,
  { name, schema, options }: SinkInput<TableOptions>,
): Promise<void> {
  // Spellings of one table's name share the lock, so that two processes cannot both find it missing.
  const bareName = name.toLowerCase().replace(/.*\.|["\s]/g, "");
  await connection.query(`SET LOCAL lock_timeout = 0; SELECT pg_advisory_xact_lock(${lockKey("table", bareName)})`);
  const table = await findTable(connection, name);
  const matched = matchColumns(schema, table?.columns ?? []);
  const missing = schema.filter((field, i) => !matched[i] && !nameFault(field.name));
  if (!table) return missing.length > 0 ? create(connection, name, missing) : undefined;

  // Nothing widens a column of a user's table, so one is added only when its type is known.
  const added = table.owned
    ? missing
    : missing.filter(({ type }) => options.newFields === "add" && type.kind !== "null");
  const changes = added.map((field) => `ADD ${columnOf(field)}`);
  const untyped = new Set([
    ...table.columns.filter((column) => column.untyped).map(({ name }) => name),
    ...untypedOf(added),
  ]);
  for (const [i, column] of matched.entries()) {
    if (!column || !table.owned) continue;
    changes.push(...(await widening(connection, table, column, schema[i])));
    if (schema[i].type.kind !== "null") untyped.delete(column.name);
  }
  if (changes.length > 0) {
    await define(
      connection,
      `add or widen columns of ${table.label}`,
      `${LOCK_TIMEOUT}; ALTER TABLE ${table.sql} ${changes}`,
    );
  }
  await connection.query("UPDATE onceflow.created_tables SET untyped = $2 WHERE relation = $1::oid AND untyped <> $2", [
    table.oid,
    [...untyped],
  ]);
}
