import { randomBytes } from "node:crypto";
import type pg from "pg";
import { identifier } from "../../../clients/postgres/sql.ts";
import { messageOf, OnceflowError } from "../../../data/errors.ts";
import { tally } from "../../../data/tally.ts";
import { rollBackPrepared } from "../../services/prepared.ts";
import { DEAD_LETTERS } from "../child/messages.ts";
import { connectTo } from "../servers/client.ts";
import type { Ground, Outlet, OutletOptions, ScratchDatabase, Snapshot, Standing } from "./kinds.ts";
import { definitionsOf, tableOf } from "./table-copy.ts";

/** A column that the pipeline does not write, and that the server fills, may hold a serial number or the time. */
const FILLED = `SELECT attname::text AS name FROM pg_attribute
  WHERE attrelid = $1::regclass AND attnum > 0 AND (atthasdef OR attidentity <> '')`;

const STANDING = `SELECT checkpoint, (totals->>'rows')::float8 AS rows,
  (SELECT max(at)::text FROM onceflow.history WHERE command = 'replace') AS reload FROM onceflow.ledger`;

function snapshotOf(client: pg.Client, { inputs }: OutletOptions): Snapshot {
  const query = async <Row>(sql: string, values?: readonly unknown[]) =>
    (await client.query(sql, values as unknown[])).rows as Row[];
  const find = async (target: string) =>
    target === DEAD_LETTERS
      ? (await query<{ name: string | null }>("SELECT to_regclass($1)::text AS name", [target]))[0].name
      : tableOf({ query }, target);
  const loose = (name: string) => name.trim().toLowerCase();

  async function rowText(target: string, table: string): Promise<[sql: string, values: unknown[]]> {
    if (target === DEAD_LETTERS) {
      return ["jsonb_build_object('step', step, 'origin', origin, 'payload', encode(payload, 'escape'))", []];
    }
    const written = inputs.flatMap(({ name, schema }) => (name === target ? schema.map((f) => loose(f.name)) : []));
    const filled = (await query<{ name: string }>(FILLED, [table])).map(({ name }) => name);
    return ["to_jsonb(t.*) - $1::text[]", [filled.filter((name) => !written.includes(loose(name)))]];
  }

  return {
    query,
    async count(target) {
      const table = await find(target);
      return table ? Number((await query<{ n: string }>(`SELECT count(*) AS n FROM ${table}`))[0].n) : 0;
    },
    async digest(target) {
      const table = await find(target);
      const sql = `SELECT coalesce(sum(hashtextextended(ROW(t.*)::text, 0)), 0) AS sum FROM ${table} t`;
      return table ? (await query<{ sum: string }>(sql))[0].sum : "0";
    },
    standing: async () => ((await find(DEAD_LETTERS)) ? (await query<Standing>(STANDING))[0] : undefined),
    async rows(target) {
      const table = await find(target);
      if (!table) return new Map();
      const [text, values] = await rowText(target, table);
      const rows = await query<{ row: string }>(`SELECT (${text})::text AS row FROM ${table} t`, values);
      return tally(rows.map(({ row }) => row));
    },
  };
}

/** A new database on the scratch server. */
export async function openDatabase({ servers }: Ground, options: OutletOptions): Promise<Outlet<ScratchDatabase>> {
  const { inputs, copyFrom, setup } = options;
  const copied = copyFrom === undefined ? [] : await definitionsOf(copyFrom, new Set(inputs.map(({ name }) => name)));
  const postgres = await servers.postgres();
  const name = `chaos_${randomBytes(6).toString("hex")}`;
  const idle: pg.Client[] = [];

  async function close(): Promise<void> {
    postgres.databases.delete(name);
    await Promise.all(idle.splice(0).map((client) => client.end()));
    await rollBackPrepared((sql) => postgres.query(name, sql));
    await postgres.query("postgres", `DROP DATABASE ${identifier(name)} WITH (FORCE)`);
  }

  await postgres.query("postgres", `CREATE DATABASE ${identifier(name)}`);
  postgres.databases.add(name);
  try {
    for (const sql of [setup ?? [], copied].flat()) await postgres.query(name, sql);
  } catch (cause) {
    await close();
    const message = `Could not set up the scratch database: ${messageOf(cause)}. Create what is missing with --setup.`;
    throw new OnceflowError("usage", "CHAOS_SETUP_FAILED", message, { cause });
  }

  return {
    place: (disturbed) => ({ url: disturbed ? postgres.proxiedUrl(name) : postgres.url(name) }),
    async read(use) {
      const client = idle.pop() ?? (await connectTo(postgres.url(name)).catch(() => undefined));
      if (!client) return undefined;
      const reading = client
        .query("BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY")
        .then(() => use(snapshotOf(client, options)));
      await reading.catch(() => {});
      try {
        await client.query("ROLLBACK");
      } catch {
        // Whatever the reader made of a dying connection says nothing about the output.
        await client.end();
        return undefined;
      }
      idle.push(client);
      return reading;
    },
    close,
  };
}
