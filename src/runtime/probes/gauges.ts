import type { Chart } from "./chart.ts";

/**
 * One worker's figures, in memory that it shares with the main thread. The worker writes them once a call, so they
 * cost no message, and can be read while it is busy.
 */
export interface Gauges {
  /** What `Halt` looks at: 0, `NUDGE`, or the number of the round in which the debugger wants rows held. */
  readonly flag: Int32Array;
  /** Counts the starts and ends of operators' calls, so it is odd during one. */
  readonly calls: Float64Array;
  /** By step, the rows taken, and those given on each output. */
  readonly taken: Float64Array;
  readonly given: readonly Float64Array[];
  /** By step. A loop's are with its first step. Milliseconds spent in calls, and 1 while it waits for something. */
  readonly busy: Float64Array;
  readonly waiting: Float64Array;
  readonly watermark: Float64Array;
  readonly stateBytes: Float64Array;
  /** Of a sink, the share of its credit that its target has yet to take. */
  readonly unwritten: Float64Array;
  /** By edge, the share of its credit that is in use. */
  readonly fill: Float64Array;
}

/** Asks a long call to return, so that its rows are counted, and to show that it does not hang. */
export const NUDGE = -1;

export function gaugesFor({ steps, edges }: Chart): Gauges {
  const shared = (length: number) => new Float64Array(new SharedArrayBuffer(8 * length));
  return {
    // A cache line of its own, since a loop reads it on each row.
    flag: new Int32Array(new SharedArrayBuffer(192), 64, 1),
    calls: shared(1),
    taken: shared(steps.length),
    given: steps.map(({ outputs }) => shared(outputs)),
    busy: shared(steps.length),
    waiting: shared(steps.length),
    watermark: shared(steps.length).fill(-Infinity),
    stateBytes: shared(steps.length),
    unwritten: shared(steps.length),
    fill: shared(edges.length),
  };
}
