import { hash } from "node:crypto";
import type { Connection } from "../../clients/postgres/connection.ts";
import { serverError } from "../../clients/postgres/errors.ts";
import { block, identifier, literal } from "../../clients/postgres/sql.ts";
import { OnceflowError } from "../../data/errors.ts";

/**
 * A `regclass` is dumped as a name, so it follows a table through a restore but not through DROP and CREATE.
 * That of a dropped table is dumped as a number, which a restore may give to a user's table: hence `name`.
 */
const TABLES: Readonly<Record<string, string>> = {
  ledger: `pipeline text, shard integer, format integer NOT NULL, generation bigint NOT NULL, run text NOT NULL,
    checkpoint text, parent text, epoch bigint, snapshot text NOT NULL, positions json NOT NULL,
    fingerprint json NOT NULL, totals json NOT NULL, decided_at timestamptz, past json, clocks json,
    PRIMARY KEY (pipeline, shard)`,
  segments: `pipeline text, shard integer, step text, key_group integer, epoch bigint, whole boolean NOT NULL,
    bytes bytea NOT NULL, PRIMARY KEY (pipeline, shard, step, key_group, epoch)`,
  outbox: "pipeline text, shard integer, part integer, bytes bytea NOT NULL, PRIMARY KEY (pipeline, shard, part)",
  followed: `pipeline text, shard integer, checkpoint text, refused json NOT NULL, format integer NOT NULL,
    PRIMARY KEY (pipeline, shard)`,
  dead_letters: `pipeline text NOT NULL, step text NOT NULL, origin text NOT NULL, reason text NOT NULL,
    payload bytea NOT NULL, at timestamptz NOT NULL DEFAULT now(), id bigint GENERATED ALWAYS AS IDENTITY,
    key bytea, context text, original bytea, queued boolean NOT NULL DEFAULT false, ticket text, new_payload bytea,
    new_key bytea, held text, rewound boolean NOT NULL DEFAULT false, owed text, owed_again text,
    correction text, shard integer NOT NULL DEFAULT 0, PRIMARY KEY (pipeline, id)`,
  corrections: `pipeline text, id bigint GENERATED ALWAYS AS IDENTITY, step text NOT NULL, origin text NOT NULL,
    reason text NOT NULL, payload bytea NOT NULL, key bytea, context text NOT NULL, original bytea,
    PRIMARY KEY (pipeline, id)`,
  marks: `pipeline text, shard integer, source text, newest double precision, positions json NOT NULL,
    PRIMARY KEY (pipeline, shard, source, newest)`,
  history: `pipeline text NOT NULL, shard integer NOT NULL, command text NOT NULL, detail text NOT NULL,
    role text NOT NULL DEFAULT session_user, at timestamptz NOT NULL DEFAULT now()`,
  targets: "pipeline text, shard integer, name text, relation regclass NOT NULL, PRIMARY KEY (pipeline, shard, name)",
  created_tables: "relation regclass PRIMARY KEY, name text NOT NULL, untyped text[] NOT NULL",
};

export const OWN_TABLES: readonly string[] = Object.keys(TABLES);

const DEFINITION = `
  ${OWN_TABLES.map((name) => `CREATE TABLE IF NOT EXISTS onceflow.${name} (${TABLES[name]})`).join(";")};
  CREATE INDEX IF NOT EXISTS dead_letters_queued ON onceflow.dead_letters (pipeline, id) WHERE queued;
  CREATE INDEX IF NOT EXISTS dead_letters_ticket ON onceflow.dead_letters (ticket) WHERE ticket IS NOT NULL;
  CREATE INDEX IF NOT EXISTS dead_letters_rewound ON onceflow.dead_letters USING hash (origin) WHERE rewound;
  ALTER TABLE onceflow.segments ALTER bytes SET STORAGE EXTERNAL;
  ALTER TABLE onceflow.outbox ALTER bytes SET STORAGE EXTERNAL;
  CREATE OR REPLACE FUNCTION onceflow.refuse(reason text) RETURNS boolean LANGUAGE plpgsql
    AS 'BEGIN RAISE data_exception USING MESSAGE = reason; END'`;

