import { type DuckDBType, DuckDBTypeId } from "@duckdb/node-api";
import { OnceflowError } from "../../data/errors.ts";
import type { ScalarKind } from "../../data/types.ts";
import type { NamedColumn, NamedTable } from "../sql/columns.ts";
import { badName, nameParts, type Place, unquoted } from "../sql/names.ts";
import type { Connection } from "./connection.ts";
import { type Rules, readRules } from "./rules.ts";
import { isInstalled } from "./schema.ts";
import { CATALOG, folded, identifier, qualified } from "./sql.ts";
import { type ColumnType, GROWING, passageOf } from "./types.ts";

export interface TableColumn extends NamedColumn {
  /** Its name, quoted. */
  readonly sql: string;
  /** Its type, as DuckDB prints it. */
  readonly declared: string;
  readonly type: ColumnType;
  readonly required: boolean;
  /** The expression of its default, or the one that generates it. */
  readonly fallback: string | null;
  readonly comment: string | null;
  /** The kind that Onceflow made it for, unless a user has since given it another type. */
  readonly made: ScalarKind | undefined;
}

export interface Table extends NamedTable<TableColumn>, Rules {
  readonly place: Place;
  /** Qualified and quoted. */
  readonly sql: string;
  /** The statement that creates it. */
  readonly definition: string;
  readonly comment: string | null;
  /** DuckDB's ids do not outlast a restart, so a word in its comment tells a table from a later one of its name. */
  readonly mark: string | undefined;
}

/** Of each column of a table of Onceflow's making: its name, kind and type. */
export type Made = readonly (readonly [name: string, kind: ScalarKind, declared: string])[];

export const markText = (mark: string) => `[onceflow ${mark}]`;
const MARK = /\[onceflow ([0-9a-f-]{36})\]/;

const IN_FILE = `database_name = '${CATALOG}'`;

export function placeOf(name: string): Place {
  const [schema = "main", table] = nameParts(name);
  if (folded(unquoted(schema)) === "onceflow") throw badName(name, "Onceflow keeps its own records in that schema");
  return { schema: unquoted(schema), table: unquoted(table) };
}

function typeOf(type: DuckDBType): ColumnType {
  const name = type.alias === "JSON" ? "JSON" : DuckDBTypeId[type.typeId];
  const member = (name: string, type: DuckDBType) => ({ name, type: typeOf(type) });
  switch (type.typeId) {
    case DuckDBTypeId.DECIMAL:
      return { name, size: type.width, scale: type.scale };
    case DuckDBTypeId.LIST:
      return { name, members: [member("", type.valueType)] };
    case DuckDBTypeId.ARRAY:
      return { name, size: type.length, members: [member("", type.valueType)] };
    case DuckDBTypeId.MAP:
      return { name, members: [member("key", type.keyType), member("value", type.valueType)] };
    case DuckDBTypeId.STRUCT:
      return { name, members: type.entryNames.map((entry, i) => member(entry, type.entryTypes[i])) };
    default:
      return { name };
  }
}

export function attributesOf(connection: Connection, { schema, table }: Place) {
  return connection.query<Omit<TableColumn, "sql" | "type" | "made">>(
    `SELECT column_name AS name, data_type AS declared, NOT is_nullable AS required, column_default AS fallback, comment,
      is_generated AS "generated" FROM duckdb_columns() WHERE ${IN_FILE} AND schema_name = $1 AND table_name = $2
    ORDER BY column_index`,
    [schema, table],
  );
}

async function madeOf(connection: Connection, mark: string | undefined, label: string): Promise<Made | undefined> {
  if (!mark || !(await isInstalled(connection))) return undefined;
  const sql = "SELECT columns FROM onceflow.created_tables WHERE mark = $1 AND name = $2";
  const [row] = await connection.query<{ columns: string }>(sql, [mark, label]);
  return row && JSON.parse(row.columns);
}

/** Finds what a user's name stands for, and throws if it cannot be a target. */
export async function findEntry(connection: Connection, name: string) {
  const wanted = placeOf(name);
  const entries = await connection.query<Place & { definition: string | null; comment: string | null }>(
    `SELECT * FROM (SELECT schema_name AS "schema", table_name AS "table", sql AS definition, comment FROM duckdb_tables() WHERE ${IN_FILE}
    UNION ALL SELECT schema_name, view_name, NULL, NULL FROM duckdb_views() WHERE ${IN_FILE}) WHERE lower("table") = lower($1)`,
    [wanted.table],
  );
  const found = entries.find((entry) => folded(qualified(entry)) === folded(qualified(wanted)));
  if (!found) return undefined;
  const { schema, table, definition, comment } = found;
  const label = `${schema}.${table}`;
  if (definition === null)
    throw new OnceflowError("usage", "DUCKDB_UNFIT_TARGET", `${label} is a view. Onceflow writes only to tables.`);
  const mark = MARK.exec(comment ?? "")?.[1];
  return { place: { schema, table }, sql: qualified(found), label, definition, comment, mark };
}

export async function findTable(connection: Connection, name: string): Promise<Table | undefined> {
  const entry = await findEntry(connection, name);
  if (!entry) return undefined;
  const created = await madeOf(connection, entry.mark, entry.label);
  const types = await connection.typesOf(entry.sql);
  const columns = (await attributesOf(connection, entry.place)).map((attribute, i): TableColumn => {
    const made = created?.find(([name, , declared]) => name === attribute.name && declared === attribute.declared)?.[1];
    const type = made === "decimal" ? { name: GROWING } : typeOf(types[i]);
    return { ...attribute, sql: identifier(attribute.name), type, made };
  });
  return { ...entry, ...(await readRules(connection, entry.place, columns)), owned: !!created, columns };
}

/** Changes whenever the definition of a user's table does. */
export async function definitions(connection: Connection): Promise<string> {
  const all = ["tables", "indexes", "triggers"].map(
    (what) =>
      `SELECT concat(sql, comment) AS text FROM duckdb_${what}() WHERE ${IN_FILE} AND schema_name <> 'onceflow'`,
  );
  const sql = `SELECT md5(coalesce(string_agg(text ORDER BY text), '')) AS hash FROM (${all.join(" UNION ALL ")})`;
  return (await connection.query<{ hash: string }>(sql))[0].hash;
}

export const kindOf = ({ made, type }: TableColumn): ScalarKind => made ?? passageOf(type).kind;

export function altered(name: string): OnceflowError {
  return new OnceflowError(
    "passing",
    "DUCKDB_TABLE_ALTERED",
    `The table ${name} was altered or dropped during the run.`,
  );
}
