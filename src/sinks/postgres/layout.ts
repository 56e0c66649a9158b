import { hash } from "node:crypto";
import { literal } from "../../clients/postgres/sql.ts";
import { CHANGE, UPSERT } from "../../data/change.ts";
import type { SinkInput } from "../sink.ts";
import { homelessReason, matchColumns, unplacedReason } from "../sql/columns.ts";
import { changeRecipe } from "../sql/keying.ts";
import type { TableOptions } from "../sql/options.ts";
import type { Table, TableColumn } from "./catalog.ts";
import { FLAGS_PER_MASK, type Recipe } from "./encoder/recipe.ts";
import type { Sorting } from "./encoder/sort.ts";
import { nameFault } from "./fit.ts";
import { isRoundedUnseen, passageOf } from "./types.ts";
import { type Keying, keyingOf } from "./upsert/keying.ts";

/** How a column of the target gets its value from a row of the shadow, which SQL calls `s`. */
export interface Filling {
  readonly column: TableColumn;
  readonly field: string;
  /** The shadow's column, such as `s.c0`. */
  readonly source: string;
  readonly value: string;
  /** The server parses it, and so may refuse it. */
  readonly parsed: boolean;
  /** Set if an absent field means something other than NULL: its place in `Chunk.absent`, and the test for it. */
  readonly absence?: { readonly flag: number; readonly test: string };
}

export interface Shadow {
  readonly name: string;
  /** Their definitions. */
  readonly columns: string;
  /** Their names, in the order of a row's fields. */
  readonly copied: string;
  /** COPY parses some of its values, and so may fail for a row's fault. */
  readonly parsing?: boolean;
}

/** How one input reaches its table. */
export interface Layout {
  /** Undefined while the input has no field to make a table from. Every row is then refused. */
  readonly table: Table | undefined;
  readonly options: TableOptions;
  /** Set in upsert mode. */
  readonly keying: Keying | undefined;
  /** An expression for a row's kind of change. */
  readonly kind: string;
  readonly recipe: Recipe;
  readonly fillings: readonly Filling[];
  /** Its rows have ordinals. */
  readonly shadow: Shadow;
  /**
   * Set if only a refusal can make the order of rows matter. It has no ordinals, and the table's order of columns, so
   * that the server can often move a row without taking it apart, which saves a third of the swap.
   */
  readonly bare: (Shadow & { readonly fillings: readonly Filling[] }) | undefined;
  /** Set if the rows of a bare shadow can be put in the order of the table's key. */
  readonly sorting: Sorting | undefined;
  /** COPY itself may reject a row: for a character that the database's encoding lacks, or as too wide for a page. */
  readonly fragile: boolean;
}

/** A column takes at most 27 bytes of a row, once long values have been moved out of it, and a row may take 8,160. */
const ALWAYS_NARROW = 280;
const PLAIN_TEXT = ["text", "varchar", "bpchar"];

/** `unchecked` says that the encoder has not seen the column's modifier, so that the server must check it. */
export function castOf(source: string, column: TableColumn, options: TableOptions, unchecked = false): string {
  const { type, base, modified } = column;
  const value = `${source}::${base}`;
  const rounds = unchecked && type.modifier >= 0 && /^(numeric|time|timestamp|timestamptz)$/.test(type.name);
  if (options.round || !(rounds || isRoundedUnseen(type))) return value;
  const reason = literal(`it is finer than ${modified} keeps. Pass --round to round it`);
  const as = rounds ? "" : "::text";
  return `CASE WHEN ${source} IS NULL OR ${value}::${modified}${as} = ${value}${as} THEN ${value}
    WHEN onceflow.refuse(${reason}) THEN NULL END`;
}

export function isParsed({ type }: TableColumn): boolean {
  return passageOf(type).wire === "text" && !PLAIN_TEXT.includes(type.name);
}

const travelsAsItself = ({ type }: TableColumn) => passageOf(type).wire === type.name && !type.delimiter;
const wireOf = ({ type }: TableColumn) => `pg_catalog.${passageOf(type).wire}${type.delimiter ? "[]" : ""}`;

function namedShadow(index: number, definitions: readonly string[], copied = definitions): Shadow {
  const columns = definitions.join(", ");
  const name = `onceflow_${index}_${hash("sha256", columns).slice(0, 16)}`;
  return { name, columns, copied: copied.map((definition) => definition.split(" ")[0]).join(", ") };
}

