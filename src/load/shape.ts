import { CHANGE } from "../data/change.ts";
import { OnceflowError } from "../data/errors.ts";
import { splitFound } from "../data/formats/changes/stream.ts";
import { widen } from "../data/infer.ts";
import { Names } from "../data/read/names.ts";
import type { Field, ScalarKind, Schema } from "../data/types.ts";
import type { TableDescription } from "../sinks/tables.ts";
import { badLoad, isDebezium, type LoadOptions, strayColumn } from "./options.ts";
import { keepsRecords, relays } from "./records.ts";
import type { Route } from "./routes.ts";

/** A route, with what its table and its records have shown so far. Fields have the names that records give them. */
export interface Feed extends Route {
  /** What to decode into. */
  readonly schema: Schema;
  /** The fields that reach no column of their own. */
  readonly dropped: readonly string[];
  /** Those of them that are gathered in one. */
  readonly strays: readonly string[];
  /** The column of each field that has another name. */
  readonly columns: readonly (readonly [field: string, column: string])[];
  /** The columns of the key, which are none if rows are only added. */
  readonly keyColumns: readonly string[];
  /** Those that are no metadata, as fields. */
  readonly keyFields: readonly string[];
  /** The table is Onceflow's to create and change. */
  readonly owned: boolean;
  /** There is no table, and no record has been seen to make one from. */
  readonly pending: boolean;
}

const fieldOf = (name: string, kind: ScalarKind): Field => ({ name, type: { kind }, nullable: true, optional: true });

/** The one of these names that a name stands for: the exact match, else one that differs in case or space. */
export function among(names: readonly string[], name: string): string | undefined {
  const unique = [...new Set(names)];
  return unique[new Names(unique).find(name)];
}

const namesOf = (schema: Schema) => schema.map(({ name }) => name);

/** Each field that goes to a column of another name. */
export function renamesOf({ rename = {}, paths = {} }: Route): [field: string, column: string][] {
  return [
    ...Object.entries(rename),
    ...Object.entries(paths).map(([column, path]): [string, string] => [path, column]),
  ];
}

/** The columns that records fill: all but those that the load fills itself. */
function recordColumns(route: Route, table: TableDescription | undefined, metadata: Record<string, string>): Schema {
  const { newFields } = route;
  if (!table && (newFields ?? "add") !== "add") {
    const message = `There is no table ${route.table}, and with --new-fields ${newFields} it would get no columns. Create it, or leave that option out.`;
    throw badLoad(message, "NO_TABLE");
  }
  const names = namesOf(table?.schema ?? []);
  const required = (name: string, advice: string) => {
    const column = among(names, name);
    if (column !== undefined || !table || table.owned || newFields === "add") return column;
    throw badLoad(`The table ${route.table} has no column "${name}". ${advice}`, "NO_COLUMN");
  };
  const gathering = strayColumn(route);
  const filled = [
    ...Object.entries(metadata).map(([what, name]) =>
      required(name, `Add it, name another with --metadata ${what}=COLUMN, or pass --new-fields add.`),
    ),
    gathering && required(gathering, "Add it, with the type jsonb."),
    route.softDelete && among(names, route.softDelete),
    CHANGE.name,
  ];
  return (table?.schema ?? []).filter(({ name }) => !filled.includes(name));
}

/** The fields in the message key, if a decoder has told them. */
function messageKey(route: Route, found: readonly Schema[]): string[] | undefined {
  const keys = found.map(splitFound).flatMap(({ key }) => (key ? [key] : []));
  const other = keys.find((key) => key.toSorted().join() !== keys[0].toSorted().join());
  if (!other) return keys[0];
  const what = `The messages for ${route.table} have two keys: (${keys[0].join(", ")}) and (${other.join(", ")}).`;
  throw new OnceflowError("fatal", "KEY_CHANGED", `${what} Choose the one that identifies a row with --key.`);
}

