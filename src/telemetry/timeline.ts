import type { Phase, RunEvent } from "../runtime/events.ts";

/** Times are in milliseconds since 1970. */
export interface Stretch {
  readonly phase: Phase;
  readonly start: number;
  end: number;
  /** Less than from start to end for staging, which comes in many writes. */
  spent: number;
}

export interface Setback {
  readonly at: number;
  readonly code: string;
  readonly message: string;
}

/** A checkpoint, a start or a recovery, once it is over. */
export interface Episode {
  readonly kind: "checkpoint" | "start" | "recovery";
  readonly epoch: number;
  readonly start: number;
  readonly end: number;
  readonly phases: readonly Stretch[];
  /** What a recovery got over, or what ended a checkpoint. */
  readonly setbacks: readonly Setback[];
  readonly failed: boolean;
  readonly facts: Readonly<Record<string, string | number>>;
}

const STARTING: readonly Phase[] = ["claim", "restore", "replay"];
const SETBACKS_KEPT = 32;

class Phases {
  readonly stretches = new Map<Phase, Stretch>();
  facts: Episode["facts"] = {};
  readonly #begun = new Map<Phase, number>();

  note(phase: Phase, edge: "before" | "after", now: number): void {
    // A barrier that found nothing to commit is followed by another of the same epoch.
    if (edge === "before" && phase === "barrier") this.stretches.delete(phase);
    const stretch = this.stretches.get(phase) ?? { phase, start: now, end: now, spent: 0 };
    this.stretches.set(phase, stretch);
    if (edge === "before") this.#begun.set(phase, now);
    else {
      stretch.end = now;
      stretch.spent += now - (this.#begun.get(phase) ?? now);
      this.#begun.delete(phase);
    }
  }

  /** Ends those that are still open. */
  cut(now: number): Stretch[] {
    for (const phase of [...this.#begun.keys()]) this.note(phase, "after", now);
    return [...this.stretches.values()].sort((a, b) => a.start - b.start);
  }
}

/** Gathers one shard's phase events into episodes. A barrier with nothing to commit makes none. */
export class Timeline {
  readonly #ended: (episode: Episode) => void;
  readonly #checkpoints = new Map<number, Phases>();
  #starting = new Phases();
  #began: number | undefined;
  #setbacks: Setback[] = [];
  #started = false;

  constructor(now: number, ended: (episode: Episode) => void) {
    this.#began = now;
    this.#ended = ended;
  }

  event(event: RunEvent, now: number): void {
    if (event.kind === "phase") this.#phase(event, now);
    else if (event.kind === "checkpoint") {
      const { checkpoint, added } = event;
      this.#phasesOf(checkpoint.epoch).facts = { id: checkpoint.id, ...added };
    } else if (event.kind === "recovering") this.fail(event.error, now);
    else if (event.kind === "started") {
      this.#checkpoints.clear();
      this.#endStart(event.from?.epoch ?? 0, { state: event.state, workers: event.workers }, false, now);
      this.#started = true;
    }
  }

  /** An error has ended the attempt or, if `last`, the run. */
  fail({ code, message }: Omit<Setback, "at">, now: number, last = false): void {
    const setback = { at: now, code, message };
    for (const [epoch, { stretches }] of this.#checkpoints) {
      if (stretches.has("prepare")) this.#endCheckpoint(epoch, now, stretches.has("acknowledge") ? [] : [setback]);
    }
    this.#checkpoints.clear();
    if (last && this.#began === undefined) return;
    this.#began ??= now;
    if (this.#setbacks.length < SETBACKS_KEPT) this.#setbacks.push(setback);
    if (last) this.#endStart(0, {}, true, now);
    else this.#starting = new Phases();
  }

  #phase({ phase, edge, epoch }: Extract<RunEvent, { kind: "phase" }>, now: number): void {
    if (STARTING.includes(phase)) {
      this.#began ??= now;
      this.#starting.note(phase, edge, now);
    } else if (phase !== "acknowledge" || this.#checkpoints.has(epoch)) {
      this.#phasesOf(epoch).note(phase, edge, now);
      // A source that is slow to acknowledge is told only of the newest checkpoint.
      const through = edge === "before" ? 0 : phase === "acknowledge" ? epoch : phase === "follow" ? epoch - 1 : 0;
      for (const open of [...this.#checkpoints.keys()]) if (open <= through) this.#endCheckpoint(open, now, []);
    }
  }

  #phasesOf(epoch: number): Phases {
    const phases = this.#checkpoints.get(epoch) ?? new Phases();
    this.#checkpoints.set(epoch, phases);
    return phases;
  }

  #endCheckpoint(epoch: number, now: number, setbacks: readonly Setback[]): void {
    const open = this.#phasesOf(epoch);
    this.#checkpoints.delete(epoch);
    const phases = open.cut(now);
    const [start, end] = [phases[0]?.start ?? now, Math.max(...phases.map(({ end }) => end))];
    const failed = setbacks.length > 0;
    this.#ended({ kind: "checkpoint", epoch, start, end, phases, setbacks, failed, facts: open.facts });
  }

  #endStart(epoch: number, facts: Episode["facts"], failed: boolean, now: number): void {
    const setbacks = this.#setbacks;
    const kind = this.#started && setbacks.length > 0 ? "recovery" : "start";
    const phases = this.#starting.cut(now);
    this.#ended({ kind, epoch, start: this.#began ?? now, end: now, phases, setbacks, failed, facts });
    this.#starting = new Phases();
    this.#began = undefined;
    this.#setbacks = [];
  }
}

/** How long a checkpoint took from its barrier until every sink had it, in milliseconds. */
export function commitTime({ phases }: Episode): number {
  const counted = phases.filter(({ phase }) => phase !== "stage" && phase !== "acknowledge");
  return counted.length === 0 ? 0 : Math.max(...counted.map(({ end }) => end)) - counted[0].start;
}
