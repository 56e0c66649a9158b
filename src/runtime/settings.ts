import { availableParallelism } from "node:os";
import { badOption } from "../data/errors.ts";
import { KEY_GROUPS } from "../state/state.ts";
import type { RunOptions } from "./options.ts";

const MiB = 1024 * 1024;

const NUMBERS = {
  // Their standards depend on the sinks.
  checkpointEvery: { standard: undefined, least: 1, most: Infinity },
  checkpointBytes: { standard: undefined, least: 1, most: Infinity },
  workers: { standard: Math.min(4, Math.max(1, availableParallelism() - 1)), least: 1, most: KEY_GROUPS / 2 },
  maxRejected: { standard: 0.5, least: 0, most: 1 },
  stateMemory: { standard: 192 * MiB, least: 1, most: Infinity },
  bufferBytes: { standard: 4 * MiB, least: 1, most: Infinity },
  pauseCheckEvery: { standard: 1, least: 1, most: 2 ** 20 },
  connectTimeout: { standard: 30_000, least: 0, most: Infinity },
};

const WHOLE = ["workers", "pauseCheckEvery"];

type NumberName = keyof typeof NUMBERS;

/** The options of a run, checked and with their defaults. */
export type Settings = RunOptions &
  Required<Pick<RunOptions, Exclude<NumberName, `checkpoint${string}`> | "state" | "optimize">>;

export function settle(options: RunOptions): Settings {
  const numbers = Object.entries(NUMBERS).map(([name, { standard, least, most }]) => {
    const value = options[name as NumberName] ?? standard;
    if (value === undefined) return [name, value];
    if (value >= least && value <= most && (!WHOLE.includes(name) || Number.isInteger(value))) return [name, value];
    const range = most === Infinity ? `at least ${least}` : `from ${least} to ${most}`;
    throw badOption(`${name} must be ${range}, and is ${value}.`);
  });
  return {
    ...options,
    ...Object.fromEntries(numbers),
    state: options.state ?? ".onceflow",
    optimize: options.optimize ?? true,
  };
}
