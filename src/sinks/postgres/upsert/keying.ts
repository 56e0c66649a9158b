import { CHANGE } from "../../../data/change.ts";
import { OnceflowError } from "../../../data/errors.ts";
import type { Schema } from "../../../data/types.ts";
import type { Table, TableColumn } from "../catalog.ts";
import type { ChangeRecipe } from "../encoder/recipe.ts";
import { indexOf } from "../fit.ts";
import type { Filling } from "../layout.ts";
import type { TableOptions } from "../options.ts";

/** The columns that the options of an upsert name. */
export interface Keying {
  readonly key: readonly TableColumn[];
  readonly version: TableColumn | undefined;
  /** With the values that it has in a deleted row and in a live one. */
  readonly softDelete: { readonly column: TableColumn; readonly dead: string; readonly live: string } | undefined;
}

export function badKey(message: string): OnceflowError {
  return new OnceflowError("usage", "POSTGRES_BAD_KEY", message);
}

function softDeleteOf(table: Table, column: TableColumn): Keying["softDelete"] {
  const { name, delimiter } = column.type;
  if (name === "bool" && !delimiter) return { column, dead: "true", live: "false" };
  if (name.startsWith("timestamp") && !delimiter && !column.required)
    return { column, dead: "now()", live: `NULL::${column.base}` };
  const needed = "a boolean, or a timestamp that may be null";
  throw badKey(
    `The column ${JSON.stringify(column.name)} of ${table.label} cannot mark deletes: it must be ${needed}.`,
  );
}

export function keyingOf(table: Table, { key = table.key, version, softDelete }: TableOptions): Keying {
  if (key.length === 0) {
    const message = `${table.label} has no primary key, and no single unique index, for an upsert to find rows by. Add one, or name its columns with --key.`;
    throw new OnceflowError("usage", "POSTGRES_NO_KEY", message);
  }
  const taken = new Set<TableColumn>();
  const find = (name: string, role: string) => {
    const column = table.columns[indexOf(name, table.columns)];
    const about = `${JSON.stringify(name)} cannot be ${role} of ${table.label}`;
    if (!column) throw badKey(`${about}, which has the columns ${table.columns.map((one) => one.name).join(", ")}.`);
    if (column.generated) throw badKey(`${about}: it is generated, so records cannot give it. Name another column.`);
    if (taken.has(column))
      throw badKey(`${about}: the key, the version and the mark of deletes each need their own columns.`);
    taken.add(column);
    return column;
  };
  return {
    key: key.map((name) => find(name, "in the key")),
    version: version === undefined ? undefined : find(version, "the version"),
    softDelete: softDelete === undefined ? undefined : softDeleteOf(table, find(softDelete, "the mark of deletes")),
  };
}

export function changeRecipe(table: Table, keying: Keying, schema: Schema, fillings: readonly Filling[]): ChangeRecipe {
  const needed = (column: TableColumn, role: string) => {
    const name = fillings.find((filling) => filling.column === column)?.field;
    const about = `${JSON.stringify(column.name)}, which is ${role} of ${table.label}`;
    if (name === undefined && !table.owned) throw badKey(`The input has no field for ${about}.`);
    return { field: schema.findIndex((field) => field.name === name), reason: `The record has no value for ${about}.` };
  };
  return {
    kind: schema.findIndex(({ name }) => name === CHANGE.name),
    key: keying.key.map((column) => needed(column, "in the key")),
    version: keying.version && needed(keying.version, "the version"),
  };
}
