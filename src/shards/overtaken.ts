import type { ShardStanding } from "../sinks/ledger.ts";
import { type Ends, hasRead, offsetIn, type View } from "./view.ts";

export const epochOf = ({ entry }: ShardStanding) => entry.checkpoint?.epoch ?? 0;

/** Whether a shard of another process has read past `goal`, so that the pipeline may never come to rest. */
export function isOvertaken({ standings }: View, goal: Ends, held: readonly number[]): boolean {
  return standings.some(
    (standing, shard) =>
      !held.includes(shard) &&
      Object.entries(goal).some(([source, ends]) =>
        ends.some((end, partition) => offsetIn(standing, source, partition) > end),
      ),
  );
}

/**
 * Is given one view after another, and ends once the records before `goal` have come through every shuffle and outbox,
 * whatever comes behind them. No row crosses a shuffle twice, and a checkpoint is decided only when the followers have
 * the one before.
 */
export function* passage(goal: Ends, shuffles: readonly string[], first: View): Generator<void, void, View> {
  let [view, due] = [first, goal];
  const hasAll = (shard: number) => Object.entries(due).every(([source, ends]) => hasRead(view, shard, source, ends));
  for (let crossed = 0; crossed <= shuffles.length; crossed++) {
    while (![...view.standings.keys()].every(hasAll)) view = yield;
    const epochs = view.standings.map(epochOf);
    while (view.standings.some((standing, shard) => standing.owes && epochOf(standing) <= epochs[shard])) view = yield;
    due = Object.fromEntries(shuffles.map((id) => [id, view.ends[id]]));
  }
}
