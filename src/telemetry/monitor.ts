import type { Outcome, RunEvent } from "../runtime/events.ts";
import { Standing } from "./standing.ts";
import { type Episode, Timeline } from "./timeline.ts";

export interface Health {
  readonly ok: boolean;
  /** A few words, which hold nothing from a record or a server. */
  readonly why: string;
}

const wallClock = () => performance.timeOrigin + performance.now();

/** Folds a run's events into how each of its shards stands. Metrics, probes and the dashboard all read this. */
export class Monitor {
  pipeline: string;
  readonly shards = new Map<number, Standing>();
  /** A last checkpoint has been asked for, or the run is over. */
  stopping = false;
  readonly #timelines = new Map<number, Timeline>();
  readonly #listeners: ((episode: Episode, shard: number) => void)[] = [];
  #began = wallClock();
  /** Undefined unless the run is sharded. */
  #member: boolean | undefined;

  constructor(pipeline: string) {
    this.pipeline = pipeline;
  }

  /** The shards that this process runs now. */
  get held(): Standing[] {
    return [...this.shards.values()].filter(({ phase }) => phase !== "left");
  }

  get standby(): boolean {
    return !!this.#member && this.held.length === 0;
  }

  onEpisode(listener: (episode: Episode, shard: number) => void): void {
    this.#listeners.push(listener);
  }

  event(event: RunEvent): void {
    const { shard = 0 } = event;
    if ("pipeline" in event) this.pipeline = event.pipeline;
    if (event.kind === "shards") this.#dealt(event.held, event.member);
    // A process that has shards says things of its own too, which are no shard's.
    if (event.shard === undefined && (this.#member !== undefined || event.kind === "notice")) return;
    this.#standingOf(shard).event(event, Date.now());
    this.#timelines.get(shard)?.event(event, wallClock());
  }

  end(outcome: Outcome): void {
    this.stopping = true;
    if (outcome.kind !== "failed") return;
    for (const timeline of this.#timelines.values()) timeline.fail(outcome.error, wallClock(), true);
  }

  /** An outage is no reason to restart, so only a worker that is stuck in one call fails this. */
  liveness(hungAfter: number): Health {
    const hung = this.held.some(({ flow }) => (flow?.longestCall ?? 0) >= hungAfter);
    return hung ? { ok: false, why: "a worker hangs" } : { ok: true, why: "live" };
  }

  get readiness(): Health {
    const { held } = this;
    if (this.stopping) return { ok: false, why: "stopping" };
    if (this.standby) return { ok: true, why: "standby" };
    if (held.some(({ error }) => error)) return { ok: false, why: "recovering" };
    const reading = held.length > 0 && held.every(({ phase }) => phase === "reading");
    return reading ? { ok: true, why: "ready" } : { ok: false, why: "starting" };
  }

  #dealt(held: readonly number[], member: boolean): void {
    this.#member = member;
    this.#began = wallClock();
    for (const [shard, standing] of this.shards) {
      if (held.includes(shard)) continue;
      standing.leave();
      this.#timelines.delete(shard);
    }
    for (const shard of held) {
      const standing = this.#standingOf(shard);
      if (standing.phase === "left") standing.phase = "starting";
    }
  }

  #standingOf(shard: number): Standing {
    const standing = this.shards.get(shard) ?? new Standing();
    this.shards.set(shard, standing);
    if (!this.#timelines.has(shard)) {
      const tell = (episode: Episode) => {
        for (const listener of this.#listeners) listener(episode, shard);
      };
      this.#timelines.set(shard, new Timeline(this.#began, tell));
    }
    return standing;
  }
}
