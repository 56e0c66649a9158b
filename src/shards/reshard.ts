import { randomUUID } from "node:crypto";
import { OnceflowError } from "../data/errors.ts";
import { status } from "../runtime/commands.ts";
import type { Program, RunOptions } from "../runtime/options.ts";
import { NOTHING } from "../runtime/run-state.ts";
import type { LedgerEntry, Past } from "../sinks/ledger.ts";
import { entriesFor, layoutFor } from "./arrangement.ts";
import { bySource } from "./commands.ts";
import { drain } from "./drain.ts";
import { forgetFollowers } from "./followers.ts";
import { plus } from "./hand.ts";
import { type Layout, own, shardsUpTo } from "./layout.ts";
import { checkShardOptions } from "./options.ts";
import { isClock } from "./placement.ts";
import { commonPlan } from "./site.ts";
import { mover } from "./state.ts";
import { trim } from "./trim.ts";
import { requireStopped, running, type Visit, visit } from "./visit.ts";

export interface Resharded {
  readonly pipeline: string;
  /** Undefined if the pipeline has never run, so that its first run chooses. */
  readonly from: number | undefined;
  readonly to: number;
}

function cannotReshard(why: string): OnceflowError {
  return new OnceflowError("fatal", "CANNOT_RESHARD", `${why} Nothing was changed.`);
}

/** For each `eventTime` step, the lowest watermark of any shard. No window after it has closed anywhere. */
function floorsOf({ found }: Visit, from: readonly LedgerEntry[]): Layout["floors"] {
  const floors = (found.plan.declared ?? []).filter(isClock).map(({ id }) => {
    const watermarks = from.map(({ clocks, past }) =>
      clocks ? own(clocks, id)?.watermark : own(past?.watermarks, id),
    );
    return [id, Math.min(...watermarks.map((watermark) => watermark ?? -Infinity))] as const;
  });
  return Object.fromEntries(floors.filter(([, floor]) => floor > -Infinity));
}

/**
 * An old shard keeps its checkpoint's id, which its followers hold. With no parent, that checkpoint is also next for a
 * follower that holds none: a new shuffle, or that of a new shard. So no follower has to change with the ledger.
 */
function successors(
  blanks: readonly LedgerEntry[],
  from: readonly LedgerEntry[],
  floors: Layout["floors"],
): LedgerEntry[] {
  const epoch = Math.max(...from.map(({ checkpoint }) => checkpoint?.epoch ?? 0)) + 1;
  const decidedAt = Math.max(...from.map((entry) => entry.decidedAt ?? 0)) || Date.now();
  const clocks = Object.entries(floors).map(([step, watermark]) => [step, { watermark, reach: watermark }]);
  return blanks.map((blank, shard) => ({
    ...blank,
    checkpoint: { id: from[shard]?.checkpoint?.id ?? randomUUID(), parent: undefined, epoch },
    decidedAt,
    totals: shard === 0 ? from.map(({ totals }) => totals).reduce(plus) : NOTHING,
    ...(blank.clocks ? { clocks: Object.fromEntries(clocks) } : { past: unknownPast(blank, floors) }),
  }));
}

/** For one shard that takes over from several. Its sources have begun and have no marks, so no rewind will do. */
function unknownPast({ positions }: LedgerEntry, watermarks: Layout["floors"]): Past {
  return {
    occupied: {},
    begun: Object.keys(positions),
    witnesses: [],
    newest: null,
    marked: null,
    replayed: null,
    watermarks,
  };
}

async function requireMovable({ found, ledger, each }: Visit, options: RunOptions): Promise<void> {
  if (found.lead.entry?.past?.rewound)
    throw cannotReshard("The pipeline is reading again after a rewind. Let it catch up first.");
  const waiting = (await each(options, status)).reduce((sum, shard) => sum + shard.waiting, 0);
  // A run without shards is in no group.
  if ((await ledger.read())[0].entry.snapshot !== found.lead.entry?.snapshot) throw running();
  if (waiting === 0) return;
  throw cannotReshard(`${waiting} changes wait for the other side of a foreign key. Run the pipeline until none does.`);
}

/**
 * Changes the number of a stopped pipeline's shards, and keeps its positions and state. It empties the outboxes and
 * shuffles first. The change itself is one transaction, so a kill leaves the old shards or the new ones.
 */
export function reshard(program: Program, options: RunOptions & { readonly shards: number }): Promise<Resharded> {
  return visit(program, options, async (visited) => {
    const { found, site, ledger, signal } = visited;
    const count = checkShardOptions({ ...options, drain: false });
    if (!found.lead.entry) return { pipeline: site.name, from: undefined, to: count };
    const result = { pipeline: site.name, from: site.count, to: count };
    if (count === 1 && site.count === 1) return result;
    const partitions = await site.ends(site.inputs, "highWatermark");
    commonPlan(found, layoutFor(found, count, partitions, {}));
    await requireStopped(site);
    await requireMovable(visited, options);

    const from = await drain(visited, options);
    const floors = floorsOf(visited, from);
    const layout = layoutFor(found, count, partitions, floors);
    const inputs = Object.entries(bySource(from.map(({ positions }) => positions)));
    const positions = Object.fromEntries(inputs.filter(([id]) => Object.hasOwn(partitions, id)));
    const to = successors(entriesFor(found, layout, positions, from), from, floors);
    await forgetFollowers(found, shardsUpTo(count).slice(site.count), signal);
    // If a kill keeps the old topics from being deleted, they are at least empty.
    await trim(
      site,
      from.map((entry) => ({ entry, owes: false })),
      shardsUpTo(site.count),
    );
    const move = mover(found.plan.declared ?? [], site.count, layout);
    const record = { command: "reshard", detail: JSON.stringify({ from: site.count, to: count, positions }) };
    if (!(await ledger.arrange({ from, to, move, record }))) throw running();
    await site.deleteShuffles();
    return result;
  });
}
