import { expect } from "vitest";
import {
  type DeadLetterOptions,
  deadLetters,
  type Program,
  type ReplayOptions,
  type RunEvent,
  type RunOptions,
  replayDeadLetters,
  run,
} from "../../src/index.ts";
import type { Database } from "../support/database.ts";
import { withAdmin } from "../support/kafka.ts";
import { until } from "../support/poll.ts";
import { releaseAfterTest, scratchFolder } from "../support/scratch.ts";

const usual = () => ({ state: scratchFolder(), workers: 2, maxRejected: 1 });

export async function runToEnd(program: Program, options: RunOptions = {}) {
  const outcome = await run(program, { ...usual(), until: "end", ...options });
  expect(outcome.kind === "failed" ? outcome.error : outcome.kind).toBe("done");
  return outcome;
}

/** Follows the input until `stop` is called. */
export async function follow(program: Program, options: RunOptions = {}) {
  const stopper = new AbortController();
  const events: RunEvent["kind"][] = [];
  const onEvent = ({ kind }: RunEvent) => void events.push(kind);
  const ended = run(program, {
    ...usual(),
    until: "follow",
    checkpointEvery: 50,
    signal: stopper.signal,
    onEvent,
    ...options,
  });
  const stop = () => {
    stopper.abort();
    return ended;
  };
  releaseAfterTest(stop);
  await until("the start", () => events.includes("started"));
  return { stop, ended, events };
}

export function replay(program: Program, options: ReplayOptions = {}) {
  return replayDeadLetters(program, { ...usual(), patience: 0, ...options });
}

/** Has Kafka delete the first partition's records before an offset. */
export function expire(topic: string, offset: number): Promise<void> {
  return withAdmin(async (admin) => {
    await admin.fetchTopicOffsets(topic);
    await admin.deleteTopicRecords({ topic, partitions: [{ partition: 0, offset: String(offset) }] });
  });
}

export async function all<T>(items: AsyncIterable<T>): Promise<T[]> {
  const found: T[] = [];
  for await (const item of items) found.push(item);
  return found;
}

export const lettersOf = (program: Program, options?: DeadLetterOptions) => all(deadLetters(program, options));

/** Each row's values, with spaces between, sorted. */
export async function rows(db: Database, query: string): Promise<string[]> {
  return (await db.query(query)).map((row) => Object.values(row).join(" ")).sort();
}
