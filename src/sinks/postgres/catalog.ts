import type { Connection } from "../../clients/postgres/connection.ts";
import { identifier, literal } from "../../clients/postgres/sql.ts";
import { OnceflowError } from "../../data/errors.ts";
import type { Field } from "../../data/types.ts";
import type { Place } from "../sql/names.ts";
import { columnField } from "../tables.ts";
import { findPlace } from "./names.ts";
import { isInstalled } from "./schema.ts";
import { type ColumnType, kindOf, passageOf } from "./types.ts";

interface Attribute {
  readonly name: string;
  /** Stays the same when it is renamed. */
  readonly number: number;
  /** The type as the table declares it. */
  readonly declared: string;
  /** `a` for GENERATED ALWAYS AS IDENTITY, `d` for BY DEFAULT. */
  readonly identity: "" | "a" | "d";
  readonly generated: boolean;
  readonly required: boolean;
  /** The expression of its default, or of its domain's. */
  readonly fallback: string | null;
  /** Its default may differ from row to row. */
  readonly volatile: boolean;
}

interface Definition {
  readonly oid: number;
  readonly kind: string;
  /** The table, or a partition of it, that can lose committed rows. */
  readonly unsafe: { readonly name: string; readonly foreign: boolean } | null;
  /** Something could tell one statement from one for each row: a later trigger, a rule or a reference to itself. */
  readonly oneByOne: boolean;
  /** It has triggers, which see the order of rows. */
  readonly triggered: boolean;
  /** Of two rows that conflict, the first must win. */
  readonly exclusive: boolean;
  /** The tables that its foreign keys refer to. */
  readonly parents: readonly number[];
  /** The columns of its primary key, or else of its only unique index that covers all rows. Empty if it has neither. */
  readonly key: readonly string[];
  readonly attributes: readonly Attribute[];
}

interface Typing {
  readonly type: ColumnType;
  /** The type with no domain and no modifier. A cast to it cuts nothing, and assignment then checks the rest. */
  readonly base: string;
  /** The same with its modifier. */
  readonly modified: string;
}

export interface TableColumn extends Attribute, Typing {
  /** Onceflow made it for a field that has held only nulls. */
  readonly untyped: boolean;
}

export interface Table extends Omit<Definition, "attributes"> {
  readonly place: Place;
  /** Qualified and quoted. */
  readonly sql: string;
  /** For messages. */
  readonly label: string;
  readonly owned: boolean;
  readonly columns: readonly TableColumn[];
  /** What `definitionOf` gave. While it gives the same, everything here holds. */
  readonly definition: string;
}

export function qualified({ schema, table }: Place): string {
  return `${identifier(schema)}.${identifier(table)}`;
}

/**
 * An expression for a table's `Definition` as JSON text, or NULL if it is gone. It takes no lock on the table,
 * since a new copy reads it before it evicts a frozen one, behind which an ALTER TABLE may be queued.
 */
