import type { Table } from "../catalog.ts";
import type { Unique } from "../rules.ts";
import { allOf, literal } from "../sql.ts";
import { STATES, sameKey } from "./rows.ts";

/** A condition on a row `s` of `judged`, and the reason for refusing one that meets it. */
export type Fault = readonly [condition: string, reason: string];

const generatedOf = (table: Table) => (table.opaque ? [] : table.columns.filter(({ generated }) => generated));

/** `STATES` with the generated columns, as what follows FROM. */
export function judged(table: Table): string {
  return `(SELECT ${["*", ...generatedOf(table).map(({ sql, fallback }) => `TRY(${fallback}) AS ${sql}`)]} FROM ${STATES}) s`;
}

/** What a table would refuse in a row, whatever its other rows are. `given` columns are known to hold a value. */
export function rowFaults(table: Table, given: readonly unknown[] = []): Fault[] {
  const { label, columns, checks, parents, opaque } = table;
  const fails = (condition: string) => `TRY(${condition}) IS NOT TRUE`;
  return [
    ...columns
      .filter((column) => column.required && !column.generated && !given.includes(column))
      .map(({ sql }): Fault => [`s.${sql} IS NULL`, `The column ${sql} of ${label} is NOT NULL, and gets no value.`]),
    ...generatedOf(table).map(
      ({ sql, fallback }): Fault => [
        `TRY((${fallback}) IS NULL) IS NULL`,
        `The generated column ${sql} of ${label} cannot be worked out.`,
      ],
    ),
    ...(opaque ? [] : checks).map(
      (check): Fault => [
        fails(`coalesce(CAST(${check} AS BOOLEAN), true)`),
        `The row fails CHECK ${check} of ${label}.`,
      ],
    ),
    ...parents.map(({ table: parent, label: other, ours, theirs }): Fault => {
      const values = ours.map((column) => `s.${column}`);
      const found = `FROM ${parent} p WHERE ${sameKey(
        table,
        theirs.map((column) => `p.${column}`),
        values,
      )}`;
      return [
        `${allOf(values.map((value) => `${value} IS NOT NULL`))} AND NOT EXISTS (${found})`,
        `The foreign key (${ours.join(", ")}) of ${label} refers to no row of ${other}.`,
      ];
    }),
  ];
}

export function firstReason(faults: readonly Fault[]): string {
  if (faults.length === 0) return "NULL::text";
  return `CASE ${faults.map(([condition, reason]) => `WHEN ${condition} THEN ${literal(reason)}`).join(" ")} END`;
}

export const duplicate = (table: Table, { label }: Unique) =>
  `Another row of ${table.label} has the same (${label}), which must be unique.`;
