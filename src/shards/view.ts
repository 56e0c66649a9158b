import type { Plan } from "../plan/plan.ts";
import { placementsOf } from "../runtime/topology.ts";
import type { ShardStanding, StoredClock } from "../sinks/ledger.ts";
import type { KafkaPosition } from "../sources/kafka/kafka.ts";
import { isInShare } from "../sources/kafka/position.ts";
import { own } from "./layout.ts";
import { holdOf } from "./placement.ts";

/** By source id, then by partition. */
export type Ends = Readonly<Record<string, readonly number[]>>;

/** All shards' entries and, read after those, where the topics ended. */
export interface View {
  readonly standings: readonly ShardStanding[];
  readonly ends: Ends;
}

/** An `eventTime` step, the sources that feed it, and the step that holds it back to the slowest shard, if any. */
export interface SharedClock {
  readonly step: string;
  readonly sources: readonly string[];
  readonly hold: string | undefined;
}

export function clocksOf(plan: Plan): SharedClock[] {
  const placements = placementsOf(plan);
  return plan.nodes.flatMap(({ id, ...node }, index) => {
    if (node.kind !== "operator" || node.label !== "eventTime") return [];
    const hold = plan.nodes.find((other) => other.id === holdOf(id))?.id;
    return { step: id, sources: placements[index].sources, hold };
  });
}

export function offsetIn({ entry }: ShardStanding, source: string, partition: number): number {
  return (entry.positions[source]?.[partition] as KafkaPosition | undefined)?.offset ?? 0;
}

export function hasRead({ standings }: View, shard: number, source: string, ends: readonly number[]): boolean {
  const share = { index: shard, count: standings.length };
  return ends.every(
    (end, partition) => !isInShare(partition, share) || offsetIn(standings[shard], source, partition) >= end,
  );
}

function timesOf({ standings }: View, step: string, what: keyof StoredClock): number[] {
  return standings.map(({ entry }) => own(entry.clocks, step)?.[what] ?? -Infinity);
}

/**
 * The watermarks that a shard's steps may go on to, where they are not there yet.
 *
 * A shard that has nothing unread takes on the furthest time of any shard, as an idle partition does in one process.
 * The ends were read after the times, so whatever it reads later was written after the records that gave those. No
 * clocks are compared, and a shard that is down or cut off simply holds time back.
 */
export function heardBy(view: View, shard: number, clocks: readonly SharedClock[]): Record<string, number> {
  const targets = clocks.flatMap(({ step, sources, hold }) => {
    const idle = sources.every((source) => view.ends[source] && hasRead(view, shard, source, view.ends[source]));
    return [
      ...(idle ? [[step, Math.max(...timesOf(view, step, "reach"))] as const] : []),
      ...(hold ? [[hold, Math.min(...timesOf(view, step, "watermark"))] as const] : []),
    ];
  });
  return Object.fromEntries(targets.filter(([step, time]) => time > timesOf(view, step, "watermark")[shard]));
}

/**
 * Whether all shards have read up to `goal`, and nothing that came of it is still on its way. A source that has no goal
 * is a shuffle, and must be read to its end. An outbox is cleared only after its rows are in their topic, so rows that
 * were decided before the view are in an outbox or below the ends.
 */
export function isAtRest(view: View, goal: Ends, clocks: readonly SharedClock[]): boolean {
  return view.standings.every(
    ({ owes }, shard) =>
      !owes &&
      Object.entries({ ...view.ends, ...goal }).every(([source, ends]) => hasRead(view, shard, source, ends)) &&
      Object.keys(heardBy(view, shard, clocks)).length === 0,
  );
}
