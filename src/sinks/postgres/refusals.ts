import type { Connection } from "../../clients/postgres/connection.ts";
import { isRefusal } from "../../clients/postgres/errors.ts";
import type { Table } from "./catalog.ts";
import { awaitPartitions, type Fault } from "./partitions.ts";
import { declareTemporary, type OrdinalRefusal } from "./staging.ts";
import { applyAll, applyEach, type Load, REFUSALS } from "./statements.ts";

interface RowFault extends Fault {
  readonly ordinal: string;
  readonly message: string;
  /** The field whose text the server could not read. */
  readonly field: string | null;
}

function reasonOf(table: Table, { code, message, detail, field }: RowFault): string {
  // The detail of a constraint quotes the row, which would make every reason a different one.
  const said = [message, code.startsWith("23") ? "" : detail].filter(Boolean).join(": ").replace(/\.$/, "");
  return field === null
    ? `${table.label} refused the row: ${said}.`
    : `Field ${JSON.stringify(field)} does not fit its column: ${said}.`;
}

/** Runs a loop that notes refusals, and gives them. */
export async function refusalsOf(connection: Connection, table: Table, loop: string): Promise<OrdinalRefusal[]> {
  const faults = await connection.query<RowFault>(
    `${declareTemporary(REFUSALS.name, REFUSALS.columns)}; ${loop}; DELETE FROM pg_temp.${REFUSALS.name} RETURNING *`,
  );
  await awaitPartitions(connection, faults);
  return faults.map((fault) => ({ ordinal: Number(fault.ordinal), reason: reasonOf(table, fault) }));
}

/** Runs statements, and undoes them all if the database refuses one. Gives that error, or undefined. */
export async function failureOf(connection: Connection, sql: string): Promise<unknown> {
  try {
    await connection.query(`SAVEPOINT attempt; ${sql}; RELEASE attempt`);
    return undefined;
  } catch (error) {
    if (!isRefusal(error)) throw error;
    await connection.query("ROLLBACK TO attempt; RELEASE attempt");
    return error;
  }
}

/** Inserts a load's rows, and gives those that are refused. */
export async function insertRows(connection: Connection, load: Load, strict: boolean): Promise<OrdinalRefusal[]> {
  if (!strict && !(await failureOf(connection, applyAll(load)))) return [];
  return refusalsOf(connection, load.table, applyEach(load, strict));
}
