import type { Connection } from "../../clients/postgres/connection.ts";
import { asciiOnly, literal } from "../../clients/postgres/sql.ts";
import { DELETE, TRUNCATE, UPSERT } from "../../data/change.ts";
import { invariant, OnceflowError } from "../../data/errors.ts";
import type { ScalarKind } from "../../data/types.ts";
import type { SinkContext } from "../sink.ts";
import { fieldOf, type Table, type TableColumn } from "./catalog.ts";
import { widened } from "./fit.ts";
import { castOf, type Filling, isParsed, type Layout } from "./layout.ts";
import type { Place } from "./names.ts";
import { ShelvedRecords } from "./records.ts";
import { define, FORMAT, sideTable } from "./schema.ts";
import { type Staged, shadowOf } from "./statements.ts";

/** What a shelf holds, kept as its comment. */
interface Label {
  readonly format: number;
  readonly place: Place;
  readonly columns: string;
  readonly kind: string;
  readonly fillings: readonly Filling[];
}

/** How often changes that wait are tried again while nothing is written, in milliseconds. */
const RETRY_EVERY = 2000;

/** A filling for the column as it is now, which may have been widened or dropped since the rows were shelved. */
function refit(old: Filling, table: Table, { options }: Layout): Filling[] {
  const column = table.columns.find(({ name }) => name === old.column.name);
  if (!column || column.generated) return [];
  if (column.modified === old.column.modified) return [{ ...old, column }];
  if (column.base === old.column.base) return [{ ...old, column, value: castOf(`(${old.value})`, column, options) }];
  const kindOf = (one: TableColumn) => fieldOf(one).type.kind as ScalarKind;
  const converted = table.owned
    ? widened(`(${old.value})`, kindOf(old.column), kindOf(column))
    : `(${old.value})::text`;
  const value = `(${converted})::${column.base}`;
  return [{ ...old, column, value, parsed: !table.owned || old.parsed || isParsed(column) }];
}

/**
 * Logged shadows, which hold rows from one checkpoint to another: those of a reload, and changes that wait. There is
 * one for each shape in which a table's rows were staged. All that happens to them is part of a checkpoint.
 */
export class Shelves {
  readonly records: ShelvedRecords;
  readonly #prefix: string;
  readonly #notice: SinkContext["notice"];
  #waiting = false;
  #triedAt = -Infinity;

  constructor(prefix: string, notice: SinkContext["notice"]) {
    this.#prefix = prefix;
    this.#notice = notice;
    this.records = new ShelvedRecords(`onceflow.${prefix}records`);
  }

  /** Some changes wait. */
  get waiting(): boolean {
    return this.#waiting;
  }

  due(final: boolean): boolean {
    return this.#waiting && (final || performance.now() - this.#triedAt >= RETRY_EVERY);
  }

  /** Notes that the changes have been tried, and which tables some still wait for. */
  tried(tables: readonly Table[]): void {
    if (tables.length > 0 && (!this.#waiting || this.#triedAt < 0)) {
      const names = tables.map(({ label }) => label).join(", ");
      this.#notice(
        "POSTGRES_CHANGES_WAIT",
        `Changes to ${names} wait for the other side of a foreign key. They are kept in the database.`,
      );
    }
    this.#waiting = tables.length > 0;
    this.#triedAt = performance.now();
  }

  async open(connection: Connection, layouts: readonly Layout[]): Promise<void> {
    const held = await this.list(
      connection,
      layouts.filter(({ options }) => options.mode !== "replace"),
    );
    const stranded = held.find(({ layout }) => !layout.keying)?.layout.table;
    if (stranded) {
      const message = `Changes to ${stranded.label} still wait for their parents. Run with --mode upsert until they are through.`;
      throw new OnceflowError("usage", "MODE_CHANGED", message);
    }
    this.#waiting = held.length > 0;
  }

  /** The shelves that hold rows for these layouts' tables. */
  async list(connection: Connection, layouts: readonly Layout[]): Promise<Staged[]> {
    const found = await connection.query<{ relation: string; label: string }>(
      `SELECT 'onceflow.' || relname AS relation, obj_description(oid, 'pg_class') AS label FROM pg_class
      WHERE relnamespace = 'onceflow'::regnamespace AND relkind = 'r' AND relname LIKE $1 ORDER BY oid`,
      [`${this.#prefix}rows%`],
    );
    const shelves: Staged[] = [];
    for (const { relation, label } of found) {
      const { format, place, kind, fillings: stored }: Label = JSON.parse(label);
      invariant(format === FORMAT, `${relation} has format ${format}`);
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
      const fillings = stored.flatMap((filling) => refit(filling, current.table as Table, current));
      const layout = { ...current, kind, fillings };
      if (rows + deletes + truncates > 0) shelves.push({ layout, relation, rows, deletes, truncates, absent });
    }
    return shelves;
  }

  /** Copies the rows that `clauses` pick from a checkpoint's shadow to a shelf, with `base` added to their ordinals. */
  async put(connection: Connection, staged: Staged, base: number, clauses = ""): Promise<void> {
    const { table, shadow, kind, fillings } = staged.layout;
    const { place, label: name } = table as Table;
    const label: Label = { format: FORMAT, place, columns: shadow.columns, kind, fillings };
    const relation = sideTable(this.#prefix, "rows", label);
    const [, ...columns] = shadow.columns.split(", ");
    const [{ found }] = await connection.query<{ found: unknown }>("SELECT to_regclass($1) AS found", [relation]);
    const create = `CREATE TABLE ${relation} (${["ordinal bigint", ...columns]});
      COMMENT ON TABLE ${relation} IS ${literal(asciiOnly(JSON.stringify(label)))}`;
    if (!found) await define(connection, `keep rows of ${name} for a later checkpoint`, create);
    const values = [`ordinal + (${base})::int8`, ...columns.map((column) => column.split(" ")[0])];
    await connection.query(`INSERT INTO ${relation} SELECT ${values} FROM ${shadowOf(staged)} ${clauses}`);
  }
}
