import type { Turn } from "./operator.ts";

/** Follows which partitions of some sources may have unread records. */
export class Backlogs {
  /** By `partitionId`. */
  readonly behind = new Set<string>();
  readonly #sources: readonly string[];
  readonly #unheard: Set<string>;
  readonly #ownPartitions = new Map<string, Set<string>>();
  #last: Turn | undefined;

  constructor(sources: readonly string[]) {
    this.#sources = sources;
    this.#unheard = new Set(sources);
    for (const source of sources) this.#ownPartitions.set(source, new Set());
  }

  /** Whether every source has said which partitions it has. */
  get known(): boolean {
    return this.#unheard.size === 0;
  }

  see(turn: Turn): void {
    const { source, backlog, end } = turn;
    if (turn === this.#last || source === undefined || !this.#sources.includes(source)) return;
    this.#last = turn;
    if (backlog || end) this.#unheard.delete(source);
    const own = this.#ownPartitions.get(source) as Set<string>;
    for (const [partition, state] of Object.entries(backlog ?? {})) {
      const id = partitionId(source, partition);
      for (const set of [this.behind, own]) state === "behind" ? set.add(id) : set.delete(id);
    }
    // A source that ends with `keep` has more for the next run, so what was behind still is.
    if (end === "drain") for (const id of own) this.behind.delete(id);
  }
}

export function partitionId(source: string | undefined, partition: string | undefined): string {
  return JSON.stringify([source, partition]);
}
