import { identifier } from "../../../clients/postgres/sql.ts";
import type { TableColumn } from "../catalog.ts";
import { absentIn, givenIn, type Load, type Staged } from "../statements.ts";
import { isInKey, type Keying } from "./keying.ts";
import type { Traits } from "./traits.ts";

// In all of these, `s` is a staged change and `t` a row of the target.

/** A load in upsert mode. */
export interface Changes extends Load {
  /** Its place among the checkpoint's loads. */
  readonly index: number;
  readonly keying: Keying;
  readonly traits: Traits;
  /** The table that keeps the versions of deleted keys. Set if there is a version. */
  readonly deleted: string | undefined;
}

export function stagedValue({ layout }: Staged, column: TableColumn): string {
  return layout.fillings.find((filling) => filling.column.name === column.name)?.value ?? `NULL::${column.base}`;
}

/** The parts of a change's key, which group and sort as the key's index does. */
export function keyOf({ keying, traits }: Changes, staged: Staged): string[] {
  return keying.key.map((column, i) => `(${stagedValue(staged, column)}) ${traits.equalities[i].collation}`);
}

/** Whether a change is for the row whose key is in `columns`. */
export function matches(changes: Changes, staged: Staged, columns?: readonly string[]): string {
  const { keying, traits } = changes;
  const stored = columns ?? keying.key.map(({ name }) => `t.${identifier(name)}`);
  return keyOf(changes, staged)
    .map((part, i) => `${stored[i]} ${traits.equalities[i].operator} (${part})`)
    .join(" AND ");
}

/** Whether the row is no newer than the change. */
export function isCurrent({ keying: { version } }: Changes, staged: Staged): string {
  return version ? `(t.${identifier(version.name)} > (${stagedValue(staged, version)})) IS NOT TRUE` : "true";
}

/** Whether the row has yet to be marked as deleted, with the assignment that marks it. */
export function marking({ softDelete }: Keying): { readonly unmarked: string; readonly mark: string } | undefined {
  if (!softDelete) return undefined;
  const name = identifier(softDelete.column.name);
  const unmarked = softDelete.dead === "true" ? `t.${name} IS NOT TRUE` : `t.${name} IS NULL`;
  return { unmarked, mark: `${name} = ${softDelete.dead}` };
}

/** Gives the mark of deletes its live value in every upsert that does not set it. */
export function reviving(staged: Staged): Staged {
  const { keying, fillings } = staged.layout;
  if (!keying?.softDelete) return staged;
  const { column, live } = keying.softDelete;
  const given = fillings.find((filling) => filling.column.name === column.name);
  const value = given ? `coalesce(${given.value}, ${live})` : live;
  const filling = { column, field: column.name, source: value, value, parsed: false };
  return { ...staged, layout: { ...staged.layout, fillings: [...fillings.filter((one) => one !== given), filling] } };
}

export interface Assignment {
  readonly column: string;
  readonly value: string;
  /** The test for the field's absence, if some rows lack it. */
  readonly absent: string | undefined;
}

/** What an update sets. The key is left alone, so that nothing cascades. */
export function assignmentsOf({ keying }: Changes, staged: Staged): Assignment[] {
  return givenIn(staged)
    .filter(({ column }) => !isInKey(keying, column))
    .map((filling) => ({
      column: identifier(filling.column.name),
      value: filling.value,
      absent: absentIn(staged, filling) > 0 ? filling.absence?.test : undefined,
    }));
}

export function setList(assignments: readonly Assignment[]): string {
  return assignments
    .map(
      ({ column, value, absent }) =>
        `${column} = ${absent ? `CASE WHEN ${absent} THEN t.${column} ELSE ${value} END` : value}`,
    )
    .join(", ");
}

/** Whether a change has any field beside its key. One that has none updates nothing. */
export function setsAny(assignments: readonly Assignment[]): string {
  if (assignments.some(({ absent }) => !absent)) return "true";
  return `NOT (${["true", ...assignments.map(({ absent }) => absent)].join(" AND ")})`;
}
