import { cannotMark, keyColumns } from "../../sql/keying.ts";
import type { TableOptions } from "../../sql/options.ts";
import type { Table, TableColumn } from "../catalog.ts";

/** The columns that the options of an upsert name. */
export interface Keying {
  readonly key: readonly TableColumn[];
  readonly version: TableColumn | undefined;
  /** With the values that it has in a deleted row and in a live one. */
  readonly softDelete: { readonly column: TableColumn; readonly dead: string; readonly live: string } | undefined;
}

export const isInKey = ({ key }: Keying, column: TableColumn) => key.some(({ name }) => name === column.name);

/** What the parts of the key are called in Onceflow's own tables and queries. */
export const keyNames = ({ key }: Keying) => key.map((_, i) => `k${i}`);

function softDeleteOf(table: Table, column: TableColumn): Keying["softDelete"] {
  const { name, delimiter } = column.type;
  if (name === "bool" && !delimiter) return { column, dead: "true", live: "false" };
  if (name.startsWith("timestamp") && !delimiter && !column.required)
    return { column, dead: "now()", live: `NULL::${column.base}` };
  throw cannotMark(table, column);
}

export function keyingOf(table: Table, options: TableOptions): Keying {
  const { softDelete, ...named } = keyColumns(table, options);
  return { ...named, softDelete: softDelete && softDeleteOf(table, softDelete) };
}
