import type { TableColumn } from "../catalog.ts";
import type { Connection } from "../connection.ts";
import { isKeyOf } from "../layout.ts";
import type { Unique } from "../rules.ts";
import { allOf } from "../sql.ts";
import type { ColumnType } from "../types.ts";
import { duplicate, type Fault, firstReason, judged, rowFaults } from "./faults.ts";
import { type Changes, fillingOf, folding } from "./fold.ts";
import { indexed, makeStates, NOTE, type Run, STATES, sameKey, storedColumns, type Verdict } from "./rows.ts";

/** After so many rounds of refusals a range is halved, since each round goes through all of it. */
const ROUNDS = 6;

const keyIn = ({ keying }: Changes, alias: string) => keying.key.map(({ sql }) => `${alias}.${sql}`);
const matched = (changes: Changes) => sameKey(changes.table, keyIn(changes, "t"), keyIn(changes, "s"));

/** DuckDB updates these columns by deleting the row, which it refuses while a child refers to that. */
function firmOf(changes: Changes): TableColumn[] {
  const { table, keying } = changes;
  const hasList = ({ name, members }: ColumnType): boolean =>
    !!members && (name !== "STRUCT" || members.some(({ type }) => hasList(type)));
  const isFirm = (column: TableColumn) => table.indexed.includes(column.name) || hasList(column.type);
  return storedColumns(table).filter(
    (column) =>
      table.children.length > 0 && isFirm(column) && !keying.key.includes(column) && fillingOf(changes, column),
  );
}

function unchanged({ table }: Changes, columns: readonly TableColumn[]): string {
  return allOf(
    columns.map(({ sql }) => `${indexed(table, `t.${sql}`)} IS NOT DISTINCT FROM ${indexed(table, `s.${sql}`)}`),
  );
}

function faultsOf(changes: Changes): Fault[] {
  const { table, keying, kind } = changes;
  const faults = rowFaults(table, keying.key).map(
    ([condition, reason]): Fault => [`${NOTE}.present AND ${condition}`, reason],
  );
  const firm = firmOf(changes);
  for (const { table: child, label, ours, theirs } of table.children) {
    const refers = sameKey(
      table,
      theirs.map((column) => `c.${column}`),
      ours.map((column) => `t.${column}`),
    );
    const referred = `FROM ${table.sql} t JOIN ${child} c ON ${refers} WHERE ${matched(changes)}`;
    const why = `since a row of ${label} refers to it`;
    if (kind && !keying.softDelete)
      faults.push([`${NOTE}.deletes AND EXISTS (${referred})`, `The row of ${table.label} cannot be deleted, ${why}.`]);
    if (firm.length === 0) continue;
    faults.push([
      `${NOTE}.kept AND EXISTS (${referred} AND NOT (${unchanged(changes, firm)}))`,
      `DuckDB cannot change (${firm.map(({ name }) => name).join(", ")}) in the row of ${table.label}, ${why}.`,
    ]);
  }
  return faults;
}

/** The refusals that are certain: each key's first, and those that do not depend on what came before. */
function refusals(connection: Connection, changes: Changes, faults: readonly Fault[]): Promise<Verdict[]> {
  const { table } = changes;
  const key = keyIn(changes, "s").map((part) => indexed(table, part));
  return connection.query(
    `SELECT note.ordinal::double AS ordinal, reason FROM (
      SELECT ${NOTE} AS note, row(${key}) AS rows_key, ${firstReason(faults)} AS reason FROM ${judged(table)})
    WHERE reason IS NOT NULL
    QUALIFY note.whole AND ${table.children.length === 0} OR note.ordinal = min(note.ordinal) OVER (PARTITION BY rows_key)`,
  );
}

/** The first change that gives its row a unique value which another key has, or has had since the range began. */
async function firstContest(connection: Connection, changes: Changes, uniques: readonly Unique[]) {
  const { table, keying } = changes;
  let first: Verdict | undefined;
  for (const unique of uniques) {
    const holder = `row(${keying.key.map(({ sql }) => indexed(table, sql))})`;
    const values = `${holder}, ${unique.parts.map((part) => indexed(table, part))}`;
    const names = unique.parts.map((_, i) => `p${i}`);
    const [{ ordinal }] = await connection.query<{ ordinal: number | null }>(
      `WITH claims (since, holder, ${names}) AS (SELECT min(${NOTE}.ordinal), ${values} FROM ${STATES} WHERE ${NOTE}.present GROUP BY ALL),
        held AS (FROM claims UNION ALL SELECT -1, ${values} FROM ${table.sql})
      SELECT min(since)::double AS ordinal FROM claims c WHERE EXISTS (FROM held h
        WHERE ${allOf(names.map((name) => `h.${name} = c.${name}`))} AND h.since < c.since AND h.holder <> c.holder)`,
    );
    if (ordinal !== null && ordinal < (first?.ordinal ?? Infinity))
      first = { ordinal, reason: duplicate(table, unique) };
  }
  return first;
}

