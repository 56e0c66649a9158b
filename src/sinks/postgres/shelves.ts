import type { Connection } from "../../clients/postgres/connection.ts";
import { asciiOnly, literal } from "../../clients/postgres/sql.ts";
import { DELETE, TRUNCATE, UPSERT } from "../../data/change.ts";
import { OnceflowError } from "../../data/errors.ts";
import { FORMAT, requireFormat } from "../../data/stored.ts";
import type { ScalarKind } from "../../data/types.ts";
import type { Place } from "../sql/names.ts";
import { fieldOf, type Table, type TableColumn } from "./catalog.ts";
import { widened } from "./fit.ts";
import { castOf, type Filling, isParsed, type Layout } from "./layout.ts";
import { ShelvedRecords } from "./records.ts";
import { define, hasTable, sideTable } from "./schema.ts";
import { type Staged, shadowOf } from "./statements.ts";

/** What a shelf holds, kept as its comment. */
interface Label {
  readonly format: number;
  readonly place: Place;
  readonly oid: number;
  readonly columns: string;
  readonly kind: string;
  readonly fillings: readonly Filling[];
}

/** The column of that name, or else the one that it was renamed to. A restored table numbers its columns anew. */
function successorOf(old: TableColumn, table: Table, { oid, fillings }: Label): TableColumn | undefined {
  const isNew = ({ name }: TableColumn) => !fillings.some(({ column }) => column.name === name);
  const renamed = (column: TableColumn) => oid === table.oid && column.number === old.number && isNew(column);
  return table.columns.find(({ name }) => name === old.name) ?? table.columns.find(renamed);
}

/** A filling for the column as it is now, which may have been altered or dropped since the rows were shelved. */
function refit(old: Filling, label: Label, layout: Layout): Filling[] {
  const table = layout.table as Table;
  const column = successorOf(old.column, table, label);
  if (!column || column.generated) return [];
  if (column.modified === old.column.modified) return [{ ...old, column }];
  const kindOf = (one: TableColumn) => fieldOf(one).type.kind as ScalarKind;
  const retyped = table.owned ? widened(`(${old.value})`, kindOf(old.column), kindOf(column)) : `(${old.value})::text`;
  const value = castOf(`(${column.base === old.column.base ? old.value : retyped})`, column, layout.options, true);
  const parsed = !table.owned || column.type.modifier >= 0 || old.parsed || isParsed(column);
  return [{ ...old, column, value, parsed }];
}

/**
 * Logged shadows, which hold rows from one checkpoint to another: those of a reload, and changes that wait. There is
 * one for each shape in which a table's rows were staged. All that happens to them is part of a checkpoint.
 */
export class Shelves {
  readonly records: ShelvedRecords;
  readonly #prefix: string;

  constructor(prefix: string) {
    this.#prefix = prefix;
    this.records = new ShelvedRecords(`onceflow.${prefix}records`);
  }

  /** Gives the changes that earlier runs have left waiting. */
  async open(connection: Connection, layouts: readonly Layout[]): Promise<Staged[]> {
    const held = await this.list(
      connection,
      layouts.filter(({ options }) => options.mode !== "replace"),
    );
    const stranded = held.find(({ layout }) => !layout.keying)?.layout.table;
    if (stranded) {
      const message = `Changes to ${stranded.label} still wait for their parents. Run with --mode upsert until they are through.`;
      throw new OnceflowError("usage", "MODE_CHANGED", message);
    }
    return held;
  }

  /** The shelves that hold rows for these layouts' tables. */
  async list(connection: Connection, layouts: readonly Layout[]): Promise<Staged[]> {
    const found = await connection.query<{ relation: string; comment: string }>(
      `SELECT 'onceflow.' || relname AS relation, obj_description(oid, 'pg_class') AS comment FROM pg_class
      WHERE relnamespace = 'onceflow'::regnamespace AND relkind = 'r' AND relname LIKE $1 ORDER BY oid`,
      [`${this.#prefix}rows%`],
    );
    const shelves: Staged[] = [];
    for (const { relation, comment } of found) {
      const label: Label = JSON.parse(comment);
      const { format, place, kind, fillings: stored } = label;
      requireFormat(format, `The table ${relation}`);
      const current = layouts.find(
        ({ table }) => table?.place.schema === place.schema && table.place.table === place.table,
      );
      if (!current) continue;
      const count = (test: string) => `count(*) FILTER (WHERE ${test})`;
      const kinds = [UPSERT, DELETE, TRUNCATE].map((one) => count(`${kind} = ${one}`));
      const absences = stored.flatMap(({ absence }) =>
        absence ? count(`${kind} = ${UPSERT} AND ${absence.test}`) : [],
      );
      const [{ counts }] = await connection.query<{ counts: number[] }>(
        `SELECT ARRAY[${[...kinds, ...absences]}]::float8[] AS counts FROM ${relation} s`,
      );
      const [rows, deletes, truncates, ...absent] = counts;
      const fillings = stored.flatMap((filling) => refit(filling, label, current));
      const layout = { ...current, kind, fillings };
      if (rows + deletes + truncates > 0) shelves.push({ layout, relation, rows, deletes, truncates, absent });
    }
    return shelves;
  }

  /** Copies the rows that `clauses` pick from a checkpoint's shadow to a shelf, with `base` added to their ordinals. */
  async put(connection: Connection, staged: Staged, base: number, clauses = ""): Promise<void> {
    const { table, shadow, kind, fillings } = staged.layout;
    const { place, oid, label: name } = table as Table;
    const label: Label = { format: FORMAT, place, oid, columns: shadow.columns, kind, fillings };
    const relation = sideTable(this.#prefix, "rows", label);
    const [, ...columns] = shadow.columns.split(", ");
    const found = await hasTable(connection, relation);
    const create = `CREATE TABLE ${relation} (${["ordinal bigint", ...columns]});
      COMMENT ON TABLE ${relation} IS ${literal(asciiOnly(JSON.stringify(label)))}`;
    if (!found) await define(connection, `keep rows of ${name} for a later checkpoint`, create);
    const values = [`ordinal + (${base})::int8`, ...columns.map((column) => column.split(" ")[0])];
    await connection.query(`INSERT INTO ${relation} SELECT ${values} FROM ${shadowOf(staged)} ${clauses}`);
  }
}
