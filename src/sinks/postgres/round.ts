import type { Connection } from "../../clients/postgres/connection.ts";
import type { DeadLetter } from "../ledger.ts";
import type { Closing } from "../sink.ts";
import type { OrdinalRefusal } from "./staging.ts";
import type { Staged } from "./statements.ts";
import type { Targets } from "./targets.ts";

export interface Write {
  /** The ordinal of its first row. */
  readonly first: number;
  readonly rows: number;
}

/** A checkpoint whose rows are staged. */
export interface Round {
  readonly connection: Connection;
  readonly targets: Targets;
  readonly staged: readonly Staged[];
  readonly writes: readonly Write[];
  readonly closing: Closing | undefined;
}

export interface RoundOutcome {
  /** Its own rows that were refused. */
  readonly refused: readonly OrdinalRefusal[];
  /** Those from shelves. */
  readonly overdue: readonly DeadLetter[];
}

/** Finds the write and the row for each of rising ordinals. */
export function placesOf<T extends { readonly ordinal: number }>(writes: readonly Write[], items: readonly T[]) {
  let write = 0;
  return items.map(({ ordinal, ...rest }) => {
    while (writes[write + 1]?.first <= ordinal) write++;
    return { write, row: ordinal - writes[write].first, ...rest };
  });
}
