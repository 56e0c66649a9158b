import type { Connection } from "../../../clients/postgres/connection.ts";
import { TRUNCATE } from "../../../data/change.ts";
import type { Table } from "../catalog.ts";
import { insertRows, refusalsOf } from "../refusals.ts";
import { declareTemporary, type OrdinalRefusal } from "../staging.ts";
import type { Load } from "../statements.ts";
import type { Targets } from "../targets.ts";
import { applyBulk } from "./bulk.ts";
import { type Changes, reviving } from "./change.ts";
import { ensureDeleted } from "./deleted.ts";
import { WINNERS } from "./fold.ts";
import { STEP_TABLE, STEPS, takeSteps } from "./steps.ts";
import { readTraits } from "./traits.ts";
import { areLinked, type Queue, refersTo } from "./waiting.ts";

export interface ApplyOptions {
  /** Checks deferred constraints as it goes. */
  readonly strict: boolean;
  readonly targets: Targets;
  /** The ordinal up to which a table's changes have waited long enough. Later ones that still cannot go stay as steps. */
  patience(table: Table): number;
}

interface Progress {
  readonly changes: Changes;
  /** Another load refers to it. */
  readonly referenced: boolean;
  /** The other loads that it refers to, or that refer to it. */
  readonly linked: readonly Table[];
  /** How many steps it has left, and the first of them. */
  left: number;
  first: number;
  /** Something has happened since its last pass that could let a step go. */
  stale: boolean;
}

/** Changes that hold each other up in a longer chain than this go on in the next checkpoint, or are refused. */
const MOST_ROUNDS = 64;

async function progressOf(connection: Connection, loads: readonly Load[], index: number, targets: Targets) {
  const { table, shadows } = loads[index];
  const { keying } = shadows[0].layout;
  if (!keying) return undefined;
  const traits = await readTraits(connection, table, keying);
  targets.habitsOf(table).traits = traits;
  const deleted = await ensureDeleted(connection, targets, table, keying, traits);
  const tables = loads.map((load) => load.table);
  return {
    changes: { index, table, shadows: shadows.map(reviving), keying, traits, deleted },
    referenced: tables.some((other) => refersTo(other, table)),
    linked: tables.filter((other) => areLinked(other, table)),
    left: 0,
    first: 0,
    stale: false,
  };
}

/**
 * Applies loads that come parents first. The order between tables is not known, so a parent's last deletes go after its
 * children, and a change that another table stands in the way of is tried again whenever that table has moved on.
 */
export async function applyChanges(
  connection: Connection,
  loads: readonly Load[],
  { strict, targets, patience }: ApplyOptions,
): Promise<{ readonly refused: OrdinalRefusal[]; readonly queues: Queue[] }> {
  await connection.query([STEPS, WINNERS].map(({ name, columns }) => declareTemporary(name, columns)).join(";"));
  const progresses: (Progress | undefined)[] = [];
  for (const index of loads.keys()) progresses.push(await progressOf(connection, loads, index, targets));
  const keyed = progresses.filter((progress) => progress !== undefined);
  const refused: OrdinalRefusal[][] = [];

  const pass = async (progress: Progress, only: string, last: boolean) => {
    const { changes, linked, left } = progress;
    const limit = patience(changes.table);
    const waits = !!changes.shadows[0].layout.options.waitForParents;
    const hopeless = waits ? [] : changes.traits.selfKeys;
    const alone = linked.length === 0 && !waits;
    const sql = takeSteps(changes, { only, hopeless, strict, patience: last || alone ? limit : -Infinity });
    refused.push(await refusalsOf(connection, changes.table, sql));
    const [now] = await connection.query<Pick<Progress, "left" | "first">>(
      `SELECT count(*)::int AS left, min(ordinal)::float8 AS first FROM ${STEP_TABLE} WHERE load = ${changes.index}`,
    );
    Object.assign(progress, now, { stale: only !== "true" });
    if (now.left === left) return;
    for (const other of keyed) other.stale ||= linked.includes(other.changes.table);
    progress.stale ||= changes.traits.rivalry || changes.traits.selfKeys.length > 0;
  };
  const early = ({ referenced }: Progress) => (referenced ? 'NOT "trailing"' : "true");

  const truncating = keyed.filter(({ changes }) => changes.shadows.some(({ truncates }) => truncates > 0));
  const bulk = async (progress: Progress) => {
    const { changes, referenced } = progress;
    const result = await applyBulk(connection, changes, {
      strict,
      referenced,
      hunch: targets.habitsOf(changes.table).allNew,
    });
    refused.push(result.refused);
    progress.left = result.listed ? Infinity : 0;
  };
  // Tables that were emptied together are emptied children first, before any is filled again.
  for (const progress of truncating.toReversed()) {
    await bulk(progress);
    const last = `SELECT max(ordinal) FROM ${STEP_TABLE} WHERE load = ${progress.changes.index} AND kind = ${TRUNCATE}`;
    if (truncating.some(({ changes }) => progress.linked.includes(changes.table)))
      await pass(progress, `ordinal <= (${last})`, false);
  }
  for (const [index, progress] of progresses.entries()) {
    if (!progress) refused.push(await insertRows(connection, loads[index], strict));
    else if (!truncating.includes(progress)) await bulk(progress);
    if (progress?.left) await pass(progress, early(progress), false);
  }
  // What was applied in bulk may have cleared the way too.
  for (const progress of keyed) progress.stale ||= progress.referenced;

  for (let round = 0; round < MOST_ROUNDS && keyed.some(({ left, stale }) => left > 0 && stale); round++) {
    for (const progress of keyed.toReversed())
      if (progress.left > 0 && progress.stale) await pass(progress, "true", false);
  }
  const overdue = ({ changes, left, first }: Progress) => left > 0 && first <= patience(changes.table);
  for (const progress of keyed)
    if (progress.referenced && overdue(progress)) await pass(progress, early(progress), true);
  for (const progress of keyed.toReversed()) if (overdue(progress)) await pass(progress, "true", true);
  const queues = keyed.flatMap(({ changes, left }) => (left > 0 ? { table: changes.table, count: left } : []));
  return { refused: refused.flat(), queues };
}
