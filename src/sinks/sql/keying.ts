import { CHANGE } from "../../data/change.ts";
import { OnceflowError } from "../../data/errors.ts";
import type { Schema } from "../../data/types.ts";
import type { ChangeRecipe } from "./changes.ts";
import { indexOf, type NamedColumn, type NamedTable } from "./columns.ts";
import type { TableOptions } from "./options.ts";

/** The columns that the options of an upsert name. */
export interface KeyColumns<C> {
  readonly key: readonly C[];
  readonly version: C | undefined;
  readonly softDelete: C | undefined;
}

export function badKey(message: string): OnceflowError {
  return new OnceflowError("usage", "BAD_KEY", message);
}

export function cannotMark({ label }: NamedTable, { name }: NamedColumn): OnceflowError {
  const needed = "a boolean, or a timestamp that may be null";
  return badKey(`The column ${JSON.stringify(name)} of ${label} cannot mark deletes: it must be ${needed}.`);
}

export function mixedModes({ label }: NamedTable): OnceflowError {
  const message = `Two steps write to ${label} in different ways. Give them the same mode, key, version, softDelete and waitForParents.`;
  return new OnceflowError("usage", "MIXED_MODES", message);
}

export function keyColumns<C extends NamedColumn>(
  table: NamedTable<C>,
  { key = table.key, version, softDelete }: TableOptions,
): KeyColumns<C> {
  if (key.length === 0) {
    const message = `${table.label} has no primary key, and no single unique index, for an upsert to find rows by. Add one, or name its columns with --key.`;
    throw new OnceflowError("usage", "NO_KEY", message);
  }
  const taken = new Set<C>();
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
    softDelete: softDelete === undefined ? undefined : find(softDelete, "the mark of deletes"),
  };
}

export function changeRecipe(
  table: NamedTable,
  keying: Omit<KeyColumns<NamedColumn>, "softDelete">,
  schema: Schema,
  fillings: readonly { readonly column: NamedColumn; readonly field: string }[],
): ChangeRecipe {
  const needed = (column: NamedColumn, role: string) => {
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
