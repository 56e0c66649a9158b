export interface Pace {
  readonly checkpointEvery: number;
  readonly checkpointBytes: number;
  /** How many turns may be on their way through the workers. */
  readonly turns: number;
}

export interface Facts {
  readonly now: number;
  readonly lastBarrierAt: number;
  readonly lastTurnAt: number;
  /** What the open checkpoint holds. */
  readonly bytes: number;
  readonly turnsUnderWay: number;
  /** A barrier has been dealt, and its checkpoint is not yet through. */
  readonly committing: boolean;
  /** False once all sources have ended, or the run is to stop. */
  readonly reading: boolean;
  /** Something waits for the next checkpoint. */
  readonly hurried?: boolean;
}

export type Move =
  | { readonly kind: "barrier" }
  /** An empty turn, so that operators see the clock move. */
  | { readonly kind: "tick" }
  /** Until that time, or until a fact changes. */
  | { readonly kind: "wait"; readonly until: number };

const TICK_EVERY = 1000;

/** One checkpoint commits while the next one fills, so at most two are held in memory. */
export function nextMove(facts: Facts, pace: Pace): Move {
  const barrierAt = facts.committing ? Infinity : facts.lastBarrierAt + pace.checkpointEvery;
  const urgent = !facts.reading || facts.hurried || facts.bytes >= pace.checkpointBytes;
  if (facts.now >= barrierAt || (urgent && !facts.committing)) return { kind: "barrier" };
  const tickAt = facts.reading && hasRoom(facts, pace) ? facts.lastTurnAt + TICK_EVERY : Infinity;
  if (facts.now >= tickAt) return { kind: "tick" };
  return { kind: "wait", until: Math.min(barrierAt, tickAt) };
}

/** Whether another piece may be dealt. */
export function hasRoom(facts: Facts, pace: Pace): boolean {
  return facts.turnsUnderWay < pace.turns && facts.bytes < pace.checkpointBytes;
}

const FIRST_BYTES = 8 * 1024 * 1024;
const LEAST_BYTES = 1024 * 1024;
/** How long a commit takes, in milliseconds. */
const QUICK = 2000;
const SLOW = 5000;

/**
 * The size at which the next checkpoint is cut, given how the last one went. A transaction can cost the square of its
 * size, as when a key is deleted again and again in it, and a backlog would then only make things worse.
 * A run with much `leisure` starts at the full size, and takes only a commit that outlasts it for slow.
 */
export function nextSize(
  { checkpointBytes: most, leisure = 0 }: { readonly checkpointBytes: number; readonly leisure?: number },
  last?: { readonly size: number; readonly took: number },
): number {
  if (!last) return leisure > SLOW ? most : Math.min(most, FIRST_BYTES);
  const took = last.took / Math.max(1, leisure / SLOW);
  const factor = took < QUICK ? 2 : took > SLOW ? 0.5 : 1;
  return Math.min(most, Math.max(LEAST_BYTES, last.size * factor));
}
