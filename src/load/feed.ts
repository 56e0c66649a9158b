import { avro, jsonSchema, protobuf } from "../clients/registry/formats.ts";
import { withTombstones } from "../data/formats/changes/tombstones.ts";
import { connectJson } from "../data/formats/connect/connect.ts";
import { csv } from "../data/formats/csv/csv.ts";
import { debezium } from "../data/formats/debezium/debezium.ts";
import type { Format } from "../data/formats/format.ts";
import { type JsonOptions, json } from "../data/formats/json/json.ts";
import { parquet } from "../data/formats/parquet/parquet.ts";
import { bytes, text } from "../data/formats/raw/raw.ts";
import { withPaths } from "../data/formats/reshape/paths.ts";
import { withStrays } from "../data/formats/reshape/strays.ts";
import type { Schema } from "../data/types.ts";
import type { Target } from "../sinks/sink.ts";
import { file } from "../sources/file/file.ts";
import { kafka } from "../sources/kafka/kafka.ts";
import { dialect, postgresRecords } from "../sources/postgres/postgres.ts";
import type { Source } from "../sources/source.ts";
import { type FormatName, type FormatSettings, isDebezium, type LoadOptions, strayColumn } from "./options.ts";
import { metadataOf, recordFields, relays } from "./records.ts";
import { among, type Feed, renamesOf } from "./shape.ts";
import { loadTargetOf } from "./targets.ts";

type Row = Record<string, unknown>;

const READERS: Readonly<Record<FormatName, (schema: Schema, options: JsonOptions & FormatSettings) => Format>> = {
  json,
  "connect-json": connectJson,
  debezium: json,
  avro,
  "debezium-avro": avro,
  protobuf,
  "json-schema": jsonSchema,
  bytes: () => bytes(),
  text: () => text(),
  csv,
  tsv: (schema, options) => csv(schema, { ...options, delimiter: options.delimiter ?? "\t" }),
  parquet,
};

/** The columns that something else fills, with the reason for refusing a record that has a field of that name. */
function reservedNames(load: LoadOptions, feed: Feed): Record<string, string> {
  const own = (column: string) => `The record has a field "${column}" of its own, and that column`;
  const renames = renamesOf(feed);
  const taken = [...feed.schema.map(({ name }) => name), ...renames.map(([field]) => field)];
  const filled = renames.map(([field, column]) => [column, `${own(column)} is filled from "${field}". Exclude it.`]);
  if (feed.softDelete) filled.push([feed.softDelete, `${own(feed.softDelete)} marks deleted rows. Choose another.`]);
  return Object.fromEntries([
    ...filled.filter(([column]) => among(taken, column) === undefined),
    ...Object.entries(metadataOf(load)).map(([what, column]) => [
      column,
      `${own(column)} holds metadata. Choose another with --metadata ${what}=COLUMN.`,
    ]),
  ]);
}

function formatOf(load: LoadOptions, feed: Feed): Format {
  if (recordFields(load, feed)?.value) return (feed.format === "text" ? text : bytes)({ tombstones: relays(load) });
  const strays = strayColumn(feed);
  const asked = strays === undefined ? (feed.newFields as JsonOptions["newFields"]) : "add";
  const rules = { ...load.values, newFields: asked ?? (feed.owned ? "add" : "refuse"), widen: feed.owned };
  const { decimalStrings, unavailable, ...settings } = load.formatOptions ?? {};
  const maxNameBytes = strays === undefined ? loadTargetOf(load).maxNameBytes : undefined;
  const options = { ...settings, ...rules, maxNameBytes, reserved: reservedNames(load, feed), strays };
  // A database's columns have their types already, so no value is a reason to change one.
  const typed = load.source.kind === "postgres" && { dialect, widen: false };
  let format = READERS[feed.format](feed.schema, { ...options, ...typed });
  const key = feed.keyFields;
  if (isDebezium(feed.format)) {
    const findsKey = feed.mode === "upsert" && feed.key === undefined;
    format = debezium(format as Format<Row>, { key, decimalStrings, unavailable, findsKey });
  } else if ((feed.mode === "upsert" && load.source.kind === "kafka") || relays(load)) {
    format = withTombstones(format as Format<Row>, { key });
  }
  if (feed.paths) format = withPaths(format, Object.values(feed.paths), rules);
  return strays === undefined ? format : withStrays(format, strays, feed.strays);
}

/** `set` makes a topic one of many. */
export function sourceOf(load: LoadOptions, feed: Feed, set: string | undefined): Source<Row> {
  const { source } = load;
  const metadata = metadataOf(load);
  const format = formatOf(load, feed);
  if (source.kind === "postgres") return postgresRecords(source, format, true) as Source<Row>;
  const made =
    source.kind === "kafka"
      ? kafka({ ...source, topic: feed.topic as string, format, metadata, set })
      : file({ ...source, format, metadata });
  return made as unknown as Source<Row>;
}

export function targetOf(load: LoadOptions, feed: Feed): Target {
  const target = loadTargetOf(load);
  const newFields = strayColumn(feed) === undefined ? (feed.newFields as JsonOptions["newFields"]) : undefined;
  const options = {
    ...load.values,
    maxColumns: feed.maxColumns,
    record: recordFields(load, feed),
    newFields: newFields ?? (feed.owned ? "add" : "refuse"),
  };
  if (feed.keyColumns.length === 0) {
    return target.table(feed.table, { ...options, mode: feed.mode === "replace" ? "replace" : "append" });
  }
  return target.table(feed.table, {
    ...options,
    mode: "upsert",
    key: [...feed.keyColumns],
    version: feed.versionColumn,
    softDelete: feed.softDelete,
    waitForParents: feed.waitForParents ?? isDebezium(feed.format),
  });
}