/** A process that freezes while it holds locks which others need is thrown off after this. */
export const BRIEF = "SET LOCAL idle_in_transaction_session_timeout = '30s'";

/** The two halves of an advisory lock's key. */
export function lockKey(...names: readonly (string | number)[]): readonly [number, number] {
  const digest = hash("sha256", JSON.stringify(["onceflow", ...names]), "buffer");
  return [digest.readUInt32BE(0) >>> 1, digest.readUInt32BE(4) >>> 1];
}

/** Reads the catalog itself: a backend's caches may not yet know what was made while it waited for a lock. */
export async function isInstalled(connection: Connection): Promise<boolean> {
  const found = await connection.query(
    "SELECT FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = 'onceflow' AND relname = 'ledger'",
  );
  return found.length > 0;
}

export async function hasTable(connection: Connection, name: string): Promise<boolean> {
  const [{ found }] = await connection.query<{ found: unknown }>("SELECT to_regclass($1) AS found", [name]);
  return !!found;
}

/** Waiting does not bring a privilege to change the catalog, so lacking one is a mistake and not an outage. */
export async function define(connection: Connection, what: string, sql: string): Promise<void> {
  await connection.query(sql).catch((cause) => {
    const said = serverError(cause);
    if (said?.code === "55P03") {
      const message = `Cannot ${what} while another transaction uses the table. Loading goes on when that ends.`;
      throw new OnceflowError("passing", "POSTGRES_LOCK_WAIT", message, { cause });
    }
    const denied = said?.code === "42501";
    if (!said || (cause.kind === "passing" && !denied)) throw cause;
    const advice = denied ? "Grant the privilege, or do it yourself." : (said.detail ?? "");
    const message = `Cannot ${what}: ${said.message}. ${advice}`.trim();
    throw new OnceflowError(denied ? "usage" : "fatal", "POSTGRES_CANNOT_DEFINE", message, { cause });
  });
}

/** Holds a lock on the schema's name to the end of the transaction, since IF NOT EXISTS does not survive a race. */
export async function ensureSchema(connection: Connection, name: string): Promise<void> {
  const found = await connection.query(
    `SELECT pg_advisory_xact_lock(${lockKey("schema", name)}); SELECT FROM pg_namespace WHERE nspname = ${literal(name)}`,
  );
  if (found.length === 0) await define(connection, `create the schema ${name}`, `CREATE SCHEMA ${identifier(name)}`);
}

export async function install(connection: Connection): Promise<void> {
  await ensureSchema(connection, "onceflow");
  if (!(await isInstalled(connection)))
    await define(connection, "create the tables of the schema onceflow", DEFINITION);
}

/** Begins the names of the tables that a pipeline keeps in the `onceflow` schema, in the shapes of its targets. */
export function sidePrefix({ pipeline, shard }: { readonly pipeline: string; readonly shard: number }): string {
  const halves = lockKey("pipeline", pipeline, shard).map((half) => half.toString(16).padStart(8, "0"));
  return `p${halves.join("")}_`;
}

/** The qualified name of such a table, for a purpose and for what `parts` describe. */
export function sideTable(prefix: string, purpose: string, parts: unknown): string {
  return `onceflow.${prefix}${purpose}_${hash("sha256", JSON.stringify(parts)).slice(0, 16)}`;
}

/** Drops the tables of the `onceflow` schema whose names begin with `prefix`. */
export function dropSideTables(prefix: string): string {
  return block(`DECLARE side regclass; BEGIN
    FOR side IN SELECT oid FROM pg_class
      WHERE relnamespace = 'onceflow'::regnamespace AND relkind = 'r' AND starts_with(relname, ${literal(prefix)})
    LOOP EXECUTE 'DROP TABLE ' || side; END LOOP;
  END`);
}
