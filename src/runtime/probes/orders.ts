import type { Condition } from "./condition.ts";
import type { Gauges } from "./gauges.ts";

// What the main thread and an observed worker say to each other.

/** Stops before a step takes a row that meets the condition or, with none, any row. */
export interface Breakpoint {
  readonly id: number;
  readonly step: string;
  readonly when?: Condition;
}

/** A row that a step is about to take. */
export interface Stop {
  readonly step: string;
  readonly worker: number;
  /** The id of the breakpoint that the row meets, if any. */
  readonly breakpoint: number | undefined;
  readonly partition: string | undefined;
  /** Its place in the batch in hand, from 0, and that batch's length. */
  readonly index: number;
  readonly length: number;
  /** Its fields, as user functions see them, and as JSON. */
  readonly row: Readonly<Record<string, unknown>>;
  readonly json: string;
  /** At a keyed step: the row's key, and what the step holds for it, which is undefined for a new key. */
  readonly key: Readonly<Record<string, unknown>> | undefined;
  readonly state: unknown;
}

/** What became of the row that was stepped over. */
export interface Passage {
  /** The first rows that the step gave for it, as JSON. */
  readonly gave: readonly string[];
  readonly refused: string | undefined;
}

/** A round lasts from one resumption to the next. Its number tells late reports and flags from current ones. */
export interface Orders {
  readonly round: number;
  readonly breakpoints: readonly Breakpoint[];
  /** Stop before the next row of this step. */
  readonly next?: string;
}

export interface ObserveSetup {
  readonly gauges: Gauges;
  readonly checkEvery: number;
  readonly samples: boolean;
  readonly orders: Orders;
}

export type ToObserver =
  /** With `pass`, the row in hand goes on whatever breakpoint it meets. */
  | { readonly kind: "go"; readonly orders: Orders; readonly pass: boolean }
  /** The step in hand takes its row and goes on to its next, while the others stand. */
  | { readonly kind: "step"; readonly orders: Orders }
  /** The flag has been raised, which an idle worker would not notice. */
  | { readonly kind: "halt" };

export type FromObserver =
  /** With no `stop`, the worker has no row, and will hold the first that comes. A passage ends a step. */
  | { readonly kind: "stopped"; readonly round: number; readonly stop?: Stop; readonly passage?: Passage }
  | { readonly kind: "sample"; readonly step: string; readonly output: number; readonly rows: readonly string[] };
