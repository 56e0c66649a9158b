import type { Sink } from "../sinks/sink.ts";
import type { RunOptions } from "./options.ts";

const STANDARD = { checkpointEvery: 1000, checkpointBytes: 32 * 1024 * 1024 };

export interface Rhythm {
  readonly checkpointEvery: number;
  /** The size that checkpoints may grow to. */
  readonly checkpointBytes: number;
  /** How long a commit may take, in milliseconds, because a sink wants checkpoints that are few and large. */
  readonly leisure: number;
}

/** The user's choice, else the largest that a sink prefers, else the standard, in no more bytes than are `ample`. */
export function rhythmOf(options: RunOptions, sinks: readonly Sink[], ample = Infinity): Rhythm {
  const standard = { ...STANDARD, checkpointBytes: Math.min(ample, STANDARD.checkpointBytes) };
  const chosen = (name: keyof typeof STANDARD) => {
    const preferred = sinks.flatMap(({ prefers }) => prefers?.[name] ?? []);
    return options[name] ?? (preferred.length > 0 ? Math.max(...preferred) : standard[name]);
  };
  const checkpointEvery = chosen("checkpointEvery");
  const leisure = sinks.some(({ prefers }) => prefers) ? checkpointEvery : 0;
  return { checkpointEvery, checkpointBytes: chosen("checkpointBytes"), leisure };
}
