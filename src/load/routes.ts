import { topicPattern } from "../sources/kafka/topics.ts";
import { checkInput } from "../sources/postgres/postgres.ts";
import {
  badLoad,
  FORMATS,
  type FormatName,
  type FormatSettings,
  isDebezium,
  type LoadOptions,
  MODES,
  strayColumn,
  type TableSettings,
} from "./options.ts";
import { copiesValues, keepsRecords } from "./records.ts";

/** One topic or path, its table, and the settings that hold for it. */
export interface Route extends TableSettings {
  readonly topic: string | undefined;
  readonly table: string;
  readonly mode: NonNullable<TableSettings["mode"]>;
  readonly format: FormatName;
}

const FILE_FORMATS: readonly FormatName[] = ["csv", "tsv", "parquet"];
const TOPIC_FORMATS: readonly FormatName[] = ["avro", "debezium-avro", "protobuf", "json-schema"];

/** The same for all spellings of a table's name. */
export function tableKey(table: string): string {
  return table
    .trim()
    .toLowerCase()
    .replaceAll('"', "")
    .replace(/^public\./, "");
}

function formatOf({ source }: LoadOptions): FormatName {
  const extension = source.kind === "file" ? /\.(csv|tsv|parquet)(\.gz)?$/i.exec(source.path)?.[1] : undefined;
  return (extension?.toLowerCase() as FormatName | undefined) ?? "json";
}

function check(route: Route, { source }: LoadOptions): Route {
  const { table, mode, format, key, newFields } = route;
  const refuse = (fault: string) => badLoad(`Cannot load ${table}: ${fault}`);
  if (!MODES.includes(mode)) throw refuse(`the mode must be one of ${MODES.join(", ")}.`);
  if (!FORMATS.includes(format)) throw refuse(`the format must be one of ${FORMATS.join(", ")}.`);
  if (![undefined, "add", "ignore", "refuse"].includes(newFields) && strayColumn(route) === undefined) {
    throw refuse("--new-fields must be add, ignore, refuse or jsonb:COLUMN.");
  }
  if (source.kind === "kafka" && FILE_FORMATS.includes(format)) throw refuse(`--format ${format} is for files.`);
  if (source.kind === "file" && TOPIC_FORMATS.includes(format)) {
    throw refuse(`--format ${format} is for Kafka records, which name their schema in a registry.`);
  }
  if (source.kind === "postgres" && format !== "json") throw refuse("--format is not for a PostgreSQL source.");
  if (mode === "replace" && isDebezium(format)) throw refuse("--mode replace takes whole rows, and not changes.");
  const forUpserts = {
    "--key": key,
    "--version-column": route.versionColumn,
    "--soft-delete": route.softDelete,
    "--wait-for-parents": route.waitForParents,
  };
  for (const [flag, value] of Object.entries(forUpserts)) {
    if (value !== undefined && mode !== "upsert")
      throw refuse(`${flag} is for --mode upsert, and the mode is ${mode}.`);
  }
  if (key?.length === 0) throw refuse("the key names no column.");
  const short = Object.values(route.paths ?? {}).find((path) => !/^[^.]+(\.[^.]+)+$/.test(path));
  if (short !== undefined) throw refuse(`"${short}" is not a path such as "address.city". For a field, use rename.`);
  const fields = [...Object.keys(route.rename ?? {}), ...Object.values(route.paths ?? {}), ...(route.exclude ?? [])];
  const columns = [...Object.values(route.rename ?? {}), ...Object.keys(route.paths ?? {})];
  const twice = [fields, columns].flatMap((names) => names.filter((name, i) => names.indexOf(name) < i))[0];
  if (twice !== undefined) throw refuse(`"${twice}" comes twice in its rename, paths and exclude.`);
  return route;
}

function routeTo(options: LoadOptions, table: string, topic: string | undefined): Route {
  const own = Object.entries(options.tables ?? {}).find(([name]) => tableKey(name) === tableKey(table))?.[1] ?? {};
  const format = own.format ?? options.format ?? (copiesValues(options, own) ? "bytes" : formatOf(options));
  const keyed = (own.key ?? options.key) !== undefined && keepsRecords(options);
  const mode = own.mode ?? options.mode ?? (isDebezium(format) || keyed ? "upsert" : "append");
  // A table that is set to another mode does not inherit what only upserts have.
  const { key, versionColumn, softDelete, waitForParents } =
    own.mode && own.mode !== "upsert" ? ({} as TableSettings) : options;
  const { newFields, maxColumns, rename, paths, exclude } = options;
  const shared = { key, versionColumn, softDelete, waitForParents, newFields, maxColumns, rename, paths, exclude };
  return check({ ...shared, ...own, topic, table, mode, format }, options);
}

