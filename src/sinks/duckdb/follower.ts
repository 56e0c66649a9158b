import { FORMAT, requireFormat } from "../../data/stored.ts";
import { type Checkpoint, followerMoved } from "../ledger.ts";
import type { Held, WriteRefusal } from "../sink.ts";
import { OURS } from "../sql/ledger.ts";
import type { Connection } from "./connection.ts";
import { keyOf, type Owner } from "./schema.ts";

export async function heldBy(connection: Connection, owner: Owner): Promise<Held> {
  const sql = `SELECT checkpoint, refused, format FROM onceflow.followed WHERE ${OURS}`;
  const [row] = await connection.query<{ checkpoint: string | null; refused: string; format: number }>(
    sql,
    keyOf(owner),
  );
  if (row) requireFormat(row.format, "The row of onceflow.followed in DuckDB");
  return { id: row?.checkpoint ?? undefined, refused: JSON.parse(row?.refused ?? "[]") };
}

/** What was refused of a checkpoint that the file holds already, or undefined if it holds the parent. */
export async function repeated(connection: Connection, owner: Owner, { id, parent }: Checkpoint) {
  const held = await heldBy(connection, owner);
  if (held.id === id) return held.refused;
  if (held.id === parent) return undefined;
  throw followerMoved();
}

/** Of two transactions that do this at once, the later fails: they delete the same row, which `open` has made. */
export async function hold(
  connection: Connection,
  owner: Owner,
  id: string | undefined,
  refused: readonly WriteRefusal[] = [],
): Promise<void> {
  await connection.query(`DELETE FROM onceflow.followed WHERE ${OURS}`, keyOf(owner));
  await connection.insert("followed", [[...keyOf(owner), id, JSON.stringify(refused), FORMAT]]);
}
