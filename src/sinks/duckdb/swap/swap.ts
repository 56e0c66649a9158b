import type { Table } from "../catalog.ts";
import type { Connection } from "../connection.ts";
import { isBadData } from "../errors.ts";
import { CATALOG, folded, identifier } from "../sql.ts";
import { insertAll, insertScreened } from "./insert.ts";
import type { Run } from "./rows.ts";
import { upsert } from "./upsert.ts";

/** After a cut, the next statement takes at least so many rows. */
const SHORTEST_SPAN = 64;

/** A statement has failed, and what was learnt from it makes the next try go otherwise. */
class TryAgain extends Error {}

/** Begins a transaction and does the work in it. DuckDB has no savepoints, so after a failure all is done again. */
export async function persistently<T>(connection: Connection, work: () => Promise<T>): Promise<T> {
  for (;;) {
    await connection.query("BEGIN");
    try {
      return await work();
    } catch (error) {
      if (!(error instanceof TryAgain)) throw error;
      await connection.query("ROLLBACK");
    }
  }
}

export function inParentOrder(some: readonly Table[]): Table[] {
  const tables = new Map(some.map((table) => [folded(table.sql), table]));
  const ordered = new Set<Table>();
  const seen = new Set<Table>();
  const visit = (table: Table | undefined) => {
    if (!table || seen.has(table)) return;
    seen.add(table);
    for (const parent of table.parents) visit(tables.get(folded(parent.table)));
    ordered.add(table);
  };
  tables.forEach(visit);
  return [...ordered];
}

/** Parent tables come first. Otherwise runs keep their order, and those that follow on each other are joined. */
function inOrder(runs: readonly Run[]): Run[] {
  const tables = inParentOrder(runs.map(({ rows }) => rows.table));
  const joined: Run[] = [];
  for (const run of tables.flatMap((table) => runs.filter(({ rows }) => rows.table === table))) {
    const last = joined.at(-1);
    if (last?.rows === run.rows) joined[joined.length - 1] = { ...last, to: run.to };
    else joined.push(run);
  }
  return joined;
}

async function swapRun(connection: Connection, run: Run, wary: Set<string>): Promise<void> {
  const { rows } = run;
  const { table, keying, truncates, verdicts, deleted } = rows;
  const stops = [...verdicts.cuts, ...truncates, run.to].sort((a, b) => b - a);
  const screened = table.oneByOne || wary.has(table.sql);
  for (let from = run.from, span = Infinity; from < run.to; ) {
    while ((stops.at(-1) as number) <= from) stops.pop();
    const single = table.oneByOne || truncates.has(from);
    let to = single ? from + 1 : Math.min(stops.at(-1) as number, from + span);
    span *= 2;
    try {
      if (to - from === 1 && verdicts.refused.has(from)) continue;
      if (truncates.has(from))
        await connection.query(`DELETE FROM ${table.sql}; ${deleted ? `DELETE FROM onceflow.${deleted}` : ""}`);
      else if (!keying) await (screened ? insertScreened : insertAll)(connection, { rows, from, to });
      else {
        await upsert(connection, { rows, from, to }, (end) => {
          to = end;
          span = Math.max(SHORTEST_SPAN, 2 * (end - from));
        });
      }
    } catch (error) {
      if (!isBadData(error)) throw error;
      if (keying || screened) verdicts.blame(from, to, error.message);
      else wary.add(table.sql);
      throw new TryAgain();
    } finally {
      from = to;
    }
  }
}

/**
 * Moves rows to their tables, with the effect of taking them one by one, and notes those that are refused. It runs
 * within `persistently`. `wary` holds the tables whose last rows were not all taken.
 */
export async function swap(connection: Connection, runs: readonly Run[], wary: Set<string>): Promise<void> {
  for (const { rows } of runs) rows.verdicts.reset();
  for (const run of inOrder(runs)) {
    // A default names its sequence as seen from its table's schema.
    await connection.query(`USE ${CATALOG}.${identifier(run.rows.table.place.schema)}`);
    await swapRun(connection, run, wary);
  }
  for (const { rows } of runs) wary.delete(rows.table.sql);
  for (const { rows } of runs) if (rows.verdicts.refused.size > 0) wary.add(rows.table.sql);
}