/** Works out how a route's records reach its table. `found` holds the schemas that its decoder has asked for. */
export function feedOf(
  route: Route,
  table: TableDescription | undefined,
  found: readonly Schema[],
  load: LoadOptions,
): Feed {
  const { metadata = {} } = load;
  const { format, mode, exclude = [] } = route;
  const renames = renamesOf(route);
  const [renamed, targets] = [renames.map(([field]) => field), renames.map(([, column]) => column)];
  const fieldFor = (column: string) => renames.find(([, name]) => name === among(targets, column))?.[0];
  const stored = recordColumns(route, table, metadata).flatMap((column) => {
    const name = fieldFor(column.name);
    if (name !== undefined) return [{ ...column, name }];
    return among([...renamed, ...exclude], column.name) === undefined ? [column] : [];
  });

  const anything = format === "csv" || format === "tsv" ? "string" : "json";
  const roots = Object.values(route.paths ?? {}).map((path) => path.split(".")[0]);
  const kept = (name: string) => among([...namesOf(stored), ...renamed], name) !== undefined;
  const unstored = [...new Set([...exclude, ...roots.filter((root) => !kept(root))])];
  const unseen = roots.filter((root) => among([...namesOf(stored), ...unstored], root) === undefined);
  const gathering = strayColumn(route);
  const given = [
    ...stored,
    ...[...new Set([...unstored, ...unseen])].map((name) => fieldOf(name, anything)),
    ...(gathering === undefined ? [] : [fieldOf(gathering, "json")]),
  ];
  const raw = format === "bytes" || format === "text";
  const seen = found.map((schema) => splitFound(schema).schema).reduce((joined, more) => widen(joined, more), given);
  const strays =
    gathering === undefined ? [] : namesOf(seen.slice(given.length)).filter((name) => !among(renamed, name));
  let schema = seen.map((field) => (strays.includes(field.name) ? fieldOf(field.name, anything) : field));
  if (raw) schema = [fieldOf("value", format === "text" ? "string" : "bytes")];

  // Debezium's first events may all be changes, which show no fields unless they have a key to go by.
  // A topic needs no fields to be made from, and must get the tombstones that come before any value.
  const waits = isDebezium(format) ? !route.key : !keepsRecords(load);
  const pending = !table && !raw && found.length === 0 && waits;
  const columnFor = (field: string) => renames.find(([name]) => name === among(renamed, field))?.[1] ?? field;
  const told = isDebezium(format) && !route.key ? messageKey(route, found)?.map(columnFor) : undefined;
  const key = mode === "upsert" ? (route.key ?? told ?? table?.key ?? []) : [];
  if (mode === "upsert" && key.length === 0 && !isDebezium(format) && !relays(load)) {
    const what = table ? `The table ${route.table} has no primary key` : `There is no table ${route.table}`;
    throw badLoad(`${what}, so --mode upsert needs the key's columns: pass --key.`, "NO_KEY");
  }
  const keyColumns = pending ? [] : key;
  const keyFields = keyColumns
    .filter((column) => among(Object.values(metadata), column) === undefined)
    .map((column) => {
      const wanted = fieldFor(column) ?? column;
      const name = among(namesOf(schema), wanted);
      if (name !== undefined && !unstored.includes(name) && !strays.includes(name)) return name;
      if (name !== undefined || raw || table?.owned === false) {
        throw badLoad(`The key of ${route.table} has "${column}", and no field goes to such a column.`, "NO_KEY");
      }
      // The message key may give what the value lacks.
      schema = [...schema, fieldOf(wanted, "null")];
      return wanted;
    });
  const columns = namesOf(schema).flatMap((name) =>
    columnFor(name) === name ? [] : [[name, columnFor(name)] as const],
  );
  const dropped = raw ? [] : [...unstored, ...strays];
  return { ...route, schema, dropped, strays, columns, keyColumns, keyFields, owned: table?.owned ?? true, pending };
}
