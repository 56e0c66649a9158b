import type { Connection } from "../../../clients/postgres/connection.ts";
import { identifier, literal } from "../../../clients/postgres/sql.ts";
import type { Table, TableColumn } from "../catalog.ts";
import { define } from "../schema.ts";
import type { Staged } from "../statements.ts";
import type { Targets } from "../targets.ts";
import { type Changes, keyOf, matches, stagedValue } from "./change.ts";
import { type Keying, keyNames } from "./keying.ts";
import type { Traits } from "./traits.ts";

/**
 * Names the table that keeps the version at which each key was deleted, so that an older change cannot bring the row
 * back. It is made on first use, in the target's own types, and follows them when they widen.
 */
export async function ensureDeleted(
  connection: Connection,
  targets: Targets,
  table: Table,
  keying: Keying,
  { equalities }: Traits,
): Promise<string | undefined> {
  const { key, version } = keying;
  if (!version) return undefined;
  const name = targets.sideTable("deleted", table.place, ...[...key, version].map((column) => column.name));
  const names = [...keyNames(keying), "version"];
  const types = [...key, version].map(({ base }, i) => `${base} ${equalities[i]?.collation ?? ""}`);
  const found = await connection.query<{ base: string }>(
    "SELECT format_type(atttypid, -1) AS base FROM pg_attribute WHERE attrelid = to_regclass($1) AND attnum > 0 ORDER BY attnum",
    [name],
  );
  const retyped = [...key, version].flatMap(({ base }, i) =>
    base === found[i]?.base
      ? []
      : `ALTER ${names[i]} TYPE ${types[i]} USING ${base === "jsonb" ? `to_jsonb(${names[i]})` : `${names[i]}::text::${base}`}`,
  );
  if (retyped.length === 0) return name;
  const create = `CREATE TABLE ${name} (${names.map((column, i) => `${column} ${types[i]}`)},
      at timestamptz NOT NULL DEFAULT now(), PRIMARY KEY (${keyNames(keying)}));
    COMMENT ON TABLE ${name} IS ${literal(`The versions of the keys deleted from ${table.label}`)}`;
  const what = `keep the versions of the keys deleted from ${table.label}`;
  await define(connection, what, found.length === 0 ? create : `ALTER TABLE ${name} ${retyped}`);
  return name;
}

/** Whether no delete is known that is newer than the change. */
export function outlivesDeletes(changes: Changes, staged: Staged): string {
  const { keying, deleted } = changes;
  if (!keying.version) return "true";
  const same = matches(
    changes,
    staged,
    keyNames(keying).map((column) => `d.${column}`),
  );
  return `NOT EXISTS (SELECT FROM ${deleted} d WHERE ${same} AND d.version > (${stagedValue(staged, keying.version)}))`;
}

/** Remembers a delete before it is applied. One with no version of its own is at least as new as its row. */
export function rememberDelete(changes: Changes, staged: Staged): string {
  const { table, keying, deleted } = changes;
  const version = keying.version as TableColumn;
  const stored = `SELECT t.${identifier(version.name)} FROM ${table.sql} t WHERE ${matches(changes, staged)} ORDER BY 1 DESC NULLS LAST LIMIT 1`;
  return `INSERT INTO ${deleted} AS d SELECT ${keyOf(changes, staged)}, known.version
    FROM (SELECT coalesce(${stagedValue(staged, version)}, (${stored})) AS version) known WHERE known.version IS NOT NULL
    ON CONFLICT (${keyNames(keying)}) DO UPDATE SET version = excluded.version, at = now() WHERE d.version < excluded.version`;
}
