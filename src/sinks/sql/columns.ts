import { CHANGE } from "../../data/change.ts";
import { OnceflowError } from "../../data/errors.ts";
import { Names } from "../../data/read/names.ts";
import type { Field, ScalarKind, Schema } from "../../data/types.ts";
import type { SinkInput } from "../sink.ts";
import { MAX_COLUMNS, type TableOptions } from "./options.ts";

export interface NamedColumn {
  readonly name: string;
  readonly generated: boolean;
}

/** What the rules that all databases share know of a table. */
export interface NamedTable<C extends NamedColumn = NamedColumn> {
  readonly label: string;
  readonly owned: boolean;
  readonly columns: readonly C[];
  readonly key: readonly string[];
}

/** The index of the column or field that an option names, or -1. */
export function indexOf(name: string, among: readonly { readonly name: string }[]): number {
  return new Names(among.map((one) => one.name)).find(name, new Set());
}

/** Each field's column. No two fields get the same one. */
export function matchColumns<C extends NamedColumn>(schema: Schema, columns: readonly C[]): (C | undefined)[] {
  const names = new Names(columns.map((column) => column.name));
  const taken = names.taken(schema);
  return schema.map((field) => {
    const index = names.find(field.name, taken);
    taken.add(index);
    return columns[index];
  });
}

export function storedKind({ type }: Field): ScalarKind {
  return type.kind === "list" || type.kind === "record" ? "json" : type.kind;
}

/** The fields that need a column. Those of `version` and `softDelete` need one before any row has them. */
export function fieldsOf({ schema, options }: SinkInput<TableOptions>, owned: boolean): Schema {
  const fields = schema.filter(({ name }) => name !== CHANGE.name);
  const implied = (name: string | undefined, kind: "null" | "bool"): Field[] =>
    owned && name && indexOf(name, fields) < 0 ? [{ name, type: { kind }, nullable: true, optional: true }] : [];
  return [...fields, ...implied(options.version, "null"), ...implied(options.softDelete, "bool")];
}

/** What a missing table is made from. Undefined while the input has no field for it, or none for its key. */
export function firstColumns(input: SinkInput<TableOptions>, nameFault: (name: string) => string | undefined) {
  const { name, options } = input;
  if (options.mode === "upsert" && !options.key) {
    const message = `There is no table ${name}, and an upsert needs a key to create it with. Name one with --key.`;
    throw new OnceflowError("usage", "NO_KEY", message);
  }
  const named = fieldsOf(input, true).filter((field) => !nameFault(field.name));
  const find = (name: string | undefined) => named[name === undefined ? -1 : indexOf(name, named)];
  const key = (options.key ?? []).map(find);
  if (named.length === 0 || !key.every(Boolean)) return undefined;
  const needed = new Set([...key, find(options.version), find(options.softDelete)].filter(Boolean));
  let room = (options.maxColumns ?? MAX_COLUMNS) - needed.size;
  return { fields: named.filter((field) => needed.has(field) || room-- > 0), key };
}

/** Nothing widens a column of a user's table, so one is added only when its type is known. */
export function gainsColumn(table: NamedTable, field: Field, { newFields, maxColumns = MAX_COLUMNS }: TableOptions) {
  return (table.owned || (newFields === "add" && field.type.kind !== "null")) && table.columns.length < maxColumns;
}

/** Why rows that have this field are refused. Undefined if it is left out. `fault` is that of its name. */
export function unplacedReason(
  field: Field,
  column: NamedColumn | undefined,
  table: NamedTable | undefined,
  options: TableOptions,
  fault: string | undefined,
) {
  const about = `Field ${JSON.stringify(field.name)}`;
  const ignore = "--new-fields ignore to leave it out";
  if (options.newFields === "ignore") return undefined;
  if (column?.generated) return `${about} is for a generated column of ${table?.label}. Pass ${ignore}.`;
  if (column)
    return `${about} is for a GENERATED ALWAYS identity of ${table?.label}. Make that BY DEFAULT, or pass ${ignore}.`;
  if (fault) return `${about} cannot name a column: ${fault}. Rename it, or pass ${ignore}.`;
  const { newFields, maxColumns = MAX_COLUMNS } = options;
  if (table && (table.owned || newFields === "add") && table.columns.length >= maxColumns)
    return `${about} gets no column, as ${table.label} has ${maxColumns} or more. Raise --max-columns, or pass ${ignore}.`;
  if (newFields === "add") return undefined;
  return `${about} has no column in ${table?.label}. Pass --new-fields add|ignore to add it or to leave it out.`;
}

/** Why every row of an input with no table is refused. */
export function homelessReason({ name, options }: SinkInput<TableOptions>): string {
  const lack = options.key ? `lacks its key (${options.key.join(", ")})` : "has no field to make a column of";
  return `The record ${lack}, and there is no table ${name} yet.`;
}
