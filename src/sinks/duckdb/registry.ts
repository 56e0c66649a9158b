import type { Conflict } from "../../data/errors.ts";
import type { SinkContext } from "../sink.ts";
import { OURS } from "../sql/ledger.ts";
import type { TableOptions } from "../sql/options.ts";
import { lostTarget } from "../sql/targets.ts";
import { findEntry, type Table } from "./catalog.ts";
import type { Connection } from "./connection.ts";
import { isInstalled, keyOf, type Owner } from "./schema.ts";

/** The mark of the table that each name stood for, if a checkpoint has been committed since. */
async function written(connection: Connection, owner: Owner): Promise<Map<string, string>> {
  if (!(await isInstalled(connection))) return new Map();
  const begun = ["ledger", "followed"].map(
    (table) => `EXISTS (FROM onceflow.${table} WHERE ${OURS} AND checkpoint IS NOT NULL)`,
  );
  const sql = `SELECT name, mark FROM onceflow.targets WHERE ${OURS} AND (${begun.join(" OR ")})`;
  const rows = await connection.query<{ name: string; mark: string }>(sql, keyOf(owner));
  return new Map(rows.map(({ name, mark }) => [name, mark]));
}

/** The targets that are no longer the tables which got the rows. Throws for one that cannot be a target. */
export async function lostTargets(connection: Connection, context: SinkContext): Promise<Map<string, Conflict>> {
  const before = await written(connection, context);
  const lost = new Map<string, Conflict>();
  for (const { name } of context.inputs) {
    const table = await findEntry(connection, name);
    if (before.has(name) && before.get(name) !== table?.mark) lost.set(name, lostTarget(name, !!table));
  }
  return lost;
}

export async function forgetTargets(connection: Connection, owner: Owner, names: readonly string[]): Promise<void> {
  await connection.query(`DELETE FROM onceflow.targets WHERE ${OURS} AND name = ANY ($3)`, [...keyOf(owner), names]);
}

export async function registerTarget(connection: Connection, owner: Owner, name: string, table: Table): Promise<void> {
  await forgetTargets(connection, owner, [name]);
  await connection.insert("targets", [[...keyOf(owner), name, table.mark]]);
}

export async function occupiedTargets(connection: Connection, { inputs }: SinkContext): Promise<string[]> {
  const occupied = new Set<string>();
  for (const { name, options } of inputs) {
    // A table that is replaced cannot get a row twice.
    const table = (options as TableOptions).mode === "replace" ? undefined : await findEntry(connection, name);
    if (table && (await connection.query(`SELECT 1 FROM ${table.sql} LIMIT 1`)).length > 0) occupied.add(name);
  }
  return [...occupied];
}