/** The template with a topic's parts in it, as they are and as a name may hold them. */
function filled(options: LoadOptions, topic: string, pattern: RegExp): [raw: string, name: string] {
  const match = pattern.exec(topic) as RegExpExecArray;
  const part = (name: string): string => {
    if (name === "topic") return topic;
    if (/^\d+$/.test(name) && Number(name) < match.length) return match[Number(name)] ?? "";
    if (match.groups && name in match.groups) return match.groups[name] ?? "";
    throw badLoad(
      `The table's template has {${name}}, which is neither {topic} nor a group of the pattern. A group is a part of --topics in parentheses.`,
    );
  };
  const fill = (text: (name: string) => string) => options.table.replace(/\{(\w*)\}/g, (_, name) => text(name));
  return [fill(part), fill(keepsRecords(options) ? part : (name) => part(name).replace(/[.-]/g, "_"))];
}

function manyRoutes(options: LoadOptions, pattern: string, topics: readonly string[]): Route[] {
  const entries = Object.entries(options.tables ?? {});
  const seen = new Map<string, { raw: string; topic: string }>();
  return topics.map((topic) => {
    const named = entries.find(([, entry]) => entry.topic === topic)?.[0];
    if (named !== undefined) return routeTo(options, named, topic);
    const [raw, table] = filled(options, topic, topicPattern(pattern));
    const other = seen.get(tableKey(table));
    if (other && other.raw !== raw) {
      const both = `The topics "${other.topic}" and "${topic}" would both go to the table ${table}.`;
      throw badLoad(`${both} Give one a table of its own in --config, with "topic".`);
    }
    seen.set(tableKey(table), { raw, topic });
    return routeTo(options, table, topic);
  });
}

/** `topics` are those that match, if the source has a pattern. */
export function routesOf(options: LoadOptions, topics: readonly string[]): Route[] {
  const { source, table, tables = {} } = options;
  const { topic, topics: pattern } = source.kind === "kafka" ? source : { topic: undefined, topics: undefined };
  if (topic !== undefined && pattern !== undefined) throw badLoad("Name one topic or give a pattern, but not both.");
  const only = topic === undefined ? table : filled(options, topic, /.+/)[1];
  const routes = pattern === undefined ? [routeTo(options, only, topic)] : manyRoutes(options, pattern, topics);
  // A misspelt name would silently switch off a table's exclusions.
  for (const [name, entry] of Object.entries(tables)) {
    if (routes.some((route) => tableKey(route.table) === tableKey(name))) continue;
    if (pattern !== undefined && entry.topic !== undefined && topicPattern(pattern).test(entry.topic)) continue;
    const names = routes.slice(0, 20).map((route) => route.table);
    const later = pattern === undefined ? "" : ' If its topic is yet to come, name that with "topic".';
    throw badLoad(`The config has the table ${name}, but the load writes to ${names.join(", ")}.${later}`);
  }
  return routes;
}

const CSV: readonly FormatName[] = ["csv", "tsv"];

/** Each format option's flag, and the formats that take it. */
const TAKERS: Readonly<Record<keyof FormatSettings, readonly [flag: string, formats: readonly FormatName[]]>> = {
  registry: ["--registry", TOPIC_FORMATS],
  decimalStrings: ["--decimal-strings", ["debezium"]],
  unavailable: ["--unavailable-value", ["debezium", "debezium-avro"]],
  delimiter: ["--delimiter", CSV],
  quote: ["--quote", CSV],
  decimalMark: ["--decimal-mark", CSV],
  headerLine: ["--header-line", CSV],
  columns: ["--columns", CSV],
  nullText: ["--null", CSV],
};

/** Throws for all that can be told to be wrong with no server. */
export function checkLoad(options: LoadOptions): void {
  const { source, table, tables = {}, formatOptions = {} } = options;
  const pattern = source.kind === "kafka" ? source.topics : undefined;
  if (pattern !== undefined) topicPattern(pattern);
  if (source.kind === "postgres") checkInput(source);
  if (/\$\{\w*\}/.test(table)) throw badLoad("A table's template has no dollar sign: write {topic}.");
  const routes =
    pattern === undefined
      ? routesOf(options, [])
      : [table, ...Object.keys(tables)].map((name) => routeTo(options, name, undefined));
  for (const [option, [flag, formats]] of Object.entries(TAKERS)) {
    if (formatOptions[option as keyof FormatSettings] === undefined) continue;
    if (routes.some(({ format }) => formats.includes(format))) continue;
    throw badLoad(`${flag} is for --format ${formats.join(" or ")}, and the format is ${routes[0].format}.`);
  }
}