function sortingOf({ key }: Table, fillings: readonly Filling[], masks: number): Sorting | undefined {
  const at = fillings.findIndex(({ column }) => key.length === 1 && column.name === key[0] && travelsAsItself(column));
  const type = fillings[at]?.column.type.name ?? "";
  return /^(int[48]|timestamp|timestamptz|uuid)$/.test(type)
    ? { field: masks + at, signed: type !== "uuid" }
    : undefined;
}

export function layoutOf(
  index: number,
  input: SinkInput<TableOptions>,
  table: Table | undefined,
  encoding: string,
): Layout {
  const { schema, options } = input;
  const columns: Recipe["columns"][number][] = [];
  const unplaced: Recipe["unplaced"][number][] = [];
  const required: Recipe["required"][number][] = [];
  const fillings: Filling[] = [];
  const keying = table && options.mode === "upsert" ? keyingOf(table, options) : undefined;
  const changing = schema.some(({ name }) => name === CHANGE.name);
  const appends = (options.mode ?? "append") === "append" && !changing;
  const orderly = !table || table.oneByOne || table.triggered || table.columns.some(({ volatile }) => volatile);
  // A bare shadow takes jsonb as itself, which leaves the swap nothing to convert.
  const binaryJsonb = appends && !orderly;
  const isBinaryJsonb = ({ type }: TableColumn) => binaryJsonb && type.name === "jsonb" && !type.delimiter;
  let flags = 0;
  matchColumns(schema, table?.columns ?? []).forEach((column, field) => {
    if (schema[field].name === CHANGE.name) return;
    const inKey = !!column && !!keying?.key.includes(column);
    if (!column || column.generated || (column.identity === "a" && !inKey)) {
      const reason = unplacedReason(schema[field], column, table, options, nameFault(schema[field].name));
      if (reason) unplaced.push({ field, reason });
      return;
    }
    const needed = inKey || column === keying?.version;
    const flagged = schema[field].optional && (keying ? !needed : column.fallback !== null || column.identity !== "");
    const source = `s.c${columns.length}`;
    // A cast would drop the modifier, which assignment would then apply again.
    const value = travelsAsItself(column)
      ? source
      : castOf(isBinaryJsonb(column) ? `substr(${source}, 2)` : source, column, options);
    const test = `s.m${Math.floor(flags / FLAGS_PER_MASK)} & ${1 << (flags % FLAGS_PER_MASK)} <> 0`;
    fillings.push({
      column,
      field: schema[field].name,
      source,
      // What else a delete holds is of no account, and so must not fail it.
      value: changing && !needed && isParsed(column) ? `CASE WHEN s.kind = ${UPSERT} THEN ${value} END` : value,
      parsed: isParsed(column),
      absence: flagged ? { flag: flags++, test } : undefined,
    });
    columns.push({ field, type: column.type, flagged });
    if (keying && column.required) required.push({ field, defaulted: column.fallback !== null });
  });

  const masks = Array.from({ length: Math.ceil(flags / FLAGS_PER_MASK) }, (_, i) => `m${i} integer`);
  const staged = fillings.map(({ column }, i) => `c${i} ${wireOf(column)}`);
  // The encoder has checked each value against its modifier, unless it is to be rounded.
  const exact = fillings.map(({ column }, i) =>
    (travelsAsItself(column) && !options.round) || isBinaryJsonb(column) ? `c${i} ${column.modified}` : staged[i],
  );
  const inTableOrder = table?.columns.flatMap((own) => exact.filter((_, i) => fillings[i].column === own)) ?? [];
  const fragile = columns.length > ALWAYS_NARROW || (encoding !== "UTF8" && encoding !== "SQL_ASCII");
  const bare = {
    ...namedShadow(index, [...inTableOrder, ...masks], [...masks, ...staged]),
    parsing: fillings.some(({ column }) => isBinaryJsonb(column)),
    fillings: fillings.map((filling) =>
      isBinaryJsonb(filling.column) ? { ...filling, value: filling.source } : filling,
    ),
  };
  const homeless = table ? undefined : homelessReason(input);
  const changes = table && keying && changeRecipe(table, keying, schema, fillings);
  return {
    table,
    options,
    keying,
    kind: changing ? "s.kind" : `${UPSERT}`,
    recipe: {
      columns,
      binaryJsonb,
      required,
      unplaced,
      homeless,
      changes,
      options,
      countsBytes: encoding === "SQL_ASCII",
    },
    fillings,
    shadow: namedShadow(index, ["ordinal integer", ...(changing ? ["kind integer"] : []), ...masks, ...staged]),
    bare: appends && !orderly && !fragile && staged.length > 0 ? bare : undefined,
    sorting: table && sortingOf(table, fillings, masks.length),
    fragile,
  };
}
