import { randomUUID } from "node:crypto";
import type { Conflict } from "../data/errors.ts";
import { blankEntry } from "../recovery/claim.ts";
import { type ConfirmOptions, occupiedIn, resolve, type Status, status } from "../runtime/commands.ts";
import type { Program, ProgramOptions } from "../runtime/options.ts";
import { NOTHING } from "../runtime/run-state.ts";
import type { LedgerEntry } from "../sinks/ledger.ts";
import { forgetFollowers } from "./followers.ts";
import { plus } from "./hand.ts";
import { shardsUpTo } from "./layout.ts";
import { type Holder, holdersOf } from "./membership.ts";
import { PEERS } from "./plan.ts";
import { requireStopped, running, visit } from "./visit.ts";

export interface ShardStatus {
  readonly shard: number;
  /** The host and process id of its holder, if it has one. */
  readonly process: string | undefined;
  readonly entry: LedgerEntry | undefined;
  /** The records of the inputs that it has yet to read. */
  readonly lag: number;
}

export interface GroupStatus {
  readonly shards: readonly ShardStatus[];
  /** The processes that hold no shard. */
  readonly standbys: readonly string[];
  /** Shards are being dealt, so that Kafka cannot tell who holds which. */
  readonly dealing: boolean;
}

/** Each once, with the shards that have it unless all do. */
function conflictsOf(shards: readonly { readonly conflicts: readonly Conflict[] }[]): Conflict[] {
  const all = new Map(shards.flatMap(({ conflicts }) => conflicts.map((conflict) => [conflict.what, conflict])));
  return [...all.values()].map((conflict) => {
    const having = [...shards.keys()].filter((shard) =>
      shards[shard].conflicts.some(({ what }) => what === conflict.what),
    );
    return having.length === shards.length
      ? conflict
      : { ...conflict, what: `Shard ${having.join(", ")}: ${conflict.what}` };
  });
}

/** The parts that each shard has of each source, put together. */
export function bySource<Value>(shards: readonly Readonly<Record<string, Readonly<Record<string, Value>>>>[]) {
  const ids = new Set(shards.flatMap((sources) => Object.keys(sources)).filter((id) => id !== PEERS));
  const whole = (id: string): Record<string, Value> => Object.assign({}, ...shards.map((sources) => sources[id]));
  return Object.fromEntries([...ids].map((id) => [id, whole(id)]));
}

const partitionsOf = ({ lag }: Status) =>
  Object.fromEntries(Object.entries(lag).map(([id, { partitions }]) => [id, partitions]));

function groupOf(statuses: readonly Status[], holders: readonly Holder[], inputs: readonly string[]): GroupStatus {
  return {
    shards: statuses.map(({ entry, lag }, shard) => ({
      shard,
      process: holders.find(({ shards }) => shards.includes(shard))?.process,
      entry,
      lag: inputs.flatMap((id) => Object.values(lag[id]?.partitions ?? {})).reduce((sum, left) => sum + left, 0),
    })),
    standbys: holders.flatMap(({ process, shards }) => (shards.length === 0 && process) || []),
    dealing: holders.some(({ process }) => process === undefined),
  };
}

/** `status` over all shards. The checkpoint is that of the shard which committed last. */
export function shardedStatus(
  program: Program,
  options: ProgramOptions,
): Promise<Status & { readonly group: GroupStatus }> {
  return visit(program, options, async ({ site, each }) => {
    const [statuses, holders] = await Promise.all([each(options, status), holdersOf(site)]);
    const entries = statuses.flatMap(({ entry }) => entry ?? []);
    const [latest] = entries.toSorted((a, b) => (b.decidedAt ?? 0) - (a.decidedAt ?? 0));
    const totals = entries.map((entry) => entry.totals).reduce(plus, NOTHING);
    const lags = Object.entries(bySource(statuses.map(partitionsOf)));
    return {
      ...statuses[0],
      entry: latest && { ...latest, totals, positions: bySource(entries.map(({ positions }) => positions)) },
      lag: Object.fromEntries(
        lags.map(([id, partitions]) => [id, { unit: statuses[0].lag[id]?.unit ?? "records", partitions }]),
      ),
      conflicts: conflictsOf(statuses),
      trouble: statuses.find(({ trouble }) => trouble)?.trouble,
      blockers: statuses.flatMap(({ blockers }) => blockers),
      // Of two with one source the later holds, so the soonest comes last.
      deadlines: Object.fromEntries(
        statuses.flatMap(({ deadlines }) => Object.entries(deadlines)).sort((a, b) => b[1] - a[1]),
      ),
      waiting: statuses.reduce((sum, { waiting }) => sum + waiting, 0),
      group: groupOf(
        statuses,
        holders,
        site.inputs.map(({ id }) => id),
      ),
    };
  });
}

/** `resolve` for each shard. One that is cut short is finished by running it again. */
export function shardedResolve(program: Program, options: ConfirmOptions): ReturnType<typeof resolve> {
  return visit(program, options, async ({ site, each }) => {
    if (options.confirm) await requireStopped(site);
    const results = await each(options, resolve);
    return { pipeline: site.name, conflicts: conflictsOf(results), applied: results.some(({ applied }) => applied) };
  });
}

/** `reset` of all shards at once. The next run may have any number of them. */
export function shardedReset(program: Program, options: ConfirmOptions) {
  return visit(program, options, async ({ found, site, ledger, signal }) => {
    const from = (await ledger.read()).map(({ entry }) => entry);
    const occupied = from.some(({ checkpoint }) => checkpoint) ? await occupiedIn(found.destinations) : [];
    if (occupied.length > 0 && !options.confirm) return { pipeline: site.name, occupied, applied: false };
    await requireStopped(site);
    const generation = Math.max(...from.map(({ claim }) => claim.generation)) + 1;
    const detail = JSON.stringify({ positions: bySource(from.map(({ positions }) => positions)), occupied });
    const to = [blankEntry({ run: randomUUID(), generation })];
    if (!(await ledger.arrange({ from, to, record: { command: "reset", detail } }))) throw running();
    await forgetFollowers(found, shardsUpTo(from.length), signal);
    await site.deleteShuffles();
    return { pipeline: site.name, occupied, applied: true };
  });
}
