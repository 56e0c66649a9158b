import { DELETE, UPSERT } from "../../../data/change.ts";
import type { TableColumn } from "../catalog.ts";
import type { Keying } from "../layout.ts";
import { allOf } from "../sql.ts";
import { defaultOf, type Filling, NOTE, type Rows, type Run, sameKey, standing } from "./rows.ts";

export interface Changes extends Rows {
  readonly keying: Keying;
}

/** What an upsert gives a column: its field, or for the mark of deletes the value of a live row. */
export function fillingOf({ fillings, keying }: Changes, column: TableColumn): Filling | undefined {
  const filling = fillings.find((one) => one.column === column);
  if (column !== keying.softDelete) return filling;
  const live = column.type.name === "BOOLEAN" ? "false" : `NULL::${column.declared}`;
  return { column, value: filling ? `coalesce(${filling.value}, ${live})` : live, absent: undefined };
}

/**
 * A query for the row of each change's key as it would be after that change, if none before it were refused. Changes
 * that are too old are left out, and unless `every`, so are all but each key's last. Its `NOTE` has:
 * - `deletes`, `last`: whether the change is a delete, and its key's last.
 * - `found`, `kept`, `present`: whether the table has the key, that row has not been deleted, and the key has a row now.
 * - `whole`: whether it is an upsert that owes nothing to the changes before it.
 * - `gone`: the version to remember for the key's deletes.
 */
export function folding(run: Run, columns: readonly TableColumn[], every: boolean) {
  const changes = run.rows as Changes;
  const { table, keying, kind, ordinal, deleted } = changes;
  const { softDelete } = keying;
  const at = (column: TableColumn) => columns.indexOf(column);
  const key = keying.key.map((column) => `v${at(column)}`);
  const version = keying.version && `v${at(keying.version)}`;
  const isUpsert = kind ? `${kind} = ${UPSERT}` : "true";
  const ofKey = `PARTITION BY ${key}`;
  const soFar = (partition: string) => `OVER (${partition} ORDER BY ordinal ROWS UNBOUNDED PRECEDING)`;
  const lives = kind && !softDelete;
  const inLife = soFar(lives ? `${ofKey}, life` : ofKey);

  const [given, stored, latest, result]: string[][] = [[], [], [], []];
  for (const [i, column] of columns.entries()) {
    const filling = fillingOf(changes, column);
    const inKey = keying.key.includes(column);
    const lacking = !inKey && (!filling || filling.absent || (kind && softDelete));
    if (filling || inKey || column === keying.version)
      given.push(`${filling?.value ?? `NULL::${column.declared}`} AS v${i}`);
    let value = `v${i}`;
    if (lacking) {
      stored.push(`t.${column.sql} AS t${i}`);
      if (filling) {
        given.push(`${isUpsert} AND NOT ${filling.absent ?? "false"} AS g${i}`);
        latest.push(`last_value(CASE WHEN g${i} THEN {v: v${i}} END IGNORE NULLS) ${inLife} AS l${i}`);
      }
      const sent = filling ? `WHEN l${i} IS NOT NULL THEN l${i}.v` : "";
      value = `CASE ${sent} WHEN kept THEN t${i} WHEN present THEN ${defaultOf(column)} END`;
    }
    if (column === softDelete && kind) {
      const dead = column.type.name === "BOOLEAN" ? "true" : `coalesce(${value}, now()::${column.declared})`;
      value = `CASE WHEN deletes THEN ${dead} ELSE v${i} END`;
    }
    result.push(`CAST(${value} AS ${column.declared})`);
  }

  const { sql, values } = standing(run);
  const whole = allOf([isUpsert, ...changes.fillings.flatMap(({ absent }) => (absent ? `NOT ${absent}` : []))]);
  const staged = `SELECT ${ordinal} AS ordinal, ${kind ? `${kind} = ${DELETE}` : "false"} AS deletes, ${whole} AS whole, ${given} FROM ${sql}`;
  const ours = key.map((part) => `c.${part}`);
  const rowKey = keying.key.map((column) => `t.${column.sql}`);
  const floor = keying.version ? `greatest(t.${keying.version.sql}, d.version)` : "NULL";
  const tombstones = `LEFT JOIN onceflow.${deleted} d ON ${sameKey(
    table,
    key.map((_, i) => `d.key_${i}`),
    ours,
  )}`;
  let query = `SELECT ${["c.*", `${rowKey[0]} IS NOT NULL AS found`, `${floor} AS known`, ...stored]}
    FROM (${staged}) c LEFT JOIN ${table.sql} t ON ${sameKey(table, rowKey, ours)} ${version ? tombstones : ""}`;
  if (version) {
    // A change that is skipped is lower than the highest before it, so it cannot raise that.
    query = `SELECT *, greatest(known, max(${version}) ${soFar(ofKey)}) AS top FROM (${query}) QUALIFY (${version} < top) IS NOT TRUE`;
  }
  if (lives) query = `SELECT *, count_if(deletes) ${soFar(ofKey)} AS life FROM (${query})`;
  const present = !kind ? "true" : lives ? "NOT deletes" : `found OR bool_or(NOT deletes) ${inLife}`;
  const folded = [
    `ordinal = max(ordinal) OVER (${ofKey}) AS last`,
    `${lives ? "found AND life = 0" : "found"} AS kept`,
    `${present} AS present`,
    `${version && kind ? `max(CASE WHEN deletes THEN top END) OVER (${ofKey})` : "NULL::int"} AS gone`,
    ...latest,
  ];
  query = `SELECT *, ${folded} FROM (${query}) ${every ? "" : "QUALIFY last"} ORDER BY ordinal`;
  const note = ["ordinal", "deletes", "last", "found", "kept", "present", "whole", "gone"].map(
    (name) => `'${name}': ${name}`,
  );
  // The target's names are given last and outside, where they cannot hide one of those above.
  const names = [NOTE, ...columns.map((column) => column.sql)];
  return { query: `FROM (SELECT {${note}}, ${result} FROM (${query})) states (${names})`, values };
}
