import { InvalidArgumentError, Option } from "commander";
import { messageOf } from "../data/errors.ts";
import { zoneOf } from "../data/read/zone.ts";
import { fromIso, parseDuration } from "../data/time.ts";
import type { BatchFlags } from "./batch/flags.ts";
import { usageError } from "./exit.ts";
import type { LetterFlags } from "./letter-flags.ts";
import type { LoadFlags } from "./load/flags.ts";
import type { ObserveFlags } from "./observe/flags.ts";

export interface RunFlags {
  readonly name?: string;
  readonly state?: string;
  readonly ledger?: string;
  readonly checkpointEvery?: number;
  readonly workers?: number;
  readonly shards?: number;
  readonly sessionTimeout?: number;
  readonly connections?: number;
  readonly untilEnd?: boolean;
  readonly follow?: boolean;
  readonly drain?: boolean;
  readonly maxRejected?: number;
  readonly connectTimeout?: number;
}

export type Flags = RunFlags &
  BatchFlags &
  ObserveFlags &
  LetterFlags &
  LoadFlags & {
    readonly yes?: boolean;
    readonly json?: boolean;
    readonly mermaid?: boolean;
    readonly to?: string;
    readonly keep?: readonly string[];
    readonly by?: string;
  };

/** Has commander name the option in a parser's complaint. */
export function asArgument<T>(parse: () => T): T {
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

/** For an option that can be given several times. */
export const repeatable = (value: string, earlier: readonly string[] = []) => [...earlier, text(value)];

export function duration(value: string): number {
  const milliseconds = asArgument(() => parseDuration(value));
  if (milliseconds >= 1) return milliseconds;
  throw new InvalidArgumentError("The least is 1ms.");
}

export function instant(value: string): string {
  try {
    fromIso(value);
    return value;
  } catch {
    throw new InvalidArgumentError("Give a time with its offset, such as 2024-05-01T00:00:00Z.");
  }
}

export function positive(value: string): number {
  if (/^[1-9]\d*$/.test(value)) return Number(value);
  throw new InvalidArgumentError("Give a whole number from 1 up.");
}

function postgresUrl(value: string): string {
  if (/^postgres(ql)?:\/\//i.test(value)) return value;
  // Commander would repeat the value, with any password in it.
  throw usageError("--ledger must be a URL such as postgres://user@host:5432/database.");
}

function share(value: string): number {
  const [, digits, percent] = /^(\d*\.?\d+)(%?)$/.exec(value) ?? [];
  const result = Number(digits) / (percent ? 100 : 1);
  if (result <= 1) return result;
  throw new InvalidArgumentError("Give a share from 0 to 1, such as 0.1, or a percentage, such as 10%.");
}

export function timeZone(value: string): string {
  asArgument(() => zoneOf(value));
  return value;
}

export function workersOption(): Option {
  return new Option("--workers <n>", "worker threads (default: cores - 1, at most 4)").argParser(positive);
}

export function rewindOptions(): Option[] {
  return [
    new Option("--to <time>", "a time with its offset, or start")
      .argParser((value) => (value === "start" ? value : instant(value)))
      .makeOptionMandatory(),
    new Option("--keep <table>", "leave this table as it is (can be repeated)").argParser(repeatable),
    new Option("--by <field>", "the field that tells a row's time, if there is no event time").argParser(text),
  ];
}

/** The options of every command that names a pipeline. */
export function runOptions(): Option[] {
  return [
    new Option("--until-end", "stop at the end seen at start (the default for files)").conflicts("follow"),
    new Option("--follow", "go on until stopped (the default for Kafka)"),
    new Option("--drain", "close all windows when the input ends"),
    new Option("--name <name>", "the name under which progress is kept").argParser(text),
    new Option("--state <dir>", "the folder for local snapshots (default: .onceflow)").argParser(text),
    new Option(
      "--ledger <url>",
      "the PostgreSQL database that keeps the ledger (default: the target, or --state)",
    ).argParser(postgresUrl),
    new Option("--checkpoint-every <time>", "how often to commit (default: 1s, or 60s into files)").argParser(duration),
    workersOption(),
    new Option("--shards <n>", "share this many shards with other processes that run the same command").argParser(
      positive,
    ),
    new Option("--session-timeout <time>", "how long a silent process keeps its shards (default: 10s)").argParser(
      duration,
    ),
    new Option("--connections <n>", "how many shards of a process write at once (default: 4)").argParser(positive),
    new Option("--max-rejected <share>", "stop if more records than this are refused (default: 50%)").argParser(share),
    new Option("--connect-timeout <time>", "how long to try a server at start (default: 30s)").argParser(duration),
  ].map((option) => option.helpGroup("Running:"));
}
