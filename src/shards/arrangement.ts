import { randomBytes, randomUUID } from "node:crypto";
import { blankEntry } from "../recovery/claim.ts";
import { fingerprintOf } from "../recovery/fingerprint.ts";
import { survey } from "../recovery/survey.ts";
import type { Approach } from "../runtime/approach.ts";
import type { LedgerEntry } from "../sinks/ledger.ts";
import { isInShare } from "../sources/kafka/position.ts";
import { type Layout, shardsUpTo } from "./layout.ts";
import { pinsOf } from "./placement.ts";
import { requireShardable } from "./plan.ts";
import { commonPlan } from "./site.ts";

type AllPositions = LedgerEntry["positions"];

/** A new layout for a pipeline whose topics have these partitions, by source id. Undefined for one shard. */
export function layoutFor(
  { plan }: Approach,
  count: number,
  topics: Readonly<Record<string, object>>,
  floors: Layout["floors"],
): Layout | undefined {
  if (count === 1) return undefined;
  requireShardable(plan);
  const partitions = Object.entries(topics).map(([id, all]) => [id, Object.keys(all).length]);
  const pins = pinsOf(plan.declared ?? [], Object.fromEntries(partitions));
  return { id: randomBytes(4).toString("hex"), count, pins, floors };
}

/** A blank entry for each shard, with its share of the positions, under a claim that fences all earlier ones. */
export function entriesFor(
  found: Approach,
  layout: Layout | undefined,
  positions: AllPositions,
  from: readonly LedgerEntry[],
) {
  const count = layout?.count ?? 1;
  const claim = { run: randomUUID(), generation: Math.max(0, ...from.map(({ claim }) => claim.generation)) + 1 };
  const fingerprint = fingerprintOf(commonPlan(found, layout));
  return shardsUpTo(count).map((index): LedgerEntry => {
    const shares = Object.entries(positions).map(([id, all]) => [
      id,
      Object.fromEntries(Object.entries(all).filter(([partition]) => isInShare(Number(partition), { index, count }))),
    ]);
    return { ...blankEntry(claim), fingerprint, positions: Object.fromEntries(shares), clocks: layout && {} };
  });
}

/** The first entries of a pipeline of several shards. They are made together, so that a start point is resolved once. */
export async function founding(found: Approach, count: number, from: readonly LedgerEntry[]): Promise<LedgerEntry[]> {
  const { positions, conflicts } = await survey(found, from[0]);
  // The shards find the conflicts themselves, if they get the positions that have them.
  const starts = conflicts.length > 0 ? { ...positions, ...from[0]?.positions } : positions;
  return entriesFor(found, layoutFor(found, count, positions, {}), starts, from);
}
