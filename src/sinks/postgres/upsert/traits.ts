import type { Connection } from "../../../clients/postgres/connection.ts";
import { identifier } from "../../../clients/postgres/sql.ts";
import { badKey } from "../../sql/keying.ts";
import type { Table } from "../catalog.ts";
import type { Keying } from "./keying.ts";

/** How the key's index compares one of its columns. */
export interface Equality {
  /** Such as `OPERATOR(pg_catalog.=)`. */
  readonly operator: string;
  /** Such as `COLLATE "C"`, or empty. */
  readonly collation: string;
  /** Equal values are spelled alike, as far as the collation goes. */
  readonly exact: boolean;
}

/** What in a table could tell changes that were batched or folded from the same changes one by one. */
export interface Traits {
  /** By column of the key. */
  readonly equalities: readonly Equality[];
  /** An index refuses a second row of one key at once. */
  readonly unique: boolean;
  /** Triggers, rules or policies see each change. */
  readonly observed: boolean;
  readonly ruled: boolean;
  /** A trigger fires only for updates that name certain columns. */
  readonly columnTriggers: boolean;
  /** Rows of different keys can conflict: in a second unique index, or under an exclusion constraint. */
  readonly rivalry: boolean;
  /** A foreign key refers to it. */
  readonly referred: boolean;
  /** The names of its foreign keys to itself. */
  readonly selfKeys: readonly string[];
  /** A check is `plain` if it gives the same on the staged values as on a row. A column is null if it is the whole row. */
  readonly checks: readonly { readonly test: string; readonly columns: (string | null)[]; readonly plain: boolean }[];
  /** Columns whose values the table could refuse in other ways: by a foreign key, a domain, a partition or an expression. */
  readonly guarded: readonly string[];
  /** Columns in other indexes, which refuse long values. */
  readonly indexed: readonly string[];
}

