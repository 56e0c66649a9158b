import type { Connection } from "../../clients/postgres/connection.ts";
import { badName, nameParts, type Place, unquoted } from "../sql/names.ts";
import { OWN_TABLES } from "./schema.ts";
import { MAX_NAME_BYTES } from "./types.ts";

/** The spelling as typed comes first, since a shell strips the quotes from "Order". Then comes SQL's folding. */
function spellings(part: string): string[] {
  return part.startsWith('"') ? [unquoted(part)] : [part, part.replace(/[A-Z]+/g, (run) => run.toLowerCase())];
}

function parse(name: string): { schemas: string[] | undefined; tables: string[] } {
  const [schema, table] = nameParts(name);
  const schemas = schema === undefined ? undefined : spellings(schema);
  const tables = spellings(table);
  if ([schemas?.[0] ?? "", tables[0]].some((part) => Buffer.byteLength(part) > MAX_NAME_BYTES)) {
    throw badName(name, `PostgreSQL keeps only ${MAX_NAME_BYTES} bytes of a name`);
  }
  if (schemas?.includes("onceflow") && tables.some((table) => OWN_TABLES.includes(table))) {
    throw badName(name, "Onceflow keeps its own records there");
  }
  return { schemas, tables };
}

/** Finds what a name stands for. A role called onceflow has Onceflow's own tables on its search path: they do not count. */
export async function findPlace(connection: Connection, name: string): Promise<Place | undefined> {
  const { schemas, tables } = parse(name);
  const [place] = await connection.query<Place>(
    `SELECT nspname AS schema, relname AS table
    FROM unnest(coalesce($1::name[], current_schemas(false))) WITH ORDINALITY s (name, rank),
      unnest($2::name[]) WITH ORDINALITY t (name, rank), pg_namespace n, pg_class c
    WHERE nspname = s.name AND relname = t.name AND relnamespace = n.oid AND NOT (nspname = 'onceflow' AND relname = ANY ($3))
    ORDER BY t.rank, s.rank LIMIT 1`,
    [schemas, tables, OWN_TABLES],
  );
  return place;
}

/** Where a table of this name is to be created. A schema that the name gives may not exist yet. */
export async function choosePlace(connection: Connection, name: string): Promise<Place> {
  const { schemas, tables } = parse(name);
  const [found] = await connection.query<{ schema: string }>(
    `SELECT nspname AS schema
    FROM unnest(coalesce($1::name[], current_schemas(false))) WITH ORDINALITY s (name, rank), pg_namespace n
    WHERE nspname = s.name AND NOT (nspname = 'onceflow' AND $2)
    ORDER BY $1 IS NULL AND NOT has_schema_privilege(n.oid, 'CREATE'), nspname = 'onceflow', rank LIMIT 1`,
    [schemas, OWN_TABLES.includes(tables[0])],
  );
  const schema = found?.schema ?? schemas?.[0];
  if (schema === undefined) throw badName(name, "the search path has no schema to create it in, so write SCHEMA.TABLE");
  return { schema, table: tables[0] };
}
