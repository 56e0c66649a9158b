import { block, literal } from "../../../clients/postgres/sql.ts";
import { TRUNCATE, UPSERT } from "../../../data/change.ts";
import {
  attempt,
  CHUNK_ROWS,
  forShadow,
  JUDGING,
  judge,
  noteRefusal,
  shadowOf,
  UNLESS_PASSING,
} from "../statements.ts";
import { type Changes, keyOf } from "./change.ts";
import { keyNames } from "./keying.ts";
import { applyOne, PLACE, UNKNOWN } from "./step.ts";

/**
 * The changes that have yet to be applied one by one. Those of one key share a `slot`. A `trailing` one is a delete
 * or truncate that no upsert follows, and so can go after the tables that refer to this one.
 */
export const STEPS = {
  name: "onceflow_steps",
  columns: `load integer, shadow integer, tid tid, ordinal bigint, kind integer, slot integer, "trailing" boolean`,
};

export const STEP_TABLE = `pg_temp.${STEPS.name}`;

/** Lists all changes as steps, but for the keys which have a change that `done`, a table of ordinals, holds. */
export function listSteps(changes: Changes, done?: string): string {
  const key = keyNames(changes.keying).join(", ");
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
    _places tid[] := array_fill(${UNKNOWN}, ARRAY[_slots]); _before tid[]; _held boolean[] := array_fill(false, ARRAY[_slots]);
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
      _before := '{}';
      FOREACH _item IN ARRAY _chunk LOOP
        _done := _done AND _item.kind <> ${TRUNCATE} AND NOT (${held});
        _before := array_append(_before, ${PLACE});
      END LOOP;
      IF _done THEN
        BEGIN ${attempt(`FOREACH _item IN ARRAY _chunk LOOP ${one} END LOOP;`, strict)}
        ${UNLESS_PASSING} _done := false;
          FOR _i IN 1 .. cardinality(_chunk) LOOP _places[(_chunk[_i]).slot] := _before[_i]; END LOOP;
        END;
      END IF;
      CONTINUE WHEN _done;
      FOREACH _item IN ARRAY _chunk LOOP
        IF ${held} THEN ${stay} CONTINUE; END IF;
        _before[1] := ${PLACE};
        BEGIN ${attempt(one, strict)} ${truncated}
        ${UNLESS_PASSING} ${PLACE} := _before[1]; ${judge(changes)}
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
