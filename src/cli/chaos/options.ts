import { InvalidArgumentError, Option } from "commander";
import { duration, repeatable, text, workersOption } from "../flags.ts";

export interface ChaosFlags {
  readonly command?: string;
  readonly seed?: number;
  readonly faults?: readonly string[];
  readonly duration?: number;
  readonly count?: number;
  readonly rate?: number;
  readonly records?: number;
  readonly partitions?: number;
  readonly patience?: number;
  readonly brokers?: readonly string[];
  readonly invariant?: readonly string[];
  readonly sample?: boolean;
  readonly copyTables?: boolean;
  readonly setup?: string;
  readonly nondeterministic?: boolean;
  readonly ledger?: boolean;
  readonly workers?: number;
  readonly checkpointEvery?: number;
  readonly json?: boolean;
  readonly html?: string;
}

export function whole(value: string): number {
  if (/^\d+$/.test(value)) return Number(value);
  throw new InvalidArgumentError("Give a whole number.");
}

function list(value: string): string[] {
  return value.split(",").map((entry) => text(entry).trim());
}

/** Those that mean nothing for `--command`. */
function pipelineOptions(): Option[] {
  return [
    new Option("--sample", "take the input from the real sources (default: make it from their schemas)"),
    new Option("--copy-tables", "make the scratch tables like the real ones"),
    new Option("--setup <file>", "SQL to run in each scratch database first").argParser(text),
    new Option("--nondeterministic", "judge by the invariants, and not against an undisturbed run"),
    new Option("--ledger", "keep the ledger in a scratch database"),
    new Option("--checkpoint-every <time>", "how often to commit (default: 50ms)").argParser(duration),
    Object.assign(workersOption(), { description: "worker threads (default: 1)" }),
  ].map((option) => option.conflicts("command").helpGroup("For a pipeline:"));
}

export function chaosOptions(): Option[] {
  return [
    new Option("--command <command>", "test this shell command, which loads a topic into a table").argParser(text),
    new Option("--seed <n>", "fixes the input and the faults (default: random)").argParser(whole),
    new Option("--faults <names>", "faults or groups, separated by commas (default: all, once each)").argParser(list),
    new Option("--duration <time>", "draw faults at random for this long").argParser(duration),
    new Option("--count <n>", "draw this many faults at random").argParser(whole),
    new Option("--rate <n>", "records a second (default: 2000)").argParser(whole),
    new Option("--records <n>", "produce at least this many records").argParser(whole),
    new Option("--partitions <n>", "of each topic (default: 4, or 1 for a pipeline with state)").argParser(whole),
    new Option("--patience <time>", "how long the loader may take to catch up (default: 60s)").argParser(duration),
    new Option("--brokers <addresses>", "make the scratch topics on this Kafka (default: start one)").argParser(list),
    new Option("--invariant <sql>", "a query that must give true at every read; repeatable").argParser(repeatable),
    new Option("--json", "print the report as JSON"),
    new Option("--html <file>", "also write the report as one page").argParser(text),
    ...pipelineOptions(),
  ];
}