export function definitionOf({ schema, table }: Place): string {
  return `(WITH RECURSIVE root AS (
      SELECT c.oid, relkind FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
      WHERE nspname = ${literal(schema)} AND relname = ${literal(table)}),
    tree AS (SELECT oid FROM root UNION ALL
      SELECT inhrelid FROM tree, pg_inherits, root WHERE inhparent = tree.oid AND root.relkind = 'p'),
    family AS MATERIALIZED (SELECT array_agg(oid) AS oids FROM tree),
    triggers AS (SELECT tgtype FROM pg_trigger
      WHERE tgrelid = ANY ((SELECT oids FROM family)::oid[]) AND tgtype & 4 <> 0 AND NOT tgisinternal AND tgenabled <> 'D'),
    keys AS (SELECT coalesce(pg_partition_root(confrelid)::oid, confrelid) AS parent, condeferred FROM pg_constraint
      WHERE conrelid = ANY ((SELECT oids FROM family)::oid[]) AND contype = 'f'),
    uniques AS (SELECT indisprimary, count(*) OVER () AS rivals, (indkey::int2[])[0:indnkeyatts - 1] AS numbers
      FROM pg_index WHERE indrelid = (SELECT oid FROM root) AND indisunique AND indisvalid AND indpred IS NULL AND indexprs IS NULL)
    SELECT json_build_object('oid', root.oid::int8, 'kind', relkind,
      'unsafe', (SELECT json_build_object('name', oid::regclass, 'foreign', relkind = 'f') FROM pg_class
        WHERE oid = ANY (oids) AND (relkind = 'f' OR relkind = 'r' AND relpersistence <> 'p') ORDER BY oid LIMIT 1),
      'oneByOne', EXISTS (SELECT FROM triggers WHERE tgtype & 3 <> 3)
        OR EXISTS (SELECT FROM pg_rewrite WHERE ev_class = root.oid AND ev_type = '3')
        OR EXISTS (SELECT FROM keys WHERE parent = root.oid AND NOT condeferred),
      'triggered', EXISTS (SELECT FROM triggers),
      'exclusive', EXISTS (SELECT FROM pg_index WHERE indrelid = ANY (oids) AND (indisunique OR indisexclusion)),
      'parents', ARRAY (SELECT DISTINCT parent::int8 FROM keys ORDER BY 1),
      'key', ARRAY (SELECT attname FROM uniques, unnest(numbers) WITH ORDINALITY k (number, rank), pg_attribute
        WHERE (indisprimary OR rivals = 1) AND attrelid = root.oid AND attnum = number ORDER BY rank),
      'attributes', ARRAY (
        SELECT json_build_object('name', attname, 'number', attnum, 'declared', format_type(atttypid, atttypmod), 'identity', attidentity,
          'generated', attgenerated <> '', 'required', attnotnull,
          'fallback', CASE attgenerated WHEN '' THEN pg_get_expr(coalesce(adbin, typdefaultbin), 0) END,
          'volatile', attidentity <> '' OR EXISTS (
            SELECT FROM regexp_matches(coalesce(adbin, typdefaultbin)::text, 'funcid ([0-9]+)', 'g') called
            WHERE (SELECT provolatile FROM pg_proc WHERE oid = called[1]::oid) = 'v'))
        FROM pg_attribute JOIN pg_type t ON t.oid = atttypid LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
        WHERE attrelid = root.oid AND attnum > 0 AND NOT attisdropped ORDER BY attnum))::text
    FROM root, family)`;
}

/**
 * Steps from each column's type through domains, and once into an array, to the type of its values. Money gets the
 * modifier of a numeric with as many decimals as the server's currency has.
 */
const TYPINGS = `WITH RECURSIVE walk AS (
    SELECT attname, attnum, 0 AS step, atttypid AS type, atttypmod AS modifier, NULL::oid AS list
    FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped
    UNION ALL
    SELECT attname, attnum, step + 1, CASE t.typtype WHEN 'd' THEN t.typbasetype ELSE t.typelem END, greatest(modifier, t.typtypmod),
      CASE t.typtype WHEN 'd' THEN list ELSE t.oid END
    FROM walk JOIN pg_type t ON t.oid = type
    WHERE t.typtype = 'd' OR list IS NULL AND t.oid = (SELECT typarray FROM pg_type WHERE oid = t.typelem))
  SELECT DISTINCT ON (attnum) attname AS name, format_type(whole, -1) AS base, format_type(whole, modifier) AS modified,
    typrelid::int8::float8 AS row,
    json_strip_nulls(json_build_object(
      'name', CASE WHEN typnamespace = 'pg_catalog'::regnamespace THEN typname ELSE coalesce((
        SELECT CASE rngsubtype WHEN 'date'::regtype THEN 'daterange' WHEN 'timestamp'::regtype THEN 'tsrange'
          WHEN 'timestamptz'::regtype THEN 'tstzrange' END FROM pg_range WHERE type IN (rngtypid, rngmultitypid)), '') END,
      'modifier', CASE WHEN type = 'money'::regtype THEN (1000 << 16) + scale(0::money::numeric) + 4 ELSE modifier END,
      'delimiter', CASE WHEN list IS NOT NULL THEN typdelim END)) AS type
  FROM walk JOIN pg_type t ON t.oid = type,
    LATERAL (SELECT CASE WHEN list IS NULL THEN type ELSE coalesce(nullif(typarray, 0), list) END AS whole) w
  ORDER BY attnum, step DESC`;

