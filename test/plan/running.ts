import { json } from "../../src/data/formats/json/json.ts";
import type { Type } from "../../src/data/t.ts";
import { pipeline } from "../../src/plan/pipeline.ts";
import type { Stream } from "../../src/plan/stream.ts";
import type { RunOptions } from "../../src/runtime/options.ts";
import { run } from "../../src/runtime/run.ts";
import { MemorySink, MemorySource } from "../../src/testing/index.ts";
import { scratchFolder } from "../support/scratch.ts";

export function recordOf(row: unknown): string {
  return JSON.stringify(row, (_, value) => (typeof value === "bigint" ? Number(value) : value));
}

type Steps<Row> = (stream: Stream<Row>, sink: MemorySink) => Pick<Stream<unknown>, "to"> | undefined;

/** A pipeline from memory to memory. A stream that `steps` returns goes to the table `out`. */
export function trial<Row>(type: Type<Row>, steps: Steps<Row>, rows: readonly unknown[] = []) {
  const source = new MemorySource<Row>({ format: json(type), records: rows.map(recordOf), drains: false });
  const sink = new MemorySink();
  const program = pipeline("trial", (p) => steps(p.from(source), sink)?.to(sink.table("out")));
  let state: string | undefined;
  return {
    source,
    sink,
    program,
    run(options: RunOptions = {}) {
      state ??= scratchFolder();
      return run(program, { state, workers: 1, maxRejected: 1, ...options });
    },
    /** Each dead letter as the record's offset, the step and the reason. */
    letters: () =>
      sink.deadLetters.map(({ origin, step, reason }) => [Number(origin.split("@")[1]), step, reason] as const),
  };
}

/** Runs the steps once, and gives the table `out` and the dead letters. */
export async function results<Row>(
  type: Type<Row>,
  rows: readonly unknown[],
  steps: Steps<Row>,
  options: RunOptions = {},
) {
  const tried = trial(type, steps, rows);
  const outcome = await tried.run(options);
  if (outcome.kind === "failed") throw outcome.error;
  return { rows: tried.sink.rows("out"), letters: tried.letters(), sink: tried.sink };
}
