import { PASSING_STATES, POLICY_MESSAGE, RECORD_STATES } from "../../clients/postgres/errors.ts";
import { block, identifier, literal } from "../../clients/postgres/sql.ts";
import type { Table } from "./catalog.ts";
import type { Filling, Layout } from "./layout.ts";

/** What one input's shadow holds. */
export interface Staged {
  readonly layout: Layout;
  /** The shadow's name, if it is not the layout's temporary one. */
  readonly relation?: string;
  /** Deletes and truncates are counted apart. */
  readonly rows: number;
  readonly deletes: number;
  readonly truncates: number;
  /** For each flagged column, the number of rows that lack its field. */
  readonly absent: readonly number[];
}

/** A table and the shadows that go into it. */
export interface Load {
  readonly table: Table;
  readonly shadows: readonly Staged[];
}

/** How many rows the loop that looks for refusals tries at once. */
export const CHUNK_ROWS = 32;
const CHUNK_BITS = Math.log2(CHUNK_ROWS);

/** Where that loop leaves them. */
export const REFUSALS = {
  name: "onceflow_refusals",
  columns: "ordinal bigint, code text, message text, detail text, field text, relation text, rule text",
};

export const absentIn = ({ absent }: Staged, { absence }: Filling) => (absence ? absent[absence.flag] : 0);
export const shadowOf = ({ layout, relation }: Staged) => relation ?? `pg_temp.${layout.shadow.name}`;

/** The same rows, as the layout's bare shadow holds them. */
export function inBareShadow(staged: Staged): Staged {
  const { name, fillings } = staged.layout.bare as NonNullable<Layout["bare"]>;
  return { ...staged, layout: { ...staged.layout, fillings }, relation: `pg_temp.${name}` };
}

/** The fillings whose field some row has. */
export function givenIn(staged: Staged): Filling[] {
  return staged.layout.fillings.filter((filling) => !filling.absence || absentIn(staged, filling) < staged.rows);
}

/** Whether a trigger or a default, such as a sequence, could see in which order the rows go in. */
export function showsOrder(table: Table, staged: Staged): boolean {
  const given = staged.layout.fillings.filter((filling) => absentIn(staged, filling) === 0);
  const filled = new Set(given.map(({ column }) => column.name));
  return table.triggered || table.columns.some((column) => column.volatile && !filled.has(column.name));
}

export interface Insertion {
  /** All that stands between the table's name and the values. */
  readonly columns: string;
  /** The first whose test holds for a row gives its values. */
  readonly branches: readonly { readonly test: string; readonly values: readonly string[] }[];
}

/**
 * A column whose field is always absent is left out, and one whose field is sometimes absent gets its default's own
 * expression. An identity has none that a role with just INSERT may run, so it takes the DEFAULT keyword, in a branch.
 */
export function insertionOf(staged: Staged): Insertion {
  const fillings = givenIn(staged);
  const overriding = fillings.some(({ column }) => column.identity === "a") ? " OVERRIDING SYSTEM VALUE" : "";
  const columns = fillings.length > 0 ? `(${fillings.map(({ column }) => identifier(column.name))})${overriding}` : "";
  const values = fillings.map((filling) => {
    const { column, absence, value } = filling;
    if (absentIn(staged, filling) === 0 || column.identity || column.fallback === null) return value;
    return `CASE WHEN ${absence?.test} THEN (${column.fallback})::${column.base} ELSE ${value} END`;
  });
  let branches = [{ test: "true", values }];
  fillings.forEach((filling, i) => {
    if (!filling.column.identity || absentIn(staged, filling) === 0) return;
    branches = branches.flatMap((branch) => [
      { test: `${branch.test} AND ${filling.absence?.test}`, values: branch.values.with(i, "DEFAULT") },
      branch,
    ]);
  });
  return { columns, branches };
}

/** The clauses of a MERGE that insert the rows for which `condition` holds. */
export function whenNotMatched({ columns, branches }: Insertion, condition = "true"): string {
  return branches
    .map(
      ({ test, values }) => `WHEN NOT MATCHED AND ${condition} AND ${test} THEN INSERT ${columns} VALUES (${values})`,
    )
    .join(" ");
}

/** Inserts the rows that `clauses` pick from a shadow. */
export function insert(table: Table, staged: Staged, clauses: string): string {
  const source = `(SELECT * FROM ${shadowOf(staged)} ${clauses}) s`;
  const insertion = insertionOf(staged);
  const { columns, branches } = insertion;
  if (branches.length === 1) return `INSERT INTO ${table.sql} ${columns} SELECT ${branches[0].values} FROM ${source}`;
  return `MERGE INTO ${table.sql} target USING ${source} ON false ${whenNotMatched(insertion)}`;
}

/** Every staged row's shadow, place and ordinal. */
function rowsOf({ shadows }: Load): string {
  return shadows
    .map((staged, i) => `SELECT ${i} AS shadow, ctid AS tid, ordinal FROM ${shadowOf(staged)}`)
    .join(" UNION ALL ");
}

