import type { Database } from "../support/database.ts";

const OURS = "relnamespace::regnamespace::text IN ('onceflow', 'public')";

const TABLES = `SELECT c.oid::regclass::text AS name, format('CREATE TABLE %s (%s)', c.oid::regclass, concat_ws(', ',
    (SELECT string_agg(concat_ws(' ', quote_ident(attname), format_type(atttypid, atttypmod),
        CASE WHEN attnotnull THEN 'NOT NULL' END, 'DEFAULT ' || pg_get_expr(adbin, adrelid),
        CASE WHEN attidentity <> '' THEN 'GENERATED ALWAYS AS IDENTITY' END), ', ' ORDER BY attnum)
      FROM pg_attribute LEFT JOIN pg_attrdef ON (adrelid, adnum) = (attrelid, attnum)
      WHERE attrelid = c.oid AND attnum > 0 AND NOT attisdropped),
    (SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = c.oid AND contype = 'p'))) AS sql
  FROM pg_class c WHERE relkind = 'r' AND ${OURS} ORDER BY 1`;

const REST = `SELECT pg_get_indexdef(indexrelid) AS sql FROM pg_index JOIN pg_class ON oid = indrelid
    WHERE NOT indisprimary AND ${OURS}
  UNION ALL SELECT pg_get_functiondef(oid) FROM pg_proc WHERE pronamespace = 'onceflow'::regnamespace
  UNION ALL SELECT format('SELECT setval(%L, %s)', schemaname || '.' || sequencename, last_value) FROM pg_sequences
    WHERE last_value IS NOT NULL`;

/** The tables as a script. `pg_dump` must be as new as the server, and the embedded one comes without it. */
export async function dump(db: Database): Promise<string> {
  const tables = await db.query(TABLES);
  const rows = tables.map(({ name }) =>
    db.query(
      `SELECT format('INSERT INTO ${name} OVERRIDING SYSTEM VALUE SELECT (%L::${name}).*', t) AS sql FROM ${name} t`,
    ),
  );
  const statements = [...tables, ...(await Promise.all(rows)).flat(), ...(await db.query(REST))];
  return ["CREATE SCHEMA onceflow", ...statements.map(({ sql }) => sql), ""].join(";\n");
}
