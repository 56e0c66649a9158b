import type { Connection } from "../../clients/postgres/connection.ts";
import { isRefusal, serverError } from "../../clients/postgres/errors.ts";
import { altered, definitionOf, type Table } from "./catalog.ts";
import { awaitPartitions, type Fault } from "./partitions.ts";
import { declareTemporary, type OrdinalRefusal } from "./staging.ts";
import { applyAll, applyEach, type Load, REFUSALS, type Staged } from "./statements.ts";

interface RowFault extends Fault {
  readonly ordinal: number;
  readonly message: string;
  /** The field whose text the server could not read. */
  readonly field: string | null;
}

const CHECK_DEFERRED = "SET CONSTRAINTS ALL IMMEDIATE";
const GONE = ["42P01", "3F000", "42809"];

/** One load for each table, after those of the tables that it refers to. In a cycle the inputs' order decides. */
function loadsOf(staged: readonly Staged[]): Load[] {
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

function reasonOf(table: Table, { code, message, detail, field }: RowFault): string {
  // The detail of a constraint quotes the row, which would make every reason a different one.
  const said = [message, code.startsWith("23") ? "" : detail].filter(Boolean).join(": ").replace(/\.$/, "");
  return field === null
    ? `${table.label} refused the row: ${said}.`
    : `Field ${JSON.stringify(field)} does not fit its column: ${said}.`;
}

async function sift(connection: Connection, loads: readonly Load[], strict: boolean): Promise<OrdinalRefusal[]> {
  const refused: OrdinalRefusal[][] = [];
  for (const load of loads) {
    const faults = await connection.query<RowFault>(
      `${declareTemporary(REFUSALS.name, REFUSALS.columns)}; ${applyEach(load, strict)}; DELETE FROM pg_temp.${REFUSALS.name} RETURNING *`,
    );
    await awaitPartitions(connection, faults);
    refused.push(faults.map((fault) => ({ ordinal: fault.ordinal, reason: reasonOf(load.table, fault) })));
  }
  return refused.flat();
}

/** Moves the staged rows into their tables, and gives those that the database refuses. With none it is one round trip. */
export async function swap(connection: Connection, staged: readonly Staged[]): Promise<OrdinalRefusal[]> {
  const loads = loadsOf(staged);
  const lock = `LOCK TABLE ${loads.map(({ table }) => `ONLY ${table.sql}`)} IN ROW EXCLUSIVE MODE`;
  try {
    const begin = `SET LOCAL work_mem = '64MB'; ${lock}; SAVEPOINT swap`;
    await runAndVerify(
      connection,
      `${begin}; ${loads.map(applyAll).join(";")}; ${CHECK_DEFERRED}; RELEASE swap`,
      loads,
    );
    return [];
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
  }
  // Rows that meet a deferred constraint only together must not be parted because some other row is bad.
  const refused = await sift(connection, loads, false);
  try {
    await connection.query(`${CHECK_DEFERRED}; RELEASE swap`);
    return refused;
  } catch (error) {
    if (!isRefusal(error)) throw error;
    await connection.query("ROLLBACK TO swap; RELEASE swap");
    return sift(connection, loads, true);
  }
}
