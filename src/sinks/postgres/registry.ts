import type { Connection } from "../../clients/postgres/connection.ts";
import type { Conflict } from "../../data/errors.ts";
import type { SinkContext } from "../sink.ts";
import type { TableOptions } from "../sql/options.ts";
import { lostTarget } from "../sql/targets.ts";
import { findTable, qualified, type Table } from "./catalog.ts";
import { findPlace } from "./names.ts";
import { isInstalled } from "./schema.ts";

const namesOf = ({ inputs }: SinkContext) => [...new Set(inputs.map((input) => input.name))];

/** The table that each name stood for, if a checkpoint has been decided since. */
async function written(connection: Connection, { pipeline, shard }: SinkContext): Promise<Map<string, number>> {
  if (!(await isInstalled(connection))) return new Map();
  const rows = await connection.query<{ name: string; oid: number }>(
    `SELECT name, relation::oid AS oid FROM onceflow.targets JOIN (
      SELECT pipeline, shard, checkpoint FROM onceflow.ledger
      UNION ALL SELECT pipeline, shard, checkpoint FROM onceflow.followed) held USING (pipeline, shard)
    WHERE pipeline = $1 AND shard = $2 AND checkpoint IS NOT NULL`,
    [pipeline, shard],
  );
  return new Map(rows.map(({ name, oid }) => [name, Number(oid)]));
}

/** The targets that are no longer the tables which got the rows. Throws for one that cannot be a target. */
export async function lostTargets(connection: Connection, context: SinkContext): Promise<Map<string, Conflict>> {
  const before = await written(connection, context);
  const lost = new Map<string, Conflict>();
  for (const name of namesOf(context)) {
    const table = await findTable(connection, name);
    if (!before.has(name) || before.get(name) === table?.oid) continue;
    lost.set(name, lostTarget(name, !!table));
  }
  return lost;
}

export async function forgetTargets(
  connection: Connection,
  context: SinkContext,
  names: readonly string[],
): Promise<void> {
  if (names.length === 0) return;
  const sql = "DELETE FROM onceflow.targets WHERE pipeline = $1 AND shard = $2 AND name = ANY ($3)";
  await connection.query(sql, [context.pipeline, context.shard, names]);
}

export async function registerTarget(
  connection: Connection,
  context: SinkContext,
  name: string,
  table: Table,
): Promise<void> {
  await connection.query(
    `INSERT INTO onceflow.targets AS t VALUES ($1, $2, $3, $4::oid)
    ON CONFLICT (pipeline, shard, name) DO UPDATE SET relation = excluded.relation WHERE t.relation <> excluded.relation`,
    [context.pipeline, context.shard, name, table.oid],
  );
}

/** Where the role cannot see all rows, a table that takes up space counts as holding some. */
export async function occupiedTargets(connection: Connection, context: SinkContext): Promise<string[]> {
  const occupied: string[] = [];
  // A table that is replaced cannot get a row twice.
  const inputs = context.inputs.filter(({ options }) => (options as TableOptions).mode !== "replace");
  for (const name of namesOf({ ...context, inputs })) {
    const place = await findPlace(connection, name);
    if (!place) continue;
    const [{ visible, sized }] = await connection.query<{ visible: boolean; sized: boolean }>(
      `SELECT has_any_column_privilege(t, 'SELECT') AND NOT row_security_active(t) AS visible,
        pg_relation_size(t) > 0 OR EXISTS (SELECT FROM pg_partition_tree(t) WHERE pg_relation_size(relid) > 0) AS sized
      FROM (SELECT $1::regclass AS t) target`,
      [qualified(place)],
    );
    if (visible ? (await connection.query(`SELECT FROM ${qualified(place)} LIMIT 1`)).length > 0 : sized)
      occupied.push(name);
  }
  return occupied;
}
