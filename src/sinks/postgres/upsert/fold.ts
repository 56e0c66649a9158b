import { block, identifier } from "../../../clients/postgres/sql.ts";
import { DELETE, UPSERT } from "../../../data/change.ts";
import { FLAGS_PER_MASK } from "../encoder/recipe.ts";
import type { Filling } from "../layout.ts";
import {
  absentIn,
  CHUNK_ROWS,
  givenIn,
  insertionOf,
  type Staged,
  shadowOf,
  UNLESS_PASSING,
  whenNotMatched,
} from "../statements.ts";
import {
  assignmentsOf,
  type Changes,
  isCurrent,
  keyOf,
  marking,
  matches,
  setList,
  setsAny,
  stagedValue,
} from "./change.ts";
import { outlivesDeletes } from "./deleted.ts";
import { isInKey, keyNames } from "./keying.ts";
import { hasFixedSize, hasOneSpelling, INDEXABLE_BYTES, isGuarded, partOfKey } from "./likeness.ts";
import type { Traits } from "./traits.ts";

/** For each key whose changes all come down to one, that change, and how many it stands for. */
export const WINNERS = { name: "onceflow_winners", columns: "ordinal bigint, changes bigint" };
export const WINNER_TABLE = `pg_temp.${WINNERS.name}`;

/** The fillings of a check's columns, if the check can be tried on the staged rows alone. */
function inputsOf({ columns, plain }: Traits["checks"][number], staged: Staged): Filling[] | undefined {
  const full = staged.layout.fillings.filter((filling) => !filling.parsed && absentIn(staged, filling) === 0);
  const inputs = columns.flatMap((name) => full.find(({ column }) => column.name === name) ?? []);
  return plain && inputs.length === columns.length ? inputs : undefined;
}

/** A query for the places of upserts that break a NOT NULL or a CHECK whatever their row holds. Undefined if none can. */
export function doomedIn({ keying, traits }: Changes, staged: Staged): string | undefined {
  const nulls = givenIn(staged)
    .filter(({ column }) => column.required && !isInKey(keying, column))
    .map(({ source, absence }) => `${source} IS NULL AND NOT (${absence?.test ?? false})`);
  const checks = traits.checks.filter((check) => inputsOf(check, staged));
  if (nulls.length + checks.length === 0) return undefined;
  const inputs = [...new Set(checks.flatMap((check) => inputsOf(check, staged) as Filling[]))];
  const values = inputs.map(({ column, value }) => `(${value})::${column.modified} AS ${identifier(column.name)}`);
  // No column of a user's can have the name of a system column.
  return `SELECT ctid FROM (
      SELECT ${["s.ctid", `${nulls.join(" OR ") || false} AS xmin`, ...values]} FROM ${shadowOf(staged)} s
      WHERE ${staged.layout.kind} = ${UPSERT}) checked
    WHERE ${["xmin", ...checks.map(({ test }) => `NOT (${test})`)].join(" OR ")}`;
}

/** Expressions that must not differ between the upserts of a key, if all but one are to be dropped. */
function likenesses({ keying, traits }: Changes, staged: Staged): string[] {
  const untried = traits.checks.filter((check) => !inputsOf(check, staged)).flatMap(({ columns }) => columns);
  const watched = givenIn(staged).filter((filling) => {
    const part = partOfKey(keying, filling);
    if (part >= 0) return !hasOneSpelling(filling, part, traits);
    return (
      isGuarded(filling, staged.layout.options, traits) ||
      untried.includes(filling.column.name) ||
      untried.includes(null)
    );
  });
  const masks = givenIn(staged).flatMap((filling) =>
    filling.absence && absentIn(staged, filling) > 0 ? `s.m${Math.floor(filling.absence.flag / FLAGS_PER_MASK)}` : [],
  );
  const values = watched.length > 0 ? [`ROW(${watched.map(({ source }) => source)})::text COLLATE "C"`] : [];
  return [...new Set(masks), ...values, ...(staged.deletes > 0 ? [staged.layout.kind] : [])];
}

/** Whether a change is too long for an index to be sure to take it. */
function isLong({ keying, traits }: Changes, staged: Staged): string {
  const sizes = givenIn(staged).flatMap(({ column, source }) => {
    return hasFixedSize(column) || isInKey(keying, column) || !traits.indexed.includes(column.name)
      ? []
      : `coalesce(octet_length(${source}::text), 0)`;
  });
  return sizes.length > 0 ? `${sizes.join(" + ")} > ${INDEXABLE_BYTES}` : "false";
}

