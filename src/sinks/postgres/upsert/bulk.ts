import type { Connection } from "../../../clients/postgres/connection.ts";
import { serverError } from "../../../clients/postgres/errors.ts";
import { UPSERT } from "../../../data/change.ts";
import type { Hunch } from "../hunch.ts";
import { failureOf, refusalsOf } from "../refusals.ts";
import type { OrdinalRefusal } from "../staging.ts";
import { type Action, applyAll, applyEach, type Staged, shadowOf } from "../statements.ts";
import type { Changes } from "./change.ts";
import { doomedIn, findWinners, mergeChunks, mergeWinners, WINNER_TABLE } from "./fold.ts";
import { isOrderless } from "./likeness.ts";
import { listSteps, STEP_TABLE, takeSteps } from "./steps.ts";

const UNIQUE_VIOLATION = "23505";

async function strike(connection: Connection, shadows: readonly Staged[], refused: readonly OrdinalRefusal[]) {
  if (refused.length === 0) return;
  const ordinals = refused.map(({ ordinal }) => ordinal);
  for (const staged of shadows)
    await connection.query(`DELETE FROM ${shadowOf(staged)} WHERE ordinal = ANY ($1::int8[])`, [ordinals]);
}

/** Takes out the changes with text that the server cannot read, so that keys can be compared and no fold hides one. */
async function screen(connection: Connection, changes: Changes): Promise<OrdinalRefusal[]> {
  const parsed = ({ layout }: Staged) => layout.fillings.filter((filling) => filling.parsed);
  const shadows = changes.shadows.filter((staged) => parsed(staged).length > 0);
  const casts = (staged: Staged, clauses: string) =>
    `${parsed(staged).map(({ value }) => `count(${value})`)} FROM (SELECT * FROM ${shadowOf(staged)} ${clauses}) s`;
  const all = shadows.map((staged) => `SELECT ${casts(staged, "")}`).join(";");
  if (shadows.length === 0 || !(await failureOf(connection, all))) return [];
  const action: Action = (_, staged, clauses) => `PERFORM ${casts(staged, clauses)}`;
  const refused = await refusalsOf(connection, changes.table, applyEach({ ...changes, shadows }, false, action));
  await strike(connection, shadows, refused);
  return refused;
}

/**
 * Takes out the changes that `doomed` finds, once the table has refused each in its own words. Gives undefined, and
 * changes nothing, if it takes one after all.
 */
async function condemn(connection: Connection, changes: Changes, staged: Staged, doomed: string) {
  const list = `INSERT INTO ${STEP_TABLE} SELECT ${changes.index}, ${changes.shadows.indexOf(staged)}, ctid, ordinal, ${UPSERT}, 1, false
    FROM ${shadowOf(staged)} WHERE ctid = ANY (ARRAY (${doomed}))`;
  if (await failureOf(connection, list)) return undefined;
  const ours = `FROM ${STEP_TABLE} WHERE load = ${changes.index}`;
  const [{ count }] = await connection.query<{ count: number }>(`SELECT count(*)::int ${ours}`);
  if (count === 0) return [];
  const take = takeSteps(changes, { only: "true", patience: Infinity, hopeless: [], strict: false });
  const refused = await refusalsOf(connection, changes.table, `SAVEPOINT doomed; ${take}`);
  await connection.query(`ROLLBACK TO doomed; RELEASE doomed; DELETE ${ours}`);
  if (refused.length < count) return undefined;
  await strike(connection, [staged], refused);
  return refused;
}

/** Applies the changes as inserts. If that works, their keys were all new and all different. */
async function insertAll(connection: Connection, changes: Changes, hunch: Hunch): Promise<boolean> {
  const { table, traits, shadows, deleted } = changes;
  if (!traits.unique || table.oneByOne || shadows.some(({ deletes, relation }) => deletes > 0 || relation))
    return false;
  if (!hunch.worthTrying()) return false;
  if (deleted && (await connection.query(`SELECT FROM ${deleted} LIMIT 1`)).length > 0) return false;
  const failure = await failureOf(connection, applyAll(changes));
  if (!failure || serverError(failure)?.code === UNIQUE_VIOLATION) hunch.learn(!failure);
  return !failure;
}

/** Merges the winners, and gives the number of changes that those stand for. */
async function fold(connection: Connection, changes: Changes, staged: Staged, find: string, size: number) {
  if (await failureOf(connection, find)) return 0;
  const tally = `SELECT count(*)::int AS winners, coalesce(sum(changes), 0)::int AS settled FROM ${WINNER_TABLE}`;
  const [{ winners, settled }] = await connection.query<{ winners: number; settled: number }>(tally);
  if (winners === 0 || !(await failureOf(connection, mergeWinners(changes, staged, winners === size)))) return settled;
  return (await connection.query<{ settled: number }>(`${mergeChunks(changes, staged)}; ${tally}`))[0].settled;
}

export interface BulkOptions {
  /** Nothing may be applied in bulk, since deferred constraints are checked change by change. */
  readonly strict: boolean;
  /** Another table of the checkpoint refers to this one. */
  readonly referenced: boolean;
  readonly hunch: Hunch;
}

/** Applies in bulk the changes for which nothing could tell, and lists the rest as steps. */
export async function applyBulk(
  connection: Connection,
  changes: Changes,
  { strict, referenced, hunch }: BulkOptions,
): Promise<{ readonly refused: OrdinalRefusal[]; readonly listed: boolean }> {
  const { table, keying, traits, shadows } = changes;
  const staged = shadows.find(({ relation }) => !relation);
  const unseen = !!staged && !strict && !traits.observed && shadows.every(({ truncates }) => truncates === 0);
  const doomed = unseen ? doomedIn(changes, staged) : undefined;
  // Whether a change with a version is refused or skipped depends on those before it.
  const condemned = staged && doomed && !keying.version ? await condemn(connection, changes, staged, doomed) : [];
  if (unseen && condemned && (await insertAll(connection, changes, hunch)))
    return { refused: condemned, listed: false };

  const refused = [...(condemned ?? []), ...(await screen(connection, changes))];
  let settled = 0;
  if (unseen && condemned && isOrderless(table, traits, shadows)) {
    const spared = keying.version && doomed;
    const find = findWinners(changes, { staged, spared, sparesDeletes: referenced || !!keying.version });
    const size = shadows.length === 1 ? staged.rows + staged.deletes - refused.length : -1;
    settled = await fold(connection, changes, staged, `DELETE FROM ${WINNER_TABLE}; ${find}`, size);
    if (settled === size) return { refused, listed: false };
  }
  await connection.query(listSteps(changes, settled > 0 ? WINNER_TABLE : undefined));
  return { refused, listed: true };
}
