import type { RegistryOptions } from "../clients/registry/formats.ts";
import { OnceflowError } from "../data/errors.ts";
import type { ValueOptions } from "../data/types.ts";
import type { ParquetOptions } from "../sinks/files/options.ts";
import type { LoadTarget } from "../sinks/tables.ts";
import type { KafkaOptions } from "../sources/kafka/kafka.ts";
import type { PostgresInput } from "../sources/postgres/postgres.ts";

export const MODES = ["append", "upsert", "replace"] as const;

export const FORMATS = [
  "json",
  "connect-json",
  "debezium",
  "avro",
  "debezium-avro",
  "protobuf",
  "json-schema",
  "bytes",
  "text",
  "csv",
  "tsv",
  "parquet",
] as const;

export type FormatName = (typeof FORMATS)[number];

/** What a field with no column does. `jsonb:COLUMN` gathers all such fields in that column. */
export type NewFields = "add" | "ignore" | "refuse" | `jsonb:${string}`;

/** What can be set for all tables of a load, and for each. */
export interface TableSettings {
  /** Default: `upsert` for Debezium, else `append`. */
  readonly mode?: (typeof MODES)[number];
  /** The columns that an upsert finds rows by. Default: Debezium's message key, else the table's key. */
  readonly key?: readonly string[];
  /** A column whose value only rises, which keeps an older change from replacing a newer one. */
  readonly versionColumn?: string;
  /** A column that marks a deleted row, which then stays in the table. */
  readonly softDelete?: string;
  /** How long, in milliseconds, a change that a foreign key refuses waits. Default: ten minutes for Debezium, else 0. */
  readonly waitForParents?: number;
  /** No column is added to a table that has this many. Default: 500. */
  readonly maxColumns?: number;
  /** Default: by a file's extension, else `json`. */
  readonly format?: FormatName;
  /** Default: `add` for a table that Onceflow creates, else `refuse`. */
  readonly newFields?: NewFields;
  /** The column for each field, such as `{ userId: "user_id" }`. */
  readonly rename?: Readonly<Record<string, string>>;
  /** The nested value for each column, such as `{ city: "address.city" }`. */
  readonly paths?: Readonly<Record<string, string>>;
  /** Fields to leave out. */
  readonly exclude?: readonly string[];
}

export interface TableEntry extends TableSettings {
  /** The topic that goes to this table, whatever the template makes of its name. */
  readonly topic?: string;
}

type KafkaInput = Omit<KafkaOptions<unknown>, "topic" | "format" | "metadata" | "set">;

export type LoadSource =
  | (KafkaInput & {
      readonly kind: "kafka";
      readonly topic?: string;
      /** In place of `topic`: a regular expression that must match a topic's whole name. */
      readonly topics?: string;
    })
  | (PostgresInput & { readonly kind: "postgres" })
  | { readonly kind: "file"; readonly path: string; readonly encoding?: string };

/** The options of single formats. */
export interface FormatSettings {
  readonly registry?: string | RegistryOptions;
  readonly decimalStrings?: boolean;
  readonly unavailable?: string;
  readonly delimiter?: string;
  readonly decimalMark?: "." | ",";
  readonly headerLine?: number;
  readonly columns?: readonly string[];
  readonly nullText?: string;
  readonly quote?: string;
}

export interface LoadOptions extends TableSettings {
  readonly source: LoadSource;
  /** As on the command line, such as a PostgreSQL URL, or a plugin's own. */
  readonly target: string | LoadTarget | undefined;
  /** With `topics` it is a template, in which `{topic}` is the topic and `{1}` or `{name}` a group of the pattern. */
  readonly table: string;
  /** Each table's own settings, by its name. */
  readonly tables?: Readonly<Record<string, TableEntry>>;
  /** The column for each kind of the source's metadata. */
  readonly metadata?: Readonly<Record<string, string>>;
  readonly values?: ValueOptions;
  readonly formatOptions?: FormatSettings;
  /** For a target of Parquet or JSON Lines files. */
  readonly files?: Omit<ParquetOptions, keyof ValueOptions>;
}

export function badLoad(message: string, code = "BAD_LOAD"): OnceflowError {
  return new OnceflowError("usage", code, message);
}

export const isDebezium = (format: FormatName) => format === "debezium" || format === "debezium-avro";

/** The column that gathers fields which have none, if there is one. */
export function strayColumn({ newFields }: TableSettings): string | undefined {
  return /^jsonb:(.+)$/.exec(newFields ?? "")?.[1];
}
