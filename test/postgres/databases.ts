import { afterAll } from "vitest";
import { type Database, query } from "../support/database.ts";
import { releaseAfterTest, uniqueName } from "../support/scratch.ts";

// Making and dropping a database takes longer than most tests do, so those of a file hand theirs on.

const SERVER = process.env.DATABASE_URL as string;
const free: string[] = [];

const EMPTY = `SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND pid <> pg_backend_pid() AND backend_type = 'client backend';
  SET synchronous_commit = off;
  DO $$ DECLARE command text; BEGIN
    FOR command IN SELECT format('DROP SCHEMA %I CASCADE', nspname) FROM pg_namespace WHERE nspname !~ '^(pg_|information_schema)'
      UNION ALL SELECT format('DROP FOREIGN DATA WRAPPER %I CASCADE', fdwname) FROM pg_foreign_data_wrapper
    LOOP EXECUTE command; END LOOP;
  END $$;
  CREATE SCHEMA public AUTHORIZATION pg_database_owner; GRANT USAGE ON SCHEMA public TO PUBLIC`;

const drop = async (name: string) => void (await query(SERVER, `DROP DATABASE IF EXISTS ${name} WITH (FORCE)`));

afterAll(() => Promise.all(free.map(drop)));

/** A database that holds only what `sql` makes, for the length of a test. */
export async function databaseWith(sql = ""): Promise<Database> {
  const used = free.pop();
  const name = used ?? uniqueName();
  await query(SERVER, used ? `ALTER DATABASE ${name} RESET ALL` : `CREATE DATABASE ${name}`);
  const url = Object.assign(new URL(SERVER), { pathname: name }).href;
  let dropped = false;
  releaseAfterTest(() => dropped || free.push(name));
  if (used) await query(url, EMPTY);
  await query(url, sql);
  return {
    url,
    name,
    query: (text, values) => query(url, text, values),
    async count(table) {
      const [{ found }] = await query(url, "SELECT to_regclass($1) AS found", [table]);
      return found ? Number((await query(url, `SELECT count(*) FROM ${found}`))[0].count) : 0;
    },
    drop() {
      dropped = true;
      return drop(name);
    },
  };
}
