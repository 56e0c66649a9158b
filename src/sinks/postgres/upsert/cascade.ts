import type { Connection } from "../../../clients/postgres/connection.ts";
import { OnceflowError } from "../../../data/errors.ts";
import type { Layout } from "../layout.ts";

/**
 * Throws if a delete in change data could change another upserted table. That has deletes of its own, in no order with
 * its parent's, so a parent's delete that comes late would take newer children with it.
 */
export async function requireNoRacingCascade(connection: Connection, layouts: readonly Layout[]): Promise<void> {
  const upserted = layouts.filter(({ keying }) => keying);
  const parents = upserted.filter(({ keying, options }) => options.waitForParents && !keying?.softDelete);
  if (parents.length === 0 || upserted.length < 2) return;
  const [found] = await connection.query<{ name: string; child: string; parent: string }>(
    `SELECT conname AS name, conrelid::regclass::text AS child, confrelid::regclass::text AS parent FROM pg_constraint
    WHERE contype = 'f' AND confdeltype IN ('c', 'n', 'd') AND confrelid = ANY ($1) AND conrelid = ANY ($2)
      AND conrelid <> confrelid ORDER BY oid LIMIT 1`,
    [parents, upserted].map((some) => some.flatMap(({ table }) => table?.oid ?? [])),
  );
  if (!found) return;
  const what = `A delete from ${found.parent} that comes late would delete or change newer rows of ${found.child}, through its foreign key ${found.name}.`;
  const advice = `Make the key ON DELETE NO ACTION: the changes of ${found.child} hold what it did at the source.`;
  throw new OnceflowError("usage", "UPSERT_CASCADES", `${what} ${advice}`);
}
