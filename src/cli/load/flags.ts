import { InvalidArgumentError, Option } from "commander";
import { COMPRESSIONS as KAFKA_COMPRESSIONS } from "../../clients/kafka/batch.ts";
import type { ValueOptions } from "../../data/types.ts";
import { FORMATS, type FormatSettings, MODES, type TableSettings } from "../../load/options.ts";
import { COMPRESSIONS, type DecimalType, type ParquetOptions } from "../../sinks/files/options.ts";
import type { StartAt } from "../../sources/kafka/start-at.ts";
import { duration, positive, text, timeZone } from "../flags.ts";
import { startAt } from "./start-at.ts";

export interface LoadFlags extends ValueOptions, Omit<FormatSettings, "nullText" | "unavailable">, TableSettings {
  readonly table?: string;
  readonly topics?: string;
  readonly sourceTable?: string;
  readonly sourceQuery?: string;
  readonly sourceKey?: readonly string[];
  readonly config?: string;
  readonly dryRun?: boolean;
  readonly null?: string;
  readonly encoding?: string;
  readonly unavailableValue?: string;
  readonly startAt?: StartAt;
  readonly group?: string;
  readonly metadata?: readonly string[];
  readonly partitionBy?: readonly string[];
  readonly compression?: ParquetOptions["compression"];
  readonly decimals?: DecimalType;
}

function names(value: string): string[] {
  const list = text(value)
    .split(",")
    .map((name) => name.trim());
  if (!list.includes("") && new Set(list).size === list.length) return list;
  throw new InvalidArgumentError("Give names with commas between them, each once.");
}

function newFields(value: string): string {
  if (/^(add|ignore|refuse|jsonb:.+)$/.test(value)) return value;
  throw new InvalidArgumentError("Allowed choices are add, ignore, refuse, jsonb:COLUMN.");
}

function decimalType(value: string): DecimalType {
  if (value === "text") return value;
  const parts = /^(\d+), *(\d+)$/.exec(value);
  if (parts) return [Number(parts[1]), Number(parts[2])];
  throw new InvalidArgumentError("Give a precision and a scale, such as 12,2, or text.");
}

const grouped = (heading: string, options: Option[]) => options.map((option) => option.helpGroup(heading));

/** The options that describe a load, where a pipeline file would use code. */
export function loadOptions(): Option[] {
  return [
    ...grouped("Loading:", [
      new Option("--table <name>", "the target table, created if it is missing; with --topics, a template").argParser(
        text,
      ),
      new Option("--topics <regex>", "load every topic whose whole name matches").argParser(text),
      new Option("--config <file>", "a JSON file with each table's settings").argParser(text),
      new Option("--mode <mode>", "default: append, or upsert for Debezium").choices(MODES),
      new Option("--key <columns>", "what upserts find rows by (default: the table's key)").argParser(names),
      new Option("--version-column <column>", "keeps an older change from replacing a newer").argParser(text),
      new Option("--soft-delete <column>", "marks deleted rows in place of removing them").argParser(text),
      new Option("--new-fields <action>", "for a field with no column: add, ignore, refuse or jsonb:COLUMN").argParser(
        newFields,
      ),
      new Option("--wait-for-parents <time>", "how long a row waits for the one that it refers to").argParser(duration),
      new Option("--max-columns <n>", "add no column past this many (default: 500)").argParser(positive),
      new Option(
        "--metadata <what[=column]>",
        "also store key, partition, offset, timestamp or headers (Kafka), or file or line (files); repeatable",
      ).argParser((value, earlier: readonly string[] = []) => [...earlier, value]),
      new Option(
        "--start-at <where>",
        "where a first run starts: earliest, latest, a time, 0=120,1=98 or group:NAME",
      ).argParser(startAt),
      new Option("--group <id>", "the consumer group that lag tools see").argParser(text),
      new Option("--dry-run", "print the DDL and a sample's refusals, and write nothing"),
    ]),
    ...grouped("Reading PostgreSQL:", [
      new Option("--source-table <name>", "the table or view to read").argParser(text).conflicts("sourceQuery"),
      new Option("--source-query <sql>", "the SELECT to read"),
      new Option("--source-key <columns>", "a unique key to resume by (default: read one snapshot)").argParser(names),
    ]),
    ...grouped("Writing files:", [
      new Option("--partition-by <fields>", "a level of folders for each, such as country,at:date").argParser(names),
      new Option("--compression <codec>", "default: snappy for Parquet, else none").choices([
        ...new Set([...COMPRESSIONS.parquet, ...KAFKA_COMPRESSIONS]),
      ]),
      new Option("--decimals <type>", "Parquet: PRECISION,SCALE or text (default: 38,18)").argParser(decimalType),
    ]),
    ...grouped("Values:", [
      new Option("--epoch-unit <unit>", "the unit of times given as numbers").choices(["s", "ms", "us", "ns"]),
      new Option("--time-zone <zone>", "the zone of times that have none").argParser(timeZone),
      new Option("--date-format <order>", "how to read a date such as 01/02/2024").choices(["dmy", "mdy", "ymd"]),
      new Option("--round", "round values that have more digits than their column"),
    ]),
    ...grouped("Formats:", [
      new Option("--format <format>", "default: by a file's extension, else json").choices(FORMATS),
      new Option("--registry <url>", "the schema registry (default: SCHEMA_REGISTRY_URL)").argParser(text),
      new Option("--decimal-strings", "Debezium without schemas: decimals are sent as text"),
      new Option("--unavailable-value <text>", "Debezium: the placeholder for unchanged large values").argParser(text),
      new Option("--delimiter <char>", "CSV: the separator (default: told from the header)"),
      new Option("--quote <char>", "CSV: what stands around a field, or none"),
      new Option("--decimal-mark <mark>", "CSV: what stands before a number's fraction").choices([".", ","]),
      new Option("--header-line <n>", "CSV: the line that names the columns").argParser(positive),
      new Option("--columns <names>", "CSV: the columns of a file with no header").argParser(names),
      new Option("--null <text>", "CSV: the text that stands for null"),
      new Option("--encoding <name>", "a file's encoding, such as windows-1252").argParser(text),
    ]),
  ];
}
