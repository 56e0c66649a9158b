import { block, literal } from "../../../clients/postgres/sql.ts";
import { DELETE, TRUNCATE, UPSERT } from "../../../data/change.ts";
import {
  attempt,
  CHUNK_ROWS,
  forShadow,
  insert,
  JUDGING,
  judge,
  noteRefusal,
  type Staged,
  shadowOf,
  UNLESS_PASSING,
} from "../statements.ts";
import { assignmentsOf, type Changes, isCurrent, keyOf, marking, matches, setList, setsAny } from "./change.ts";
import { outlivesDeletes, rememberDelete } from "./deleted.ts";

/**
 * The changes that have yet to be applied one by one. Those of one key share a `slot`. A `trailing` one is a delete
 * or truncate that no upsert follows, and so can go after the tables that refer to this one.
 */
export const STEPS = {
  name: "onceflow_steps",
  columns: `load integer, shadow integer, tid tid, ordinal bigint, kind integer, slot integer, "trailing" boolean`,
};

export const STEP_TABLE = `pg_temp.${STEPS.name}`;

/** The names that `rowsOf` gives to the parts of the key. */
export const keyNames = ({ keying }: Changes) => keying.key.map((_, i) => `k${i}`).join(", ");

/** Lists all changes as steps, but for the keys which have a change that `done`, a table of ordinals, holds. */
export function listSteps(changes: Changes, done?: string): string {
  const key = keyNames(changes);
  const rows = changes.shadows.map(
    (staged, i) =>
      `SELECT ${i}, s.ctid, s.ordinal, ${staged.layout.kind}, ${keyOf(changes, staged)} FROM ${shadowOf(staged)} s`,
  );
  const upserted = `max(ordinal) FILTER (WHERE kind = ${UPSERT})`;
  const truncates = changes.shadows.some((staged) => staged.truncates > 0);
  const last = truncates
    ? `CASE kind WHEN ${TRUNCATE} THEN ${upserted} OVER () ELSE ${upserted} OVER same END`
    : `${upserted} OVER same`;
  return `INSERT INTO ${STEP_TABLE} SELECT ${changes.index}, shadow, tid, ordinal, kind, slot, behind FROM (
    SELECT staged.*, dense_rank() OVER (ORDER BY ${key}) AS slot, (ordinal <= ${last}) IS NOT TRUE AS behind,
      ${done ? "count(done.ordinal) OVER same" : 0} AS done
    FROM (${rows.join(" UNION ALL ")}) staged (shadow, tid, ordinal, kind, ${key}) ${done ? `LEFT JOIN ${done} done USING (ordinal)` : ""}
    WINDOW same AS (PARTITION BY ${key})) listed WHERE done = 0`;
}

/** Updates the rows for which `where` holds. A trigger on certain columns must see just those that the change has. */
function update(changes: Changes, staged: Staged, where: string, returning: string): string {
  const { table, traits } = changes;
  const assignments = assignmentsOf(changes, staged);
  if (assignments.length === 0) return "NULL;";
  const condition = `${where} AND ${isCurrent(changes, staged)}`;
  if (!traits.columnTriggers || assignments.every(({ absent }) => !absent)) {
    return `IF ${setsAny(assignments)} THEN UPDATE ${table.sql} t SET ${setList(assignments)} WHERE ${condition} ${returning}; END IF;`;
  }
  const parts = assignments.map(
    ({ column, value, absent = "false" }) => `CASE WHEN NOT (${absent}) THEN ${literal(`${column} = ${value}`)} END`,
  );
  const rest = ` FROM ${shadowOf(staged)} s WHERE s.ctid = $1 AND ${matches(changes, staged)} AND ${isCurrent(changes, staged)}`;
  return `IF ${setsAny(assignments)} THEN EXECUTE ${literal(`UPDATE ${table.sql} t SET `)}
    || array_to_string(ARRAY[${parts}], ', ') || ${literal(rest)} USING _tid; END IF;`;
}

/**
 * The row is looked for first, since an UPDATE that finds none still fires statement triggers, and one that a trigger
 * cancels looks the same. It is locked, lest another writer delete it in between. An index leads to a row through all its versions of this transaction, which for a hot key
 * would take quadratic time. So the place of the latest is kept, and tried first.
 */
function upsertOne(changes: Changes, staged: Staged): string {
  const { table, traits } = changes;
  const same = matches(changes, staged);
  const tracks = traits.unique && !traits.ruled;
  const returning = tracks ? "RETURNING t.ctid INTO _known.place" : "";
  const there = `t.ctid = _known.place AND (${same}) IS TRUE`;
  const routed = table.kind === "p" ? `t.ctid = _known.place AND ${same}` : there;
  return `IF ${outlivesDeletes(changes, staged)} THEN
    _known.place := _places[_item.slot];
    IF _known.place = '(0,0)' THEN _known.place := NULL;
    ELSE
      PERFORM FROM ${table.sql} t WHERE ${routed};
      IF NOT FOUND THEN _known.place := NULL; END IF;
    END IF;
    IF _known.place IS NOT NULL THEN ${update(changes, staged, routed, returning)}
    ELSE
      PERFORM FROM ${table.sql} t WHERE ${same} FOR NO KEY UPDATE;
      IF FOUND THEN ${update(changes, staged, same, returning)}
      ELSE ${insert(table, staged, "WHERE ctid = _tid")};
      END IF;
    END IF;
    IF _known.place IS NOT NULL THEN _places[_item.slot] := _known.place; END IF;
  END IF;`;
}

