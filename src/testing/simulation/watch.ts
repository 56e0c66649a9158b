import type { MemoryContents } from "../memory-sink.ts";
import type { Stage } from "../stage.ts";

/** Looks at the sinks and sources after every call, as a reader that never stops polling would. */
export class Watch {
  readonly problems = new Set<string>();
  /** Every state that the lead has been in, less those that a failover lost. */
  readonly leadHistory: MemoryContents[];
  readonly #stage: Stage;
  /** By source and partition, the furthest position ever decided. */
  readonly #decided = new Map<string, number>();
  readonly #decidedIds = new Set<string | undefined>([undefined]);

  constructor(stage: Stage) {
    this.#stage = stage;
    this.leadHistory = [stage.sinks[0].contents];
  }

  look(): void {
    const [lead, ...followers] = this.#stage.sinks;
    const before = this.leadHistory[this.leadHistory.length - 1];
    if (lead.contents !== before) this.#leadChanged(before, lead.contents);
    for (const follower of followers) {
      if (!this.#decidedIds.has(follower.contents.held.id))
        this.problems.add("A follower holds a checkpoint that was never decided.");
    }
    for (const { id, acknowledged } of this.#stage.sources.values()) {
      for (const [partition, position] of Object.entries(acknowledged)) {
        if (position > (this.#decided.get(`${id} ${partition}`) ?? 0)) this.problems.add("Offsets lead the output.");
      }
    }
  }

  #leadChanged(before: MemoryContents, now: MemoryContents): void {
    this.leadHistory.push(now);
    const { checkpoint, positions = {}, claim } = now.books.entry ?? {};
    const earlier = before.books.entry;
    if (checkpoint?.id === earlier?.checkpoint?.id) {
      if (now.written !== before.written) this.problems.add("A reader saw rows that are of no checkpoint.");
    } else if (checkpoint?.parent !== earlier?.checkpoint?.id || claim?.run !== earlier?.claim.run) {
      this.problems.add("A copy that was fenced decided a checkpoint.");
    }
    this.#decidedIds.add(checkpoint?.id);
    for (const [id, partitions] of Object.entries(positions)) {
      for (const [partition, position] of Object.entries(partitions)) {
        const key = `${id} ${partition}`;
        this.#decided.set(key, Math.max(position as number, this.#decided.get(key) ?? 0));
      }
    }
  }
}