export interface Folding {
  /** The shadow to fold. Keys that another shadow has are left out. */
  readonly staged: Staged;
  /** A query for the places of more changes whose keys are left out. */
  readonly spared: string | undefined;
  /** Leaves out keys that have a delete. */
  readonly sparesDeletes: boolean;
}

/**
 * Finds the keys whose changes come down to the last, or to the newest: there is just one, or they are all deletes, or
 * they are upserts of the same fields that differ in nothing which the table could refuse.
 */
export function findWinners(changes: Changes, { staged, spared, sparesDeletes }: Folding): string {
  const { version } = changes.keying;
  const key = keyNames(changes.keying).join(", ");
  const alike = likenesses(changes, staged);
  const long = staged.layout.fragile ? "true" : isLong(changes, staged);
  const apart = sparesDeletes && staged.deletes > 0 ? `${staged.layout.kind} <> ${UPSERT}` : "false";
  const own = [apart, long, version ? stagedValue(staged, version) : "0", ...alike];
  const spoiler = (from: Staged, where: string) =>
    `SELECT ${keyOf(changes, from)}, s.ordinal, true, ${own.slice(1).map(() => "NULL")} FROM ${shadowOf(from)} s ${where}`;
  const spoilers = changes.shadows.filter((other) => other !== staged).map((other) => spoiler(other, ""));
  if (spared) spoilers.push(spoiler(staged, `WHERE ctid = ANY (ARRAY (${spared}))`));
  const rows = [`SELECT ${keyOf(changes, staged)}, s.ordinal, ${own} FROM ${shadowOf(staged)} s`, ...spoilers];
  const folds = [...(long === "false" ? [] : ["NOT bool_or(long)"]), ...alike.map((_, i) => `min(a${i}) = max(a${i})`)];
  return `INSERT INTO ${WINNER_TABLE}
    SELECT ${version ? "(array_agg(ordinal ORDER BY version DESC, ordinal DESC))[1]" : "max(ordinal)"}, count(*)
    FROM (${rows.join(" UNION ALL ")}) staged (${[key, "ordinal", "apart", "long", "version", ...alike.map((_, i) => `a${i}`)]})
    GROUP BY ${key}
    HAVING ${apart === "false" && spoilers.length === 0 ? "true" : "NOT bool_or(apart)"} AND (count(*) = 1 OR ${folds.join(" AND ") || true})`;
}

/** Applies the changes for which `where` holds, no two of which have one key. */
function merge(changes: Changes, staged: Staged, where: string): string {
  const { kind } = staged.layout;
  const soft = marking(changes.keying);
  const assignments = assignmentsOf(changes, staged);
  const upsert = `${kind} = ${UPSERT}`;
  const clauses = [
    staged.deletes > 0 &&
      `WHEN MATCHED AND ${kind} = ${DELETE} ${soft ? `AND ${soft.unmarked} THEN UPDATE SET ${soft.mark}` : "THEN DELETE"}`,
    assignments.length > 0 &&
      `WHEN MATCHED AND ${upsert} AND ${setsAny(assignments)} AND ${isCurrent(changes, staged)} THEN UPDATE SET ${setList(assignments)}`,
    whenNotMatched(insertionOf(staged), upsert),
  ];
  return `MERGE INTO ${changes.table.sql} t
    USING (SELECT * FROM ${shadowOf(staged)} s WHERE ${where} AND ${outlivesDeletes(changes, staged)}) s
    ON ${matches(changes, staged)} ${clauses.filter(Boolean).join(" ")}`;
}

/** `all` says that every staged change is a winner. */
export function mergeWinners(changes: Changes, staged: Staged, all: boolean): string {
  return merge(changes, staged, all ? "true" : `ordinal IN (SELECT ordinal FROM ${WINNER_TABLE})`);
}

/** Merges the winners a chunk at a time, and strikes out those of the chunks that fail. */
export function mergeChunks(changes: Changes, staged: Staged): string {
  return block(`DECLARE _item record; BEGIN
    FOR _item IN SELECT array_agg(tid) AS tids, array_agg(entry) AS entries FROM (
      SELECT s.ctid AS tid, w.ctid AS entry, row_number() OVER () / ${CHUNK_ROWS} AS n
      FROM ${shadowOf(staged)} s JOIN ${WINNER_TABLE} w USING (ordinal)) numbered GROUP BY n ORDER BY n
    LOOP
      SET LOCAL enable_seqscan = off;
      BEGIN ${merge(changes, staged, "ctid = ANY (_item.tids)")};
      ${UNLESS_PASSING} DELETE FROM ${WINNER_TABLE} WHERE ctid = ANY (_item.entries);
      END;
    END LOOP;
    SET LOCAL enable_seqscan TO DEFAULT;
  END`);
}