/** A firm column is set only in the rows where one changes. */
function updates(changes: Changes, set: readonly TableColumn[], kept: string): string[] {
  const { table } = changes;
  const update = (columns: readonly TableColumn[], condition: string) =>
    columns.length === 0
      ? []
      : [
          `UPDATE ${table.sql} t SET ${columns.map(({ sql }) => `${sql} = s.${sql}`)} FROM ${STATES} s WHERE ${kept} AND ${matched(changes)} AND ${condition}`,
        ];
  const firm = firmOf(changes);
  if (firm.length === 0) return update(set, "true");
  const same = unchanged(changes, firm);
  return [
    ...update(
      set.filter((column) => !firm.includes(column)),
      same,
    ),
    ...update(set, `NOT (${same})`),
  ];
}

/** Gives each key's row its last state. A statement that has no row is left out, or it would fire a trigger. */
async function apply(connection: Connection, changes: Changes, columns: readonly TableColumn[]): Promise<void> {
  const { table, keying, deleted } = changes;
  const conditions = ["found AND NOT #.kept", "kept", "present AND NOT #.kept", "gone IS NOT NULL"];
  const [lost, kept, fresh, gone] = conditions.map((one) => `#.last AND #.${one}`.replaceAll("#", NOTE));
  const [{ any }] = await connection.query<{ any: (boolean | null)[] }>(
    `SELECT [${[lost, kept, fresh, gone].map((condition) => `bool_or(${condition})`)}] AS "any" FROM ${STATES}`,
  );
  const names = columns.map(({ sql }) => sql);
  const set = columns.filter((column) => !keying.key.includes(column) && fillingOf(changes, column));
  const remembered = sameKey(
    table,
    keying.key.map((_, i) => `d.key_${i}`),
    keyIn(changes, "s"),
  );
  const statements = [
    [`DELETE FROM ${table.sql} t USING ${STATES} s WHERE ${lost} AND ${matched(changes)}`],
    updates(changes, set, kept),
    [`INSERT INTO ${table.sql} (${names}) SELECT ${names} FROM ${STATES} WHERE ${fresh}`],
    [
      `DELETE FROM onceflow.${deleted} d USING ${STATES} s WHERE ${gone} AND ${remembered}`,
      `INSERT INTO onceflow.${deleted} SELECT ${keyIn(changes, "s")}, ${NOTE}.gone, now() FROM ${STATES} s WHERE ${gone}`,
    ],
  ];
  for (const statement of statements.filter((_, i) => any[i]).flat()) await connection.query(statement);
}

/**
 * Applies the changes at the start of a run, as if one by one. It stops where the order between two keys matters:
 * `narrowed` is told of each earlier end that it goes on with.
 */
export async function upsert(connection: Connection, run: Run, narrowed: (to: number) => void): Promise<void> {
  const changes = run.rows as Changes;
  const { table, keying, verdicts } = changes;
  const faults = faultsOf(changes);
  const uniques = table.uniques.filter((unique) => !isKeyOf(keying, unique));
  const every = faults.length + uniques.length > 0;
  const needed = (column: TableColumn) => keying.key.includes(column) || column === keying.version;
  const columns = storedColumns(table).filter((column) => every || needed(column) || fillingOf(changes, column));
  const found: Verdict[] = [];
  const { from } = run;
  let { to } = run;
  const narrow = (end: number) => {
    to = end;
    for (const { ordinal } of found) if (ordinal >= end) verdicts.refused.delete(ordinal);
    narrowed(end);
  };

  for (let round = 1; ; round++) {
    const { query, values } = folding({ ...run, to }, columns, every);
    await makeStates(connection, table, columns, query, values);
    const contest = await firstContest(connection, changes, uniques);
    if (contest?.ordinal === from) {
      narrow(from + 1);
      verdicts.add([contest]);
      return;
    }
    const refused = contest || faults.length === 0 ? [] : await refusals(connection, changes, faults);
    if (!contest && refused.length === 0) break;
    verdicts.add(refused);
    for (const verdict of refused) found.push(verdict);
    if (contest) narrow(contest.ordinal);
    else if (round >= ROUNDS) narrow(Math.ceil((from + to) / 2));
  }
  await apply(connection, changes, columns);
}
