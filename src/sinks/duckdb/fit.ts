import { randomUUID } from "node:crypto";
import { OnceflowError } from "../../data/errors.ts";
import { joinTypes } from "../../data/infer.ts";
import type { Field, ScalarKind } from "../../data/types.ts";
import type { SinkInput } from "../sink.ts";
import { fieldsOf, firstColumns, gainsColumn, matchColumns, storedKind } from "../sql/columns.ts";
import type { TableOptions } from "../sql/options.ts";
import { findEntry, findTable, type Made, markText, placeOf, type Table, type TableColumn } from "./catalog.ts";
import type { Connection } from "./connection.ts";
import { folded, identifier, literal, qualified } from "./sql.ts";
import { NOTE } from "./swap/rows.ts";
import { CREATED, type Extent, extentOf, GROWING, joinExtents, typeFor } from "./types.ts";
import { retyping, storedExtent } from "./widen.ts";

type Input = SinkInput<TableOptions>;

/** Why no column beside these can have this name. */
export function nameFault(name: string, others: readonly { readonly name: string }[]): string | undefined {
  if (name === "" || name.includes("\0")) return "its name is empty or holds a NUL character";
  if (folded(identifier(name)) === NOTE) return "Onceflow keeps that name for itself";
  const twin = others.find((other) => folded(other.name) === folded(name));
  if (twin && twin.name !== name) return `DuckDB would take it for ${JSON.stringify(twin.name)}`;
}

function madeColumn(name: string, kind: ScalarKind, declared = CREATED[kind], old?: TableColumn): TableColumn {
  const type = { name: kind === "decimal" ? GROWING : kind === "timestamp" ? "TIMESTAMP_TZ" : declared };
  const blank = { generated: false, required: false, fallback: null, comment: null };
  return { ...blank, ...old, name, sql: identifier(name), declared, type, made: kind };
}

/** Statements, and the columns that a table has after them. */
export interface Fit {
  readonly statements: readonly string[];
  readonly columns: readonly TableColumn[];
}

/** What creates an input's table. Undefined while the input lacks the fields to make it from. */
export function creation(input: Input): Fit | undefined {
  const first = firstColumns(input, (name) => nameFault(name, input.schema));
  if (!first) return undefined;
  const place = placeOf(input.name);
  const columns = first.fields.map((field) => madeColumn(field.name, storedKind(field)));
  const parts = columns.map(({ sql, declared }) => `${sql} ${declared}`);
  if (first.key.length > 0) parts.push(`PRIMARY KEY (${first.key.map(({ name }) => identifier(name))})`);
  const schema = place.schema === "main" ? [] : [`CREATE SCHEMA IF NOT EXISTS ${identifier(place.schema)}`];
  return { statements: [...schema, `CREATE TABLE ${qualified(place)} (${parts.join(", ")})`], columns };
}

/** A column of Onceflow's making, as it must be to hold a field. */
async function widened(connection: Connection, table: Table, column: TableColumn, field: Field): Promise<TableColumn> {
  let from = column.made;
  if (from === undefined) return column;
  if (from === "null" && field.type.kind !== "null") {
    const filled = await connection.query(`SELECT 1 FROM ${table.sql} WHERE ${column.sql} IS NOT NULL LIMIT 1`);
    if (filled.length > 0) from = "string";
  }
  const to = joinTypes({ kind: from }, { kind: storedKind(field) }).kind as ScalarKind;
  if (to === column.made) return column;
  const declared = to === "decimal" ? typeFor(await storedExtent(connection, table, column)) : CREATED[to];
  return madeColumn(column.name, to, declared, column);
}

/** Finds the columns to add and to widen for an input, as far as Onceflow may. Changes nothing. */
export async function foresee(connection: Connection, table: Table, input: Input): Promise<Fit> {
  const fields = fieldsOf(input, table.owned);
  const columns = [...table.columns];
  for (const [i, column] of matchColumns(fields, table.columns).entries()) {
    const field = fields[i];
    if (column) columns[columns.indexOf(column)] = await widened(connection, table, column, field);
    else if (!nameFault(field.name, columns) && gainsColumn({ ...table, columns }, field, input.options))
      columns.push(madeColumn(field.name, storedKind(field), addedType(table, field)));
  }
  const additions = columns
    .slice(table.columns.length)
    .map(({ sql, declared }) => `ALTER TABLE ${table.sql} ADD ${sql} ${declared}`);
  return { statements: [...retyping(table, columns), ...additions], columns };
}

/** In a user's table a decimal column cannot grow later. */
function addedType({ owned }: Table, field: Field): string {
  return storedKind(field) === "decimal" && !owned ? typeFor([20, 18]) : CREATED[storedKind(field)];
}

export function outgrown({ declared }: TableColumn, needed: Extent): boolean {
  return extentOf(declared)?.some((digits, i) => digits < needed[i]) ?? false;
}

/** Widens the growing columns that are too narrow for the numbers about to go in. */
export async function grow(connection: Connection, table: Table, needs: ReadonlyMap<string, Extent>): Promise<void> {
  const columns: TableColumn[] = [];
  for (const column of table.columns) {
    const needed = needs.get(column.name);
    const all =
      needed && outgrown(column, needed) && joinExtents(needed, await storedExtent(connection, table, column));
    columns.push(all ? { ...column, declared: typeFor(all) } : column);
  }
  await carryOut(connection, table, { statements: retyping(table, columns), columns });
}

async function carryOut(connection: Connection, table: Pick<Table, "mark" | "label" | "owned">, fit: Fit) {
  for (const statement of fit.statements)
    await connection.query(statement).catch((cause) => {
      if (cause.kind === "passing") throw cause;
      const message = `Cannot create, add or widen columns of ${table.label}. ${cause.message}`;
      throw new OnceflowError("fatal", "DUCKDB_CANNOT_DEFINE", message, { cause });
    });
  if (!table.owned) return;
  const made: Made = fit.columns.flatMap(({ name, made, declared }) => (made ? [[name, made, declared] as const] : []));
  await connection.query("DELETE FROM onceflow.created_tables WHERE name = $1", [table.label]);
  await connection.insert("created_tables", [[table.mark, table.label, JSON.stringify(made)]]);
}

async function markTable(connection: Connection, { sql, comment }: Pick<Table, "sql" | "comment">): Promise<string> {
  const mark = randomUUID();
  await connection.query(`COMMENT ON TABLE ${sql} IS ${literal(`${comment ? `${comment} ` : ""}${markText(mark)}`)}`);
  return mark;
}

/** Creates the input's table, or adds and widens its columns, and gives it its mark. */
export async function fitTable(connection: Connection, input: Input): Promise<void> {
  const table = await findTable(connection, input.name);
  if (table) {
    const fit = await foresee(connection, table, input);
    if (fit.columns.some((column, i) => column !== table.columns[i])) await carryOut(connection, table, fit);
    if (!table.mark) await markTable(connection, table);
    return;
  }
  const fit = creation(input);
  if (!fit) return;
  await carryOut(connection, { label: input.name, mark: undefined, owned: false }, fit);
  const created = (await findEntry(connection, input.name)) as Table;
  const mark = await markTable(connection, created);
  await carryOut(connection, { ...created, mark, owned: true }, { ...fit, statements: [] });
}
