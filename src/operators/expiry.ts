import type { Flow } from "../plan/step.ts";
import { micros } from "./keyed.ts";

export interface ExpiryOptions {
  /**
   * Forgets a key this long after its newest row: in event time if the stream has it, else by the clock.
   * Default: never.
   */
  readonly expireAfter?: string;
}

/** How long keys are kept, and the field that tells the time if the clock does not. */
export interface Expiry {
  readonly after: number;
  readonly time: string | undefined;
  /** For a signature. Stored times do not depend on `after`, so it may change between runs. */
  readonly text: string;
}

export function expiryOf(flow: Flow, { expireAfter }: ExpiryOptions): Expiry {
  if (expireAfter === undefined) return { after: Infinity, time: undefined, text: "" };
  const text = `, expiring ${flow.time === undefined ? "by the clock" : "in event time"}`;
  return { after: micros(expireAfter, "expireAfter"), time: flow.time, text };
}