/** The types of a table's columns, or of a composite type's members. */
async function typingsOf(connection: Connection, relation: number): Promise<(Typing & { name: string })[]> {
  const typings = [];
  for (const { row, ...typing } of await connection.query<Typing & { name: string; row: number }>(TYPINGS, [
    relation,
  ])) {
    const members =
      row === 0 ? undefined : (await typingsOf(connection, row)).map(({ name, type }) => ({ name, type }));
    typings.push(members ? { ...typing, type: { ...typing.type, members } } : typing);
  }
  return typings;
}

const OTHER_KINDS: Readonly<Record<string, string>> = { v: "a view", m: "a materialized view", f: "a foreign table" };

function requireDurable(label: string, { kind, unsafe }: Definition): void {
  const refuse = (message: string) => new OnceflowError("usage", "POSTGRES_UNFIT_TARGET", message);
  if (kind !== "r" && kind !== "p") {
    throw refuse(
      `${label} is ${OTHER_KINDS[kind] ?? "not a table"}. Onceflow writes only to ordinary and partitioned tables.`,
    );
  }
  if (!unsafe) return;
  const which = kind === "p" ? `The partition ${unsafe.name} of ${label}` : label;
  throw refuse(
    unsafe.foreign
      ? `${which} is a foreign table, so its rows would not commit with the ledger. Detach it.`
      : `${which} is unlogged, so a crash would lose rows that the ledger counts. Run ALTER TABLE ${unsafe.name} SET LOGGED.`,
  );
}

/** Reads the table that a user's name stands for, and throws if it cannot be a target. */
export async function findTable(connection: Connection, name: string): Promise<Table | undefined> {
  const place = await findPlace(connection, name);
  if (!place) return undefined;
  const [{ definition }] = await connection.query<{ definition: string | null }>(
    `SELECT ${definitionOf(place)} AS definition`,
  );
  if (definition === null) return undefined;
  const label = `${place.schema}.${place.table}`;
  const { attributes, ...traits }: Definition = JSON.parse(definition);
  requireDurable(label, { attributes, ...traits });

  const typings = await typingsOf(connection, traits.oid);
  const byName = new Map(typings.map((typing) => [typing.name, typing]));
  const registered = "SELECT untyped FROM onceflow.created_tables WHERE relation = $1::oid AND name = $2";
  const [created] = (await isInstalled(connection))
    ? await connection.query<{ untyped: string[] }>(registered, [traits.oid, place.table])
    : [];
  const columns = attributes.map((attribute) => {
    const typing = byName.get(attribute.name);
    if (!typing) throw altered(label);
    return {
      ...attribute,
      ...typing,
      untyped: attribute.declared === "text" && !!created?.untyped.includes(attribute.name),
    };
  });
  return { ...traits, place, sql: qualified(place), label, owned: !!created, columns, definition };
}

export function altered(label: string): OnceflowError {
  return new OnceflowError(
    "passing",
    "POSTGRES_TABLE_ALTERED",
    `The table ${label} was altered or dropped during the run.`,
  );
}

export function fieldOf({ name, type, untyped }: TableColumn): Field {
  return columnField(name, untyped ? "null" : kindOf(type), type.name === "money" ? "decimal" : passageOf(type).kind);
}
