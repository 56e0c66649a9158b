import { identifier, literal } from "../../clients/postgres/sql.ts";
import { Names } from "../../data/read/names.ts";
import type { Field, Schema } from "../../data/types.ts";
import { JSON_NULL } from "./postgres.ts";
import { columnNamed, fieldOf, type Relation, referenceTo, type SourceColumn } from "./relation.ts";

/** The column, in a form whose JSON loses nothing on its way into the field. */
function exactly(column: SourceColumn, { type: { kind } }: Field): string {
  const { type, array } = column;
  const value = referenceTo(column);
  const isJson = !array && (type === "json" || type === "jsonb");
  // In JSON these would be lists or objects.
  if (kind === "string" && (array || isJson || ["", "record", "int2vector", "oidvector"].includes(type)))
    return `${value}::text`;
  if (type === "money") return `${value}::numeric${array ? "[]" : ""}`;
  if (kind !== "json") return value;
  if (isJson)
    return `CASE ${type}_typeof(${value}) WHEN 'null' THEN ${literal(JSON_NULL)}::json ELSE ${value}::json END`;
  if (!array) return value;
  // JSON has no place for a first index other than 1, and the array's literal does.
  const shifted = `strpos(replace(array_dims(${value}), '[1:', ''), '[') > 0`;
  return `CASE WHEN ${shifted} THEN to_json(${value}::text) ELSE to_json(${value}) END`;
}

/** A SELECT of each row as JSON, and then of `more`. Without `all` it has only the columns that the schema names. */
export function selectOf(relation: Relation, schema: Schema, all: boolean, more: readonly string[] = []): string {
  const { columns, from } = relation;
  const [fields, present] = [schema, columns].map((list) => new Names(list.map(({ name }) => name)));
  const pairs = all
    ? columns.map((column) => [column, column.name, schema[fields.find(column.name)] ?? fieldOf(column)] as const)
    : schema
        .filter(({ name, optional }) => !optional || columns[present.find(name)])
        .map((field) => [columnNamed(relation, field.name), field.name, field] as const);
  const values = pairs.map(([column, name, field]) => `${exactly(column, field)} AS ${identifier(name)}`);
  return `SELECT ${["row_to_json(r.*)", ...more].join(", ")} FROM ${from}, LATERAL (SELECT ${values.join(", ")}) r`;
}
