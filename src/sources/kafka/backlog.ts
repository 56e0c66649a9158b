import type { Backlog } from "../source.ts";

/** How much older than a piece's fetch the confirmation of another partition may be. */
const FRESH_MS = 1000;

/** What one fetch showed of one partition. */
export interface Sighting {
  readonly partition: string;
  readonly hasPieces: boolean;
  /** Nothing lies past what has been fetched, not even an open transaction. */
  readonly atEnd: boolean;
}

type Changes = Record<string, Backlog>;

/** Which partitions stand as caught up, and since when. Every other one stands as behind. */
export class Backlogs {
  readonly #confirmed = new Map<string, number>();

  /**
   * The changes to announce before and after the pieces of one fetch. The broker looked at some time between
   * `sent` and `received`, so a confirmation dates from the first and a piece from the second.
   */
  update(sightings: readonly Sighting[], sent: number, received: number): { before: Changes; after: Changes } {
    const confirmed = this.#confirmed;
    const before: Changes = {};
    const after: Changes = {};
    const demote = (partition: string) => {
      if (confirmed.delete(partition)) before[partition] = "behind";
    };
    for (const { partition, hasPieces, atEnd } of sightings) {
      if (hasPieces || !atEnd) demote(partition);
      else if (confirmed.has(partition)) confirmed.set(partition, sent);
    }
    if (sightings.some(({ hasPieces }) => hasPieces)) {
      for (const [partition, at] of confirmed) if (received - at > FRESH_MS) demote(partition);
    }
    for (const { partition, atEnd } of sightings) {
      if (!atEnd || confirmed.has(partition)) continue;
      confirmed.set(partition, sent);
      after[partition] = "caught-up";
    }
    return { before, after };
  }
}
