import type { Connection } from "../../clients/postgres/connection.ts";
import { serverError } from "../../clients/postgres/errors.ts";
import { literal } from "../../clients/postgres/sql.ts";
import { invariant, OnceflowError } from "../../data/errors.ts";
import { emptyReload, kept, requireEnough, START_OVER } from "../sql/reload.ts";
import type { Table } from "./catalog.ts";
import type { Layout } from "./layout.ts";
import { failureOf, insertRows, refusalsOf } from "./refusals.ts";
import type { Round, RoundOutcome } from "./round.ts";
import type { OrdinalRefusal } from "./staging.ts";
import { applyEach, type Load } from "./statements.ts";
import { enter, loadsOf, settle } from "./swap.ts";

const FOREIGN_KEY_VIOLATION = "23503";

const RUNNER = `CREATE OR REPLACE FUNCTION pg_temp.onceflow_run(sql text) RETURNS void LANGUAGE plpgsql
  AS 'BEGIN EXECUTE sql; END'`;

/** Throws if deleting the old rows would change a table that is not replaced with them. */
export async function requireNoCascade(connection: Connection, layouts: readonly Layout[]): Promise<void> {
  const [found] = await connection.query<{ name: string; child: string; parent: string }>(
    `WITH replaced AS (SELECT rel FROM unnest($1::oid[]) rel UNION SELECT relid FROM unnest($1::oid[]) rel, pg_partition_tree(rel))
    SELECT conname AS name, conrelid::regclass::text AS child, confrelid::regclass::text AS parent FROM pg_constraint
    WHERE contype = 'f' AND confdeltype IN ('c', 'n', 'd') AND confrelid IN (TABLE replaced) AND conrelid NOT IN (TABLE replaced)
    ORDER BY oid LIMIT 1`,
    [layouts.flatMap(({ table }) => table?.oid ?? [])],
  );
  if (!found) return;
  const what = `Replacing ${found.parent} would change the rows of ${found.child}, through its foreign key ${found.name}.`;
  throw new OnceflowError(
    "usage",
    "REPLACE_CASCADES",
    `${what} Use --mode upsert, or make the key ON DELETE NO ACTION.`,
  );
}

function referredTo(table: Table, error: unknown): unknown {
  const said = serverError(error);
  if (!said?.code?.startsWith("23")) return error;
  const why = [said.message, said.detail].filter(Boolean).join(": ");
  return kept(
    "REPLACE_REFERRED_TO",
    table.label,
    why,
    `Delete the rows that refer to it, and run again. ${START_OVER}`,
  );
}

/**
 * A foreign key from another table is checked at the end of the statement that deletes. Where that fails, the new rows
 * go in as part of the same statement, so that it holds for each key which comes back.
 */
async function exchange(connection: Connection, loads: readonly Load[], share: number, strict: boolean) {
  const occupied = new Set<Load>();
  for (const load of loads.toReversed()) {
    const check = strict ? "SET CONSTRAINTS ALL IMMEDIATE" : "";
    const failure = await failureOf(connection, `${check}; DELETE FROM ${load.table.sql}`);
    if (failure && serverError(failure)?.code !== FOREIGN_KEY_VIOLATION) throw referredTo(load.table, failure);
    if (failure) occupied.add(load);
  }
  const all: OrdinalRefusal[][] = [];
  for (const load of loads) {
    const together = () => `${RUNNER}; WITH gone AS (DELETE FROM ${load.table.sql} RETURNING 1)
      SELECT pg_temp.onceflow_run(${literal(applyEach(load, strict))}) FROM (SELECT count(*) FROM gone) counted WHERE count >= 0`;
    const refused = occupied.has(load)
      ? await refusalsOf(connection, load.table, together()).catch((error) =>
          Promise.reject(referredTo(load.table, error)),
        )
      : await insertRows(connection, load, strict);
    const rows = load.shadows.reduce((sum, staged) => sum + staged.rows, 0);
    requireEnough(load.table.label, rows, refused, share);
    all.push(refused);
  }
  return all.flat();
}

/** Shelves a checkpoint's rows or, after the last, puts all of them in the place of the tables' old rows. */
export async function reload({ connection, targets, staged, writes, closing }: Round): Promise<RoundOutcome> {
  invariant(closing, "a reload was asked to follow");
  const { shelves, layouts } = targets;
  if (!closing.final) {
    // The check of the tables' definitions keeps rows that were encoded for other columns off the shelves.
    await enter(connection, loadsOf(staged), "ROW EXCLUSIVE", "RELEASE swap");
    const base = await shelves.records.reserve(connection);
    for (const one of staged) await shelves.put(connection, one, base);
    for (const [write, { first, rows }] of writes.entries()) {
      if (rows === 0) continue;
      const letters = await closing.letters(
        write,
        Array.from({ length: rows }, (_, row) => row),
      );
      await shelves.records.keep(connection, [{ first: base + first, letters }]);
    }
    return { refused: [], overdue: [] };
  }

  const loads = loadsOf([...(await shelves.list(connection, layouts)), ...staged]);
  const empty = layouts.find(({ table }) => !loads.some((load) => load.table.oid === table?.oid));
  if (empty) throw emptyReload(targets.nameOf(empty));
  // Other writers wait, or a row that one of them adds meanwhile would outlive the reload.
  await enter(connection, loads, "SHARE ROW EXCLUSIVE");
  await requireNoCascade(connection, layouts);
  const refused = await settle(connection, (strict) => exchange(connection, loads, closing.maxRejected, strict));
  const overdue = await shelves.records.letters(connection, refused);
  return { refused: refused.filter(({ ordinal }) => ordinal >= 0), overdue };
}
