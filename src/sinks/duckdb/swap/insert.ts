import type { Table } from "../catalog.ts";
import type { Connection } from "../connection.ts";
import { allOf } from "../sql.ts";
import { duplicate, type Fault, firstReason, judged, rowFaults } from "./faults.ts";
import {
  defaultOf,
  givenOf,
  indexed,
  makeStates,
  NOTE,
  type Run,
  STATES,
  standing,
  storedColumns,
  type Verdict,
} from "./rows.ts";

/** Inserts a run's rows by one statement, which fails if the table refuses any. */
export async function insertAll(connection: Connection, run: Run): Promise<void> {
  const { table, fillings } = run.rows;
  const { sql, values } = standing(run);
  const [first] = storedColumns(table);
  const all = fillings.length > 0 ? fillings : [{ column: first, value: defaultOf(first), absent: undefined }];
  const columns = all.map(({ column }) => column.sql);
  await connection.query(`INSERT INTO ${table.sql} (${columns}) SELECT ${all.map(givenOf)} FROM ${sql}`, values);
}

/** For each unique index, the parts of a row's key as `SELECT` gives them, and their names. */
function keysOf(table: Table) {
  return table.uniques.map((unique, i) => {
    const names = unique.parts.map((_, part) => `"onceflow key ${i} ${part}"`);
    return { unique, names, parts: unique.parts.map((part, at) => `${indexed(table, part)} AS ${names[at]}`) };
  });
}

/**
 * Of the rows that share a key, the first wins. But it may lose by another index, and then the next one wins. So a row
 * is refused only once the first with its key is the first in every index.
 */
function rivals(table: Table, from: string): string {
  const keys = keysOf(table);
  const over = (names: readonly string[]) => `OVER (PARTITION BY ${names})`;
  const keyed = (names: readonly string[]) => allOf(names.map((name) => `${name} IS NOT NULL`));
  const firsts = keys.map(({ names }) => `(NOT (${keyed(names)}) OR ordinal = min(ordinal) ${over(names)})`);
  const faults = keys.map(
    ({ unique, names }): Fault => [
      `${keyed(names)} AND bool_or(wins) ${over(names)} AND NOT wins`,
      duplicate(table, unique),
    ],
  );
  return `FROM (SELECT ordinal::double AS ordinal, ${firstReason(faults)} AS reason FROM (SELECT *, ${allOf(firsts)} AS wins FROM (
    SELECT ${NOTE}.ordinal AS ordinal, ${keys.flatMap(({ parts }) => parts)} FROM ${from}))) WHERE reason IS NOT NULL`;
}

/** Finds the rows that the table would refuse if they came one by one, and inserts the others. */
export async function insertScreened(connection: Connection, run: Run): Promise<void> {
  const { table, fillings, ordinal, verdicts } = run.rows;
  const columns = storedColumns(table);
  const selected = columns.map((column) => {
    const filling = fillings.find((one) => one.column === column);
    return `${filling ? givenOf(filling) : defaultOf(column)} AS ${column.sql}`;
  });
  const staged = standing(run);
  const query = `SELECT {ordinal: ${ordinal}} AS ${NOTE}, ${selected} FROM ${staged.sql}`;
  await makeStates(connection, table, columns, query, staged.values);

  const keys = keysOf(table);
  const taken = keys.map(({ unique, names, parts }): Fault => {
    const same = allOf(names.map((name) => `t.${name} = s.${name}`));
    return [`EXISTS (FROM (SELECT ${parts} FROM ${table.sql}) t WHERE ${same})`, duplicate(table, unique)];
  });
  const withKeys = `(SELECT ${["*", ...keys.flatMap(({ parts }) => parts)]} FROM ${judged(table)}) s`;
  const reason = firstReason([...rowFaults(table), ...taken]);
  verdicts.add(
    await connection.query<Verdict>(
      `FROM (SELECT ${NOTE}.ordinal::double AS ordinal, ${reason} AS reason FROM ${withKeys}) WHERE reason IS NOT NULL`,
    ),
  );
  const left = () => standing(run, `${NOTE}.ordinal`, STATES);
  for (let open = keys.length > 0 && run.to - run.from > 1; open; ) {
    const { sql, values } = left();
    const losers = await connection.query<Verdict>(rivals(table, sql), values);
    verdicts.add(losers);
    open = losers.length > 0 && keys.length > 1;
  }
  if (run.to - run.from === 1 && verdicts.refused.has(run.from)) return;
  const { sql, values } = left();
  const names = columns.map((column) => column.sql);
  await connection.query(
    `INSERT INTO ${table.sql} (${names}) SELECT ${names} FROM ${sql} ORDER BY ${NOTE}.ordinal`,
    values,
  );
}
