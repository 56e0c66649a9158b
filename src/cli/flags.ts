import { InvalidArgumentError, Option } from "commander";
import { messageOf } from "../data/errors.ts";
import { zoneOf } from "../data/read/zone.ts";
import { parseDuration } from "../data/time.ts";
import type { ValueOptions } from "../data/types.ts";

export interface RunFlags {
  readonly name?: string;
  readonly state?: string;
  readonly checkpointEvery?: number;
  readonly workers?: number;
  readonly untilEnd?: boolean;
  readonly follow?: boolean;
  readonly drain?: boolean;
  readonly maxRejected?: number;
  readonly connectTimeout?: number;
}

export type NewFields = "add" | "ignore" | "refuse";

export interface LoadFlags extends ValueOptions {
  readonly table?: string;
  readonly key?: string;
  readonly newFields?: NewFields;
  readonly startAt?: "earliest" | "latest";
  readonly group?: string;
  readonly metadata?: readonly string[];
}

export type Flags = RunFlags &
  LoadFlags & { readonly yes?: boolean; readonly json?: boolean; readonly mermaid?: boolean };

/** Has commander name the option in a parser's complaint. */
function asArgument<T>(parse: () => T): T {
  try {
    return parse();
  } catch (error) {
    throw new InvalidArgumentError(messageOf(error));
  }
}

export function text(value: string): string {
  if (value.trim() === "") throw new InvalidArgumentError("It is empty. Is a shell variable unset?");
  // Otherwise `--table --follow` would create a table of that name.
  if (value.startsWith("--")) throw new InvalidArgumentError("That is another option, so the value is missing.");
  return value;
}

export function duration(value: string): number {
  const milliseconds = asArgument(() => parseDuration(value));
  if (milliseconds >= 1) return milliseconds;
  throw new InvalidArgumentError("The least is 1ms.");
}

function workers(value: string): number {
  if (/^[1-9]\d*$/.test(value)) return Number(value);
  throw new InvalidArgumentError("Give a whole number from 1 up.");
}

function share(value: string): number {
  const [, digits, percent] = /^(\d*\.?\d+)(%?)$/.exec(value) ?? [];
  const result = Number(digits) / (percent ? 100 : 1);
  if (result <= 1) return result;
  throw new InvalidArgumentError("Give a share from 0 to 1, such as 0.1, or a percentage, such as 10%.");
}

function timeZone(value: string): string {
  asArgument(() => zoneOf(value));
  return value;
}

function only(supported: string, what: string): (value: string) => string {
  return (value) => {
    if (value === supported) return value;
    throw new InvalidArgumentError(`The only ${what} that this version supports is ${supported}.`);
  };
}

export function workersOption(): Option {
  return new Option("--workers <n>", "worker threads (default: cores - 1, at most 4)").argParser(workers);
}

/** The options of every command that names a pipeline. */
export function runOptions(): Option[] {
  return [
    new Option("--until-end", "stop at the end seen at start (the default for files)").conflicts("follow"),
    new Option("--follow", "go on until stopped (the default for Kafka)"),
    new Option("--drain", "close all windows when the input ends"),
    new Option("--name <name>", "the name under which progress is kept").argParser(text),
    new Option("--state <dir>", "the folder for local snapshots (default: .onceflow)").argParser(text),
    new Option("--checkpoint-every <time>", "how often to commit (default: 1s)").argParser(duration),
    workersOption(),
    new Option("--max-rejected <share>", "stop if more records than this are refused (default: 50%)").argParser(share),
    new Option("--connect-timeout <time>", "how long to try a server at start (default: 30s)").argParser(duration),
  ].map((option) => option.helpGroup("Running:"));
}

/** The options that describe a load, where a pipeline file would use code. */
export function loadOptions(): Option[] {
  return [
    new Option("--table <name>", "the target table, created if it is missing (required)").argParser(text),
    new Option("--mode <mode>", "append, the only mode").argParser(only("append", "mode")),
    new Option("--key <columns>").hideHelp(),
    new Option("--format <format>", "json, the only format").argParser(only("json", "format")),
    new Option("--new-fields <action>", "for a field with no column").choices(["add", "ignore", "refuse"]),
    new Option(
      "--metadata <what[=column]>",
      "also store key, partition, offset, timestamp or headers (Kafka), or file or line (files); repeatable",
    ).argParser((value, earlier: readonly string[] = []) => [...earlier, value]),
    new Option("--epoch-unit <unit>", "the unit of times given as numbers").choices(["s", "ms", "us", "ns"]),
    new Option("--time-zone <zone>", "the zone of times that have none").argParser(timeZone),
    new Option("--date-format <order>", "how to read a date such as 01/02/2024").choices(["dmy", "mdy", "ymd"]),
    new Option("--round", "round values that have more digits than their column"),
    new Option("--start-at <where>", "where a first run starts in the topic").choices(["earliest", "latest"]),
    new Option("--group <id>", "the consumer group that lag tools see").argParser(text),
  ].map((option) => option.helpGroup("Loading:"));
}
