import type { Place } from "../sql/names.ts";
import type { TableColumn } from "./catalog.ts";
import type { Connection } from "./connection.ts";
import { CATALOG, folded, identifier, qualified } from "./sql.ts";

export interface Unique {
  /** Expressions over the table's columns. */
  readonly parts: readonly string[];
  /** Set if its parts are plain columns. */
  readonly columns: readonly string[] | undefined;
  readonly label: string;
}

/** A foreign key, seen from either end. Columns are quoted, and `table` is the other end, as `Table.sql`. */
export interface Link {
  readonly table: string;
  readonly label: string;
  readonly ours: readonly string[];
  readonly theirs: readonly string[];
}

/** What a table asks of its rows, beside its columns' own rules. */
export interface Rules {
  /** The columns of its primary key, or else of its only unique index. Empty if it has neither. */
  readonly key: readonly string[];
  readonly uniques: readonly Unique[];
  /** The columns that are in any index. */
  readonly indexed: readonly string[];
  readonly checks: readonly string[];
  readonly parents: readonly Link[];
  readonly children: readonly Link[];
  /** The statements that make its indexes and triggers. */
  readonly attached: readonly string[];
  /** Its checks and generated columns cannot be worked out beforehand. */
  readonly opaque: boolean;
  /** Something could tell one statement from one for each row. */
  readonly oneByOne: boolean;
}

interface Constraint {
  readonly owner: string;
  readonly kind: string;
  readonly expression: string;
  readonly columns: string[];
  readonly parent: string | null;
  readonly targets: string[];
}

const VOLATILE = /\b(error|random|nextval|currval|setval|uuid\w*|gen_random_uuid)"?\(/;

export async function readRules(connection: Connection, place: Place, columns: readonly TableColumn[]): Promise<Rules> {
  const inSchema = `database_name = '${CATALOG}' AND schema_name = $1`;
  const values = [place.schema, place.table];
  const constraints = await connection.query<Constraint>(
    `SELECT table_name AS owner, constraint_type AS kind, expression, constraint_column_names AS columns,
      referenced_table AS parent, referenced_column_names AS targets
    FROM duckdb_constraints() WHERE ${inSchema} AND (table_name = $2 OR lower(referenced_table) = lower($2))`,
    values,
  );
  const attached = await connection.query<{ sql: string; parts: string[]; sole: boolean; fires: boolean }>(
    `SELECT sql, expressions::text[] AS parts, is_unique AS sole, false AS fires FROM duckdb_indexes()
    WHERE ${inSchema} AND table_name = $2
    UNION ALL SELECT sql, [], false, true FROM duckdb_triggers() WHERE ${inSchema} AND table_name = $2`,
    values,
  );
  const own = (kind: string) => constraints.filter((one) => one.owner === place.table && one.kind === kind);
  const unique = (parts: readonly string[]): Unique => {
    const names = parts.map(
      (part) => columns.find(({ name, sql }) => [name, sql].map(folded).includes(folded(part)))?.name,
    );
    const plain = names.every((name) => name !== undefined) ? names : undefined;
    return { parts, columns: plain, label: (plain ?? parts).join(", ") };
  };
  const link = (other: string, ours: string[], theirs: string[]): Link => ({
    table: qualified({ ...place, table: other }),
    label: `${place.schema}.${other}`,
    ours: ours.map(identifier),
    theirs: theirs.map(identifier),
  });

  const [primary] = own("PRIMARY KEY");
  const uniques = [
    ...[...own("PRIMARY KEY"), ...own("UNIQUE")].map((one) => unique(one.columns.map(identifier))),
    ...attached.flatMap(({ parts, sole }) => (sole ? unique(parts) : [])),
  ];
  const plain = uniques.flatMap((one) => (one.columns ? [one.columns] : []));
  const inIndexes = [
    ...[...uniques, ...attached].flatMap(({ parts }) => parts),
    ...own("FOREIGN KEY").flatMap((one) => one.columns.map(identifier)),
  ];
  const checks = own("CHECK").map(({ expression }) => expression);
  const referring = constraints.filter(({ parent }) => parent !== null && folded(parent) === folded(place.table));
  const generated = columns.filter((column) => column.generated);
  const opaque =
    [...checks, ...generated.map(({ fallback }) => fallback)].some((sql) => VOLATILE.test(sql as string)) ||
    generated.some(({ fallback }, i) => generated.slice(i + 1).some(({ name }) => mentions(fallback as string, name)));
  return {
    key: primary?.columns ?? (plain.length === 1 ? plain[0] : []),
    uniques,
    indexed: columns.map(({ name }) => name).filter((name) => inIndexes.some((part) => mentions(part, name))),
    checks,
    parents: own("FOREIGN KEY").map((one) => link(one.parent as string, one.columns, one.targets)),
    children: referring.map((one) => link(one.owner, one.targets, one.columns)),
    attached: attached.map(({ sql }) => sql),
    opaque,
    oneByOne: opaque || attached.some(({ fires }) => fires) || referring.some(({ owner }) => owner === place.table),
  };
}

function mentions(sql: string, name: string): boolean {
  return folded(sql).includes(folded(identifier(name))) || folded(sql).split(/\W+/).includes(folded(name));
}
