import type { Connection } from "../../../clients/postgres/connection.ts";
import { invariant } from "../../../data/errors.ts";
import type { TableOptions } from "../../sql/options.ts";
import type { Table } from "../catalog.ts";
import type { Run } from "../records.ts";
import { placesOf, type Round, type RoundOutcome } from "../round.ts";
import { type Load, type Staged, shadowOf } from "../statements.ts";
import { enter, loadsOf, settle } from "../swap.ts";
import { applyChanges } from "./apply.ts";
import { STEP_TABLE } from "./steps.ts";

const DEFAULT_WAIT = 10 * 60_000;
/** Past either of these, the changes that have waited longest are given up. */
const MOST_WAITING = 1_000_000;
const MOST_WAITING_BYTES = 512 * 1024 * 1024;

const waitOf = ({ waitForParents }: TableOptions) =>
  waitForParents === true ? DEFAULT_WAIT : Number(waitForParents ?? 0);

/** For each table, the ordinal up to which its changes may wait no longer. */
async function patienceOf({ connection, targets, closing }: Round, loads: readonly Load[], waiting: boolean) {
  const { records } = targets.shelves;
  const byWait = new Map<number, number>([[0, Infinity]]);
  const byTable = new Map<Table, number>();
  for (const { table, shadows } of loads) {
    const wait = closing && !closing.final ? waitOf(shadows[0].layout.options) : 0;
    if (waiting && !byWait.has(wait)) {
      const [{ last }] = await connection.query<{ last: string | null }>(
        `SELECT max(first) AS last FROM (SELECT first, at, count(*) OVER newer AS rows, sum(octet_length(bytes)) OVER newer AS size
          FROM ${records.table} WINDOW newer AS (ORDER BY first DESC)) ranked
        WHERE rows > ${MOST_WAITING} OR size > ${MOST_WAITING_BYTES} OR extract(epoch FROM now() - at) * 1000 >= $1::float8`,
        [wait],
      );
      byWait.set(wait, Number(last ?? -Infinity));
    }
    byTable.set(table, byWait.get(wait) ?? -Infinity);
  }
  return (table: Table) => byTable.get(table) as number;
}

const stepsOf = (load: number, shadow: number) =>
  `SELECT ordinal FROM ${STEP_TABLE} WHERE load = ${load} AND shadow = ${shadow}`;

/** Shelves the checkpoint's own changes that are still steps. */
async function shelve({ connection, targets: { shelves }, writes, closing }: Round, loads: readonly Load[]) {
  const steps = await connection.query<{ ordinal: number; load: number; shadow: number }>(
    `SELECT ordinal::int, load, shadow FROM ${STEP_TABLE} WHERE ordinal >= 0 ORDER BY 1`,
  );
  if (steps.length === 0) return;
  invariant(closing, "changes wait in a sink that follows");
  const base = await shelves.records.reserve(connection);
  for (const [i, { shadows }] of loads.entries()) {
    for (const [j, staged] of shadows.entries()) {
      if (!steps.some(({ load, shadow }) => load === i && shadow === j)) continue;
      await shelves.put(connection, staged, base, `WHERE ${among(stepsOf(i, j))}`);
    }
  }
  const rowsByWrite = writes.map((): number[] => []);
  for (const { write, row } of placesOf(writes, steps)) rowsByWrite[write].push(row);
  for (const [write, rows] of rowsByWrite.entries()) {
    if (rows.length === 0) continue;
    const letters = await closing.letters(write, rows);
    const runs = letters.map((letter, i): Run => ({ first: base + writes[write].first + rows[i], letters: [letter] }));
    await shelves.records.keep(connection, runs);
  }
}

/** The planner knows nothing of a temporary table's contents, and a wrong guess must not make this quadratic. */
function among(ordinals: string): string {
  return `(ordinal IN (${ordinals})) IS TRUE`;
}

/** Takes the changes that have been applied or refused off their shelves, with their records. */
async function unshelve(connection: Connection, records: string, held: readonly Staged[], refused: readonly number[]) {
  for (const staged of held) {
    await connection.query(`WITH gone AS (
        DELETE FROM ${shadowOf(staged)} WHERE NOT ${among(`SELECT ordinal FROM ${STEP_TABLE}`)} RETURNING ordinal)
      DELETE FROM ${records} WHERE first = ANY (ARRAY (TABLE gone))`);
  }
  if (refused.length > 0) await connection.query(`DELETE FROM ${records} WHERE first = ANY ($1::int8[])`, [refused]);
}

/** Applies a checkpoint that has changes, after those that wait, and shelves the ones that have to wait. */
export async function upsert(round: Round): Promise<RoundOutcome> {
  const { connection, targets, staged, closing } = round;
  const { shelves, waiting, layouts } = targets;
  const began = performance.now();
  const written = staged.map(({ layout }) => layout.table as Table);
  const rested = layouts.flatMap(({ table }) =>
    table && !closing?.last && waiting.rests(table, written) ? table : [],
  );
  const awake = layouts.filter(({ table }) => table && !rested.includes(table));
  const held = waiting.any ? await shelves.list(connection, awake) : [];
  const loads = loadsOf([...held, ...staged]);
  if (loads.length === 0) {
    waiting.note(began, written, rested, []);
    return { refused: [], overdue: [] };
  }
  const patience = await patienceOf(round, loads, held.length > 0);
  await enter(connection, loads, "ROW EXCLUSIVE");
  const { refused, queues } = await settle(connection, (strict) =>
    applyChanges(connection, loads, { strict, targets, patience }),
  );
  const overdue = await shelves.records.letters(connection, refused);
  const given = refused.map(({ ordinal }) => ordinal).filter((ordinal) => ordinal < 0);
  await unshelve(connection, shelves.records.table, held, given);
  if (queues.length > 0) await shelve(round, loads);
  waiting.note(began, written, rested, queues);
  return { refused: refused.filter(({ ordinal }) => ordinal >= 0), overdue };
}