const TRAITS = `WITH family AS MATERIALIZED (SELECT $1::oid AS rel UNION SELECT relid::oid FROM pg_partition_tree($1::oid)),
  columns AS MATERIALIZED (SELECT attrelid, attnum, attname::text, atttypid, attcollation, attnotnull
    FROM pg_attribute WHERE attrelid = ANY (ARRAY (SELECT rel FROM family)) AND attnum > 0 AND NOT attisdropped),
  indexes AS MATERIALIZED (SELECT i.*, indexprs IS NULL AND indpred IS NULL AS plain,
      ARRAY (SELECT (SELECT attname::text FROM pg_attribute WHERE attrelid = indrelid AND attnum = indkey[n])
        FROM generate_series(0, indnkeyatts - 1) n ORDER BY n) AS names
    FROM pg_index i WHERE indrelid = ANY (ARRAY (SELECT rel FROM family))),
  chosen AS (SELECT *, indisunique AND names <@ $2 AS whole FROM indexes
    WHERE indrelid = $1 AND indisvalid AND plain AND names[1] = ANY ($2)
      AND (indisunique AND names <@ $2 AND names @> $2 OR (SELECT relkind = 'p' FROM pg_class WHERE oid = $1))
    ORDER BY whole DESC, indisprimary DESC, indexrelid LIMIT 1),
  triggers AS (SELECT tgattr FROM pg_trigger
    WHERE tgrelid = ANY (ARRAY (SELECT rel FROM family)) AND NOT tgisinternal AND tgenabled <> 'D'),
  rules AS MATERIALIZED (SELECT * FROM pg_constraint WHERE conrelid = ANY (ARRAY (SELECT rel FROM family)))
  SELECT whole AND indimmediate AS unique,
    ARRAY (SELECT json_build_object(
        'operator', coalesce((SELECT format('OPERATOR(%s.%s)', oprnamespace::regnamespace, oprname)
          FROM pg_opclass c JOIN pg_amop ON amopfamily = opcfamily AND amoplefttype = opcintype AND amoprighttype = opcintype
            JOIN pg_operator o ON o.oid = amopopr JOIN pg_am m ON m.oid = opcmethod
          WHERE c.oid = indclass[array_position(names, name) - 1] AND amname = 'btree' AND amopstrategy = 3), '='),
        'collation', CASE WHEN l.oid IS NULL THEN '' ELSE format('COLLATE %s.%I', collnamespace::regnamespace, collname) END,
        'exact', collisdeterministic IS NOT FALSE)
      FROM unnest($2::text[]) WITH ORDINALITY k (name, rank) LEFT JOIN columns ON attrelid = $1 AND attname = name
        LEFT JOIN pg_collation l ON l.oid = coalesce(indcollation[array_position(names, name) - 1], attcollation) AND l.oid <> 100
      ORDER BY rank) AS equalities,
    EXISTS (SELECT FROM triggers) OR row_security_active($1) AS observed,
    EXISTS (SELECT FROM pg_rewrite WHERE ev_class = $1) AS ruled,
    EXISTS (SELECT FROM triggers WHERE cardinality(tgattr::int2[]) > 0) AS "columnTriggers",
    EXISTS (SELECT FROM indexes other WHERE indisexclusion OR indisunique AND NOT (other.names @> $2
      AND (other.names = chosen.names AND other.indcollation = chosen.indcollation OR NOT EXISTS (
        SELECT FROM pg_collation WHERE oid = ANY (other.indcollation::oid[]) AND NOT collisdeterministic)))) AS rivalry,
    EXISTS (SELECT FROM pg_trigger WHERE tgrelid = ANY (ARRAY (SELECT rel FROM family))
      AND tgconstraint <> 0 AND (SELECT confrelid = tgrelid FROM pg_constraint WHERE oid = tgconstraint)) AS referred,
    ARRAY (SELECT conname::text FROM rules WHERE contype = 'f' AND confrelid IN (SELECT rel FROM family)) AS "selfKeys",
    ARRAY (SELECT json_build_object('test', pg_get_expr(conbin, conrelid), 'columns', coalesce(array_agg(attname), '{}'),
        'plain', conrelid = $1 AND bool_and(attcollation IN (0, 100)))
      FROM rules LEFT JOIN LATERAL unnest(conkey) number ON true LEFT JOIN columns ON attrelid = conrelid AND attnum = number
      WHERE contype = 'c' AND (conrelid = $1 OR coninhcount = 0) GROUP BY rules.oid, conrelid, pg_get_expr(conbin, conrelid)) AS checks,
    ARRAY (SELECT DISTINCT attname FROM columns c WHERE (SELECT typtype = 'd' OR typelem <> 0
          AND (SELECT e.typtype = 'd' FROM pg_type e WHERE e.oid = t.typelem) FROM pg_type t WHERE t.oid = atttypid)
      OR attnotnull AND attrelid <> $1 AND attname NOT IN (SELECT attname FROM columns WHERE attrelid = $1 AND attnotnull)
      OR EXISTS (SELECT FROM rules WHERE contype = 'f' AND conrelid = attrelid AND attnum = ANY (conkey))
      OR EXISTS (SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = attrelid AND objsubid = attnum
        AND refobjid = attrelid AND deptype = 'i')
      OR (SELECT relispartition FROM pg_class WHERE oid = $1)
      OR EXISTS (SELECT FROM pg_depend WHERE refclassid = 'pg_class'::regclass AND refobjid = attrelid AND refobjsubid = attnum
        AND (classid = 'pg_attrdef'::regclass AND deptype = 'n' OR classid = 'pg_class'::regclass
          AND (objid = attrelid OR objid IN (SELECT indexrelid FROM indexes WHERE NOT plain))))) AS guarded,
    ARRAY (SELECT DISTINCT attname FROM columns JOIN indexes ON indrelid = attrelid AND attnum = ANY (indexes.indkey::int2[])) AS indexed
  FROM chosen`;

/** Read under a lock on the table, these hold until the transaction ends. Throws if no index serves the key. */
export async function readTraits(connection: Connection, table: Table, { key }: Keying): Promise<Traits> {
  const names = key.map(({ name }) => name);
  const [traits] = await connection.query<Traits>(TRAITS, [table.oid, names]);
  if (traits) return { ...traits, observed: traits.observed || traits.ruled };
  // A partitioned table can have no unique index that leaves out its partition key.
  const index = table.kind === "p" ? "index" : "unique index";
  const create = `CREATE ${index.toUpperCase()} ON ${table.sql} (${names.map(identifier).join(", ")})`;
  throw badKey(
    `${table.label} has no ${index} on its key (${names.join(", ")}), which an upsert needs. Run ${create}.`,
  );
}
