import type { Table, TableColumn } from "../catalog.ts";
import type { Connection } from "../connection.ts";
import type { Keying } from "../layout.ts";
import { allOf } from "../sql.ts";

/** How a column of the target gets its value from a staged row, which SQL calls `s`. */
export interface Filling {
  readonly column: TableColumn;
  readonly value: string;
  /** The test for the field's absence, if some rows lack it and that means something other than NULL. */
  readonly absent: string | undefined;
}

export interface Verdict {
  readonly ordinal: number;
  readonly reason: string;
}

/** What has been found out about some rows, over all tries of their transaction. */
export class Verdicts {
  /** By ordinal, for the try at hand. */
  refused = new Map<number, string>();
  /** No statement takes rows from both sides of these ordinals. */
  readonly cuts = new Set<number>();
  /** Those that DuckDB itself has refused, which hold for every try. */
  readonly #lasting: Verdict[];

  constructor(unreadable: readonly Verdict[] = []) {
    this.#lasting = [...unreadable];
    this.reset();
  }

  add(verdicts: readonly Verdict[]): void {
    for (const { ordinal, reason } of verdicts) this.refused.set(ordinal, reason);
  }

  /** Notes that a statement for a range has failed. Halving it from try to try finds the row. */
  blame(from: number, to: number, reason: string): void {
    if (to - from === 1) this.#lasting.push({ ordinal: from, reason });
    else this.cuts.add(Math.floor((from + to) / 2));
  }

  reset(): void {
    this.refused = new Map();
    this.add(this.#lasting);
  }
}

/** Rows that are bound for one table. */
export interface Rows {
  readonly table: Table;
  /** Set if they are upserted. */
  readonly keying?: Keying;
  /** The table of the schema `onceflow` that keeps the versions of deleted keys. Set if there is a version. */
  readonly deleted?: string;
  readonly relation: string;
  /** An expression that rises in source order. */
  readonly ordinal: string;
  /** An expression for the kind of change, if there are deletes. */
  readonly kind?: string;
  readonly fillings: readonly Filling[];
  readonly truncates: ReadonlySet<number>;
  readonly verdicts: Verdicts;
}

/** The rows whose ordinals lie from `from` up to `to`. */
export interface Run {
  readonly rows: Rows;
  readonly from: number;
  readonly to: number;
}

/** A temporary table that has, for each of some rows, the target's row as it would be after it. */
export const STATES = "temp.main.onceflow_states";
/** Its one column that is not the target's: a struct, whose member `ordinal` names the row. */
export const NOTE = '"onceflow note"';

/** A run's rows that have not been refused, as what follows FROM, and that statement's parameters. */
export function standing({ rows, from, to }: Run, ordinal = rows.ordinal, relation = rows.relation) {
  const refused = [...rows.verdicts.refused.keys()].filter((one) => one >= from && one < to);
  const others = refused.length > 0 ? ` AND ${ordinal} NOT IN (SELECT unnest($1::bigint[]))` : "";
  const sql = `${relation} s WHERE ${ordinal} >= ${from} AND ${ordinal} < ${to}${others}`;
  return { sql, values: others ? [refused] : undefined };
}

export const storedColumns = ({ columns }: Table) => columns.filter(({ generated }) => !generated);

export const defaultOf = ({ fallback, declared }: TableColumn) => `CAST(${fallback ?? "NULL"} AS ${declared})`;

export function givenOf({ column, value, absent }: Filling): string {
  return absent ? `CASE WHEN ${absent} THEN ${defaultOf(column)} ELSE ${value} END` : value;
}

const isCollated = (table: Table) => table.definition.includes(" COLLATE ");

/** A value as an index compares it: byte by byte, whatever its collation. */
export function indexed(table: Table, value: string): string {
  return isCollated(table) ? `encode(${value}::text)` : value;
}

/** Whether two lists of values are one key to the table's indexes. */
export function sameKey(table: Table, a: readonly string[], b: readonly string[]): string {
  return allOf(a.map((part, i) => `${indexed(table, part)} = ${indexed(table, b[i])}`));
}

/** Fills `STATES` from a query that gives `NOTE` and then these columns. */
export async function makeStates(
  connection: Connection,
  table: Table,
  columns: readonly TableColumn[],
  query: string,
  values?: readonly unknown[],
): Promise<void> {
  const create = "CREATE OR REPLACE TEMP TABLE onceflow_states AS";
  if (!isCollated(table)) return void (await connection.query(`${create} ${query}`, values));
  // A check sees a value under its column's collation.
  const shape = `SELECT q.${NOTE}, ${columns.map(({ sql }) => `t.${sql}`)} FROM (${query}) q, ${table.sql} t LIMIT 0`;
  await connection.query(`${create} ${shape}`, values);
  await connection.query(`INSERT INTO ${STATES} ${query}`, values);
}