/** PL/pgSQL that runs the statements for the shadow which `_item` names. */
export function forShadow({ shadows }: Load, statements: (staged: Staged) => string): string {
  return `CASE _item.shadow ${shadows.map((staged, i) => `WHEN ${i} THEN ${statements(staged)};`).join(" ")} END CASE;`;
}

/** Applies all rows, and fails if any is refused. A heap keeps rows where they fit and not as they came, hence the ordinal. */
export function applyAll(load: Load): string {
  const { table, shadows } = load;
  const ordered = shadows.some((staged) => showsOrder(table, staged));
  if (!table.oneByOne && (shadows.length === 1 || !ordered)) {
    return shadows.map((staged) => insert(table, staged, ordered ? "ORDER BY ordinal" : "")).join(";");
  }
  return block(`DECLARE _item record; BEGIN
    FOR _item IN ${rowsOf(load)} ORDER BY ordinal LOOP
      ${forShadow(load, (staged) => insert(table, staged, "WHERE ctid = _item.tid"))}
    END LOOP;
  END`);
}

/** The variables that `judge` needs. */
export const JUDGING = "_tid tid; _field text; _detail text; _schema text; _table text; _rule text;";

export const UNLESS_PASSING = `EXCEPTION WHEN OTHERS OR assert_failure THEN
  IF SQLSTATE ~ '${PASSING_STATES}' AND SQLERRM !~ '${POLICY_MESSAGE}' THEN RAISE; END IF;`;

/** If `strict`, the attempt also checks deferred constraints. */
export function attempt(body: string, strict: boolean): string {
  return strict ? `SET CONSTRAINTS ALL DEFERRED; ${body} SET CONSTRAINTS ALL IMMEDIATE;` : body;
}

/**
 * In a handler, raises the error again unless it is the fault of the row at `_tid`. Types report bad text under any
 * SQLSTATE, so a row whose own casts fail is at fault whatever the error was.
 */
export function judge(load: Load): string {
  const casts = forShadow(load, (staged) =>
    staged.layout.fillings
      .filter(({ parsed }) => parsed)
      .map(
        ({ field, value }) =>
          `_field := ${literal(field)}; PERFORM ${value} FROM ${shadowOf(staged)} s WHERE ctid = _tid;`,
      )
      .join(" ")
      .concat("_field := NULL"),
  );
  return `GET STACKED DIAGNOSTICS _detail = PG_EXCEPTION_DETAIL, _schema = SCHEMA_NAME, _table = TABLE_NAME, _rule = CONSTRAINT_NAME;
    _field := NULL;
    IF _table = '' THEN BEGIN ${casts} ${UNLESS_PASSING} END; END IF;
    IF _field IS NULL AND SQLSTATE !~ '${RECORD_STATES}' AND SQLERRM !~ '${POLICY_MESSAGE}' THEN RAISE; END IF;`;
}

/** Notes the refusal that `judge` has let through. */
export function noteRefusal(ordinal: string): string {
  return `INSERT INTO pg_temp.${REFUSALS.name} VALUES (${ordinal}, SQLSTATE, left(SQLERRM, 500),
    CASE WHEN _rule = '' THEN left(_detail, 200) END, _field, _schema || '.' || _table, _rule);`;
}

/** A statement on the rows that `clauses` pick from a shadow. */
export type Action = (table: Table, staged: Staged, clauses: string) => string;

/** Applies the rows in order, a chunk at a time, and a chunk that fails row by row. */
export function applyEach(load: Load, strict: boolean, action: Action = insert): string {
  const { table } = load;
  const one = forShadow(load, (staged) => action(table, staged, "WHERE ctid = _tid"));
  const many = table.oneByOne
    ? `FOREACH _tid IN ARRAY _item.tids LOOP ${one} END LOOP;`
    : forShadow(load, (staged) => action(table, staged, "WHERE ctid = ANY (_item.tids) ORDER BY ordinal"));
  return block(`DECLARE _item record; ${JUDGING} BEGIN
    FOR _item IN SELECT shadow, array_agg(tid ORDER BY ordinal) AS tids, array_agg(ordinal ORDER BY ordinal) AS ordinals
      FROM (${rowsOf(load)}) staged GROUP BY ordinal >> ${CHUNK_BITS}, shadow ORDER BY ordinal >> ${CHUNK_BITS}
    LOOP
      BEGIN ${attempt(many, strict)}
      ${UNLESS_PASSING}
        FOR _i IN 1 .. cardinality(_item.tids) LOOP
          _tid := _item.tids[_i];
          BEGIN ${attempt(one, strict)}
          ${UNLESS_PASSING} ${judge(load)} ${noteRefusal("_item.ordinals[_i]")}
          END;
        END LOOP;
      END;
    END LOOP;
  END`);
}
