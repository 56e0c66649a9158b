import { literal } from "../../../clients/postgres/sql.ts";
import { DELETE, UPSERT } from "../../../data/change.ts";
import { insert, type Staged, shadowOf } from "../statements.ts";
import { assignmentsOf, type Changes, isCurrent, marking, matches, setList, setsAny } from "./change.ts";
import { outlivesDeletes, rememberDelete } from "./deleted.ts";

/*
 * An index leads to a row through all its versions of this transaction, which for a hot key would take quadratic time.
 * So `_places` keeps the place of each key's latest, which is tried first. No row lies at an offset of 0.
 */
export const UNKNOWN = "'(0,0)'::tid";
const GONE = "'(1,0)'::tid";
export const PLACE = "_places[_item.slot]";
const REMEMBER = `IF _known.place IS NOT NULL THEN ${PLACE} := _known.place; END IF;`;

/** The clause that learns a row's place, where a key has one row and no rule stands in for the statement. */
const returningOf = ({ traits }: Changes) =>
  traits.unique && !traits.ruled ? "RETURNING t.ctid INTO _known.place" : "";

/** Nothing but these steps makes a row, so a key that they have deleted stays gone. */
const isPlain = ({ traits }: Changes) => traits.unique && !traits.observed && traits.selfKeys.length === 0;

/** Runs `there` on the row at the key's known place, if it is still there, and otherwise `elsewhere`. */
function locate(changes: Changes, staged: Staged, there: (where: string) => string, elsewhere: string): string {
  const { table } = changes;
  const same = matches(changes, staged);
  // The key picks the partition, and must otherwise not pick the index.
  const where = `t.ctid = _known.place AND ${table.kind === "p" ? same : `(${same}) IS TRUE`}`;
  return `_known.place := ${PLACE};
    IF _known.place IN (${UNKNOWN}, ${GONE}) THEN _known.place := NULL;
    ELSE
      PERFORM FROM ${table.sql} t WHERE ${where};
      IF NOT FOUND THEN _known.place := NULL; END IF;
    END IF;
    IF _known.place IS NOT NULL THEN ${there(where)} ELSE ${elsewhere} END IF;`;
}

/** Updates the rows for which `where` holds. A trigger on certain columns must see just those that the change has. */
function update(changes: Changes, staged: Staged, where: string): string {
  const { table, traits } = changes;
  const returning = returningOf(changes);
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
 * cancels looks the same. It is locked, lest another writer delete it in between.
 */
function upsertOne(changes: Changes, staged: Staged): string {
  const { table } = changes;
  const same = matches(changes, staged);
  const statement = insert(table, staged, "WHERE ctid = _tid");
  const returning = isPlain(changes) && statement.startsWith("INSERT") ? "RETURNING ctid INTO _known.place" : "";
  const elsewhere = `IF ${PLACE} <> ${GONE} THEN PERFORM FROM ${table.sql} t WHERE ${same} FOR NO KEY UPDATE; END IF;
    IF ${PLACE} <> ${GONE} AND FOUND THEN ${update(changes, staged, same)}
    ELSE ${statement} ${returning}; ${PLACE} := ${UNKNOWN};
    END IF;`;
  return `${locate(changes, staged, (where) => update(changes, staged, where), elsewhere)} ${REMEMBER}`;
}

function remove({ table, keying }: Changes, where: string): string {
  const soft = marking(keying);
  return soft
    ? `UPDATE ${table.sql} t SET ${soft.mark} WHERE ${soft.unmarked} AND ${where}`
    : `DELETE FROM ${table.sql} t WHERE ${where}`;
}

function deleteOne(changes: Changes, staged: Staged): string {
  const gone = isPlain(changes) ? `IF FOUND THEN ${PLACE} := ${GONE}; END IF;` : "";
  const noted = changes.keying.softDelete ? `${returningOf(changes)}; ${REMEMBER}` : `; ${gone}`;
  const act = (where: string) => `${remove(changes, `${where} AND ${isCurrent(changes, staged)}`)} ${noted}`;
  return `${changes.deleted ? `${rememberDelete(changes, staged)};` : ""}
    IF ${PLACE} <> ${GONE} THEN ${locate(changes, staged, act, act(matches(changes, staged)))} END IF;`;
}

/** PL/pgSQL that applies the step `_item`, whose change lies at `_tid` of its shadow. */
export function applyOne(changes: Changes, staged: Staged): string {
  const { deleted } = changes;
  const unlessOutdated = (body: string) => `IF ${outlivesDeletes(changes, staged)} THEN ${body} END IF;`;
  return `SELECT * INTO s FROM ${shadowOf(staged)} WHERE ctid = _tid;
    IF _item.kind = ${UPSERT} THEN ${unlessOutdated(upsertOne(changes, staged))}
    ELSIF _item.kind = ${DELETE} THEN ${unlessOutdated(deleteOne(changes, staged))}
    ELSE ${remove(changes, "true")}; ${deleted ? `DELETE FROM ${deleted};` : ""}
    END IF`;
}
