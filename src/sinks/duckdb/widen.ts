import { invariant } from "../../data/errors.ts";
import type { ScalarKind } from "../../data/types.ts";
import { attributesOf, type Table, type TableColumn } from "./catalog.ts";
import type { Connection } from "./connection.ts";
import { identifier, literal } from "./sql.ts";
import { CREATED, type Extent, extentOf } from "./types.ts";

/** A number's text, without the zeros that a decimal column pads it with. */
const digitsIn = (column: string) => String.raw`regexp_replace(${column}::text, '\.0*$|(\.\d*[1-9])0+$', '\1')`;

/** A stored value as the value rules would have read it into the wider type. `kind` is what the column was made for. */
function converted(column: string, from: string, to: string, kind?: ScalarKind): string {
  const iso = `replace(${column}::text, ' ', 'T')`;
  const spellings: Readonly<Record<string, string>> = {
    [CREATED.localTimestamp]: iso,
    [CREATED.timestamp]: `replace(${iso}, '+00', 'Z')`,
    [CREATED.bytes]: `to_base64(${column})`,
    // The digits that were sent, and not those of the nearest float32.
    [CREATED.float32]: `${column}::text::double`,
  };
  const exact = !!extentOf(from) || kind === "decimal";
  const value = extentOf(from) && !extentOf(to) ? digitsIn(column) : (spellings[from] ?? column);
  return to === CREATED.json && !exact ? `to_json(${value})` : `CAST(${value} AS ${to})`;
}

/** The comment of a column in the schema `onceflow` that holds values of a target's column. */
export const mirrorOf = ({ mark }: Table, { name }: TableColumn) => `${mark} ${name}`;

/** Of the numbers in a column, and of those that are kept for it elsewhere. */
export async function storedExtent(connection: Connection, table: Table, column: TableColumn): Promise<Extent> {
  const mirrors = await connection.query<{ side: string; name: string }>(
    "SELECT table_name AS side, column_name AS name FROM duckdb_columns() WHERE schema_name = 'onceflow' AND comment = $1",
    [mirrorOf(table, column)],
  );
  const numbers = [
    `SELECT ${digitsIn(column.sql)} AS n FROM ${table.sql}`,
    ...mirrors.map(({ side, name }) => `SELECT ${digitsIn(identifier(name))} FROM onceflow.${identifier(side)}`),
  ];
  const [{ whole, scale }] = await connection.query<Record<"whole" | "scale", number>>(
    `SELECT coalesce(max(length(ltrim(split_part(n, '.', 1), '-0'))), 0)::int AS whole,
      coalesce(max(length(split_part(n, '.', 2))), 0)::int AS scale FROM (${numbers.join(" UNION ALL ")})`,
  );
  return [whole, scale];
}

/** DuckDB alters no type in a table with an index of its own, nor that of a key. Such a table is made anew. */
function remaking(table: Table, changed: ReadonlyMap<TableColumn, { declared: string; value: string }>): string[] {
  let { definition } = table;
  for (const [{ name, sql, declared }, to] of changed) {
    const heads = ["(", ", "].flatMap((before) => [sql, name].map((spelled) => `${before}${spelled} `));
    const head = heads.find((one) => definition.includes(one + declared));
    invariant(head, `the definition of ${table.label} lacks its column ${name}`);
    definition = definition.replace(head + declared, () => head + to.declared);
  }
  const stored = table.columns.filter(({ generated }) => !generated);
  const commented = table.columns.filter(({ comment }) => comment !== null);
  const copy = "temp.main.onceflow_copy";
  return [
    `CREATE TEMP TABLE onceflow_copy AS SELECT ${stored.map((column) => changed.get(column)?.value ?? column.sql)} FROM ${table.sql}`,
    `DROP TABLE ${table.sql}`,
    definition,
    `INSERT INTO ${table.sql} (${stored.map(({ sql }) => sql)}) FROM ${copy}`,
    `DROP TABLE ${copy}`,
    ...table.attached,
    `COMMENT ON TABLE ${table.sql} IS ${literal(table.comment ?? "")}`,
    ...commented.map(({ sql, comment }) => `COMMENT ON COLUMN ${table.sql}.${sql} IS ${literal(comment as string)}`),
  ];
}

/** The statements that give a table's columns the types of `columns`, which are in the same order. */
export function retyping(table: Table, columns: readonly TableColumn[]): string[] {
  const changed = new Map(
    table.columns.flatMap((old, i) => {
      const { declared } = columns[i];
      if (declared === old.declared) return [];
      return [[old, { declared, value: converted(old.sql, old.declared, declared, old.made) }] as const];
    }),
  );
  const keyed = [...changed.keys()].some(({ name }) => table.uniques.some((one) => one.columns?.includes(name)));
  if (keyed || (changed.size > 0 && table.attached.length > 0)) return remaking(table, changed);
  return [...changed].map(
    ([{ sql }, to]) => `ALTER TABLE ${table.sql} ALTER ${sql} TYPE ${to.declared} USING ${to.value}`,
  );
}

export interface SideColumn {
  readonly name: string;
  readonly declared: string;
  readonly fallback?: string;
  /** As `mirrorOf` gives it. */
  readonly comment?: string;
}

/** Makes a table of the schema `onceflow`, or brings it in line with its target. Gives the columns that it has to spare. */
export async function alignSide(
  connection: Connection,
  table: string,
  columns: readonly SideColumn[],
): Promise<string[]> {
  const defined = ({ name, declared, fallback = "NULL" }: SideColumn) =>
    `${identifier(name)} ${declared} DEFAULT ${fallback}`;
  await connection.query(`CREATE TABLE IF NOT EXISTS onceflow.${table} (${columns.map(defined)})`);
  const present = await attributesOf(connection, { schema: "onceflow", table });
  for (const column of columns) {
    const { declared } = column;
    const name = identifier(column.name);
    const old = present.find((one) => one.name === column.name)?.declared;
    const change = old
      ? `ALTER ${name} TYPE ${declared} USING ${converted(name, old, declared)}`
      : `ADD ${defined(column)}`;
    if (old !== declared) await connection.query(`ALTER TABLE onceflow.${table} ${change}`);
    if (column.comment)
      await connection.query(`COMMENT ON COLUMN onceflow.${table}.${name} IS ${literal(column.comment)}`);
  }
  return present.map(({ name }) => name).filter((name) => !columns.some((column) => column.name === name));
}
