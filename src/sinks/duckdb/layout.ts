import { CHANGE } from "../../data/change.ts";
import type { SinkInput } from "../sink.ts";
import { homelessReason, matchColumns, unplacedReason } from "../sql/columns.ts";
import { badKey, cannotMark, changeRecipe, type KeyColumns, keyColumns } from "../sql/keying.ts";
import type { TableOptions } from "../sql/options.ts";
import type { Table, TableColumn } from "./catalog.ts";
import type { Recipe } from "./encoder/recipe.ts";
import { nameFault } from "./fit.ts";
import type { Unique } from "./rules.ts";
import { passageOf } from "./types.ts";

export type Keying = KeyColumns<TableColumn>;

/** How one input reaches its table. */
export interface Layout {
  /** Undefined while the input has no field to make a table from. Every row is then refused. */
  readonly table: Table | undefined;
  /** Set in upsert mode. */
  readonly keying: Keying | undefined;
  readonly recipe: Recipe;
  /** For each of the recipe's columns. The shadow calls the nth `cn`, and its flag `an`. */
  readonly placed: readonly { readonly column: TableColumn; readonly field: string }[];
  /** The definitions of the shadow's columns. */
  readonly shadow: readonly string[];
}

export function isKeyOf({ key }: Keying, { columns }: Unique): boolean {
  return columns?.length === key.length && key.every(({ name }) => columns.includes(name));
}

function keyingOf(table: Table, options: TableOptions): Keying {
  const keying = keyColumns(table, options);
  const mark = keying.softDelete;
  if (mark && mark.type.name !== "BOOLEAN" && (!mark.type.name.startsWith("TIMESTAMP") || mark.required))
    throw cannotMark(table, mark);
  if (table.uniques.some((unique) => isKeyOf(keying, unique))) return keying;
  const key = keying.key.map(({ sql }) => sql).join(", ");
  throw badKey(
    `${table.label} has no unique index on exactly (${key}), which an upsert needs. Add one, or name another key.`,
  );
}

export function layoutOf(input: SinkInput<TableOptions>, table: Table | undefined): Layout {
  const { schema, options } = input;
  const keying = table && options.mode === "upsert" ? keyingOf(table, options) : undefined;
  const columns: Recipe["columns"][number][] = [];
  const unplaced: Recipe["unplaced"][number][] = [];
  const placed: Layout["placed"][number][] = [];
  matchColumns(schema, table?.columns ?? []).forEach((column, field) => {
    const { name, optional } = schema[field];
    if (name === CHANGE.name) return;
    if (!column || column.generated) {
      const reason = unplacedReason(schema[field], column, table, options, nameFault(name, table?.columns ?? []));
      if (reason) unplaced.push({ field, reason });
      return;
    }
    const needed = keying?.key.includes(column) || column === keying?.version;
    columns.push({ field, type: column.type, flagged: optional && (keying ? !needed : column.fallback !== null) });
    placed.push({ column, field: name });
  });
  const changes = table && keying && changeRecipe(table, keying, schema, placed);
  const homeless = table ? undefined : homelessReason(input);
  const shadow = [
    ...((changes?.kind ?? -1) < 0 ? [] : ["kind INTEGER"]),
    ...columns.map(({ type }, i) => `c${i} ${passageOf(type).wire}`),
    ...columns.flatMap(({ flagged }, i) => (flagged ? `a${i} BOOLEAN` : [])),
  ];
  return { table, keying, recipe: { columns, unplaced, homeless, changes, options }, placed, shadow };
}
