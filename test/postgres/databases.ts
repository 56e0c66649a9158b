import { afterAll } from "vitest";
import { type Database, databaseNamed, query } from "../support/database.ts";
import { releaseAfterTest, uniqueName } from "../support/scratch.ts";

// Making and dropping a database takes longer than most tests do, so those of a file hand theirs on.

const SERVER = process.env.DATABASE_URL as string;
const free: Database[] = [];

const EMPTY = `SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE datname = current_database() AND pid <> pg_backend_pid() AND backend_type = 'client backend';
  SET synchronous_commit = off;
  DO $$ DECLARE command text; BEGIN
    FOR command IN SELECT format('DROP SCHEMA %I CASCADE', nspname) FROM pg_namespace WHERE nspname !~ '^(pg_|information_schema)'
      UNION ALL SELECT format('DROP FOREIGN DATA WRAPPER %I CASCADE', fdwname) FROM pg_foreign_data_wrapper
    LOOP EXECUTE command; END LOOP;
  END $$;
  CREATE SCHEMA public AUTHORIZATION pg_database_owner; GRANT USAGE ON SCHEMA public TO PUBLIC`;

afterAll(() => Promise.all(free.map(({ drop }) => drop())));

/** A database that holds only what `sql` makes, for the length of a test. */
export async function databaseWith(sql = ""): Promise<Database> {
  const used = free.pop();
  const database = used ?? databaseNamed(SERVER, uniqueName());
  await query(SERVER, used ? `ALTER DATABASE ${used.name} RESET ALL` : `CREATE DATABASE ${database.name}`);
  let dropped = false;
  releaseAfterTest(() => dropped || free.push(database));
  await used?.query(EMPTY);
  await database.query(sql);
  return {
    ...database,
    drop() {
      dropped = true;
      return database.drop();
    },
  };
}
