import type { Connection } from "../../clients/postgres/connection.ts";
import { isRefusal, serverError } from "../../clients/postgres/errors.ts";
import { altered, definitionOf, type Table } from "./catalog.ts";
import { awaitPartitions } from "./partitions.ts";
import { refusalsOf } from "./refusals.ts";
import type { OrdinalRefusal } from "./staging.ts";
import { applyAll, applyEach, type Load, type Staged } from "./statements.ts";

const CHECK_DEFERRED = "SET CONSTRAINTS ALL IMMEDIATE";
const GONE = ["42P01", "3F000", "42809"];

/** One load for each table, after those of the tables that it refers to. In a cycle the inputs' order decides. */
export function loadsOf(staged: readonly Staged[]): Load[] {
  const tables = new Map(staged.map(({ layout }) => [(layout.table as Table).oid, layout.table as Table]));
  const loads: Load[] = [];
  const visit = (oid: number) => {
    const table = tables.get(oid);
    if (!table) return;
    tables.delete(oid);
    table.parents.forEach(visit);
    loads.push({ table, shadows: staged.filter(({ layout }) => layout.table?.oid === oid) });
  };
  [...tables.keys()].forEach(visit);
  return loads;
}

/** Runs `sql`, then checks under the tables' locks that they are still as the rows were encoded for. */
async function runAndVerify(connection: Connection, sql: string, loads: readonly Load[]): Promise<void> {
  const definitions = loads.map(({ table }) => definitionOf(table.place));
  const [{ now }] = await connection.query<{ now: (string | null)[] }>(`${sql}; SELECT ARRAY[${definitions}] AS now`);
  const changed = loads.find(({ table }, i) => table.definition !== now[i]);
  if (changed) throw altered(changed.table.label);
}

/** Locks the tables, sets the savepoint `swap`, and then runs `sql`. Gives false if that was refused and undone. */
export async function enter(connection: Connection, loads: readonly Load[], mode: string, sql = ""): Promise<boolean> {
  const lock = `LOCK TABLE ${loads.map(({ table }) => `ONLY ${table.sql}`)} IN ${mode} MODE`;
  try {
    await runAndVerify(connection, `SET LOCAL work_mem = '64MB'; ${lock}; SAVEPOINT swap; ${sql}`, loads);
    return true;
  } catch (error) {
    const said = serverError(error);
    if (!said || !isRefusal(error)) throw error;
    await runAndVerify(connection, "ROLLBACK TO swap", loads).catch((second) => {
      // There is no savepoint if it was the lock that failed.
      if (serverError(second)?.code !== "3B001") throw second;
      throw GONE.includes(said.code as string) ? altered(loads.map(({ table }) => table.label).join(" or ")) : error;
    });
    const relation = `${said.schema}.${said.table}`;
    await awaitPartitions(connection, [
      { code: said.code as string, detail: said.detail ?? "", rule: said.constraint ?? "", relation },
    ]);
    return false;
  }
}

/**
 * Runs `apply` after `enter`, and checks deferred constraints at its end, since rows that meet one only together
 * must not be parted because some other row is bad. If that fails it runs again, and checks them as it goes.
 */
export async function settle<T>(connection: Connection, apply: (strict: boolean) => Promise<T>): Promise<T> {
  const result = await apply(false);
  try {
    await connection.query(`${CHECK_DEFERRED}; RELEASE swap`);
    return result;
  } catch (error) {
    if (!isRefusal(error)) throw error;
    await connection.query("ROLLBACK TO swap; RELEASE swap");
    return apply(true);
  }
}

/** Inserts all the staged rows in one round trip, or none if the database refuses any. */
export function swapAll(connection: Connection, staged: readonly Staged[]): Promise<boolean> {
  const loads = loadsOf(staged);
  return enter(connection, loads, "ROW EXCLUSIVE", `${loads.map(applyAll).join(";")}; ${CHECK_DEFERRED}; RELEASE swap`);
}

/** After `swapAll` has failed, under its locks: inserts the rows in order, and gives those that the database refuses. */
export function swapEach(connection: Connection, staged: readonly Staged[]): Promise<OrdinalRefusal[]> {
  const loads = loadsOf(staged);
  return settle(connection, async (strict) => {
    const refused: OrdinalRefusal[][] = [];
    for (const load of loads) refused.push(await refusalsOf(connection, load.table, applyEach(load, strict)));
    return refused.flat();
  });
}