function applyOne(changes: Changes, staged: Staged): string {
  const { table, keying, deleted } = changes;
  const soft = marking(keying);
  const remove = (where: string) =>
    soft
      ? `UPDATE ${table.sql} t SET ${soft.mark} WHERE ${soft.unmarked} AND ${where};`
      : `DELETE FROM ${table.sql} t WHERE ${where};`;
  const deleteOne = `IF ${outlivesDeletes(changes, staged)} THEN ${deleted ? `${rememberDelete(changes, staged)};` : ""}
    ${remove(`${matches(changes, staged)} AND ${isCurrent(changes, staged)}`)} END IF;`;
  return `SELECT * INTO s FROM ${shadowOf(staged)} WHERE ctid = _tid;
    IF _item.kind = ${UPSERT} THEN ${upsertOne(changes, staged)}
    ELSIF _item.kind = ${DELETE} THEN ${deleteOne}
    ELSE ${remove("true")} ${deleted ? `DELETE FROM ${deleted};` : ""}
    END IF`;
}

export interface Pass {
  /** A condition on the steps to take. */
  readonly only: string;
  /** A change above this ordinal that another table stands in the way of stays a step. One up to it is refused. */
  readonly patience: number;
  /** The names of foreign keys that are not worth waiting for. */
  readonly hopeless: readonly string[];
  /** Checks deferred constraints as it goes. */
  readonly strict: boolean;
}

/**
 * Takes steps in order, a chunk at a time, and a chunk that fails one by one. A step that stays holds up the later
 * ones of its key, and a truncate that stays holds up all. While a step stays, a conflict with its row may yet pass,
 * so a later step that meets a conflict stays too. A truncate does away with the steps that have stayed before it.
 */
export function takeSteps(changes: Changes, { only, patience, hopeless, strict }: Pass): string {
  const ours = `load = ${changes.index}`;
  const one = `_tid := _item.tid; ${forShadow(changes, (staged) => applyOne(changes, staged))}`;
  const stay = `INSERT INTO ${STEP_TABLE} SELECT _item.*;`;
  const held = `_halted OR _item.kind <> ${TRUNCATE} AND _held[_item.slot]`;
  const truncated = `IF _item.kind = ${TRUNCATE} THEN
    DELETE FROM ${STEP_TABLE} WHERE ${ours} AND ordinal < _item.ordinal; _held := array_fill(false, ARRAY[_slots]); END IF;`;
  return block(`#variable_conflict use_column
  DECLARE s record; _known record; _item ${STEP_TABLE}; _chunk ${STEP_TABLE}[]; ${JUDGING}
    _slots integer := (SELECT coalesce(max(slot), 0) FROM ${STEP_TABLE} WHERE ${ours});
    _places tid[] := array_fill('(0,0)'::tid, ARRAY[_slots]); _held boolean[] := array_fill(false, ARRAY[_slots]);
    _stayed bigint := (SELECT min(ordinal) FROM ${STEP_TABLE} WHERE ${ours} AND NOT (${only}));
    _halted boolean := false; _done boolean;
  BEGIN
    SELECT NULL::tid AS place INTO _known;
    FOR _chunk IN WITH taken AS (DELETE FROM ${STEP_TABLE} step WHERE ${ours} AND ${only} RETURNING step, ordinal)
      SELECT array_agg(step ORDER BY ordinal) FROM (SELECT *, row_number() OVER (ORDER BY ordinal) / ${CHUNK_ROWS} AS n FROM taken) numbered
      GROUP BY n ORDER BY n
    LOOP
      -- A plan made while the table is small must still do once the loop has filled it.
      SET LOCAL enable_seqscan = off;
      _done := true;
      FOREACH _item IN ARRAY _chunk LOOP _done := _done AND _item.kind <> ${TRUNCATE} AND NOT (${held}); END LOOP;
      IF _done THEN
        BEGIN ${attempt(`FOREACH _item IN ARRAY _chunk LOOP ${one} END LOOP;`, strict)}
        ${UNLESS_PASSING} _done := false;
        END;
      END IF;
      CONTINUE WHEN _done;
      FOREACH _item IN ARRAY _chunk LOOP
        IF ${held} THEN ${stay} CONTINUE; END IF;
        BEGIN ${attempt(one, strict)} ${truncated}
        ${UNLESS_PASSING} ${judge(changes)}
          IF _item.ordinal > '${patience}'::float8 AND (SQLSTATE IN ('23503', '23001') AND _rule <> ALL (ARRAY[${hopeless.map(literal)}]::text[])
            OR SQLSTATE IN ('23505', '23P01') AND _stayed < _item.ordinal)
          THEN
            ${stay} _held[_item.slot] := true; _stayed := least(_stayed, _item.ordinal); _halted := _item.kind = ${TRUNCATE};
          ELSE ${noteRefusal("_item.ordinal")}
          END IF;
        END;
      END LOOP;
    END LOOP;
    SET LOCAL enable_seqscan TO DEFAULT;
  END`);
}
