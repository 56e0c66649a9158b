import { mkdtempSync } from "node:fs";
import { join } from "node:path";
import { messageOf, OnceflowError } from "../../../data/errors.ts";
import { tally } from "../../../data/tally.ts";
import { findEntry, findTable } from "../../../sinks/duckdb/catalog.ts";
import type { Connection } from "../../../sinks/duckdb/connection.ts";
import { withDatabase } from "../../../sinks/duckdb/database.ts";
import { LOCKED } from "../../../sinks/duckdb/errors.ts";
import { DatabaseFile } from "../../../sinks/duckdb/file.ts";
import { isInstalled } from "../../../sinks/duckdb/schema.ts";
import { identifier } from "../../../sinks/duckdb/sql.ts";
import { inParentOrder } from "../../../sinks/duckdb/swap/swap.ts";
import { indexOf } from "../../../sinks/sql/columns.ts";
import { DEAD_LETTERS } from "../child/messages.ts";
import type { Ground, Outlet, OutletOptions, Snapshot, Standing } from "./kinds.ts";

const NEVER = new AbortController().signal;

const STANDING = `SELECT checkpoint, (entry->'totals'->>'rows')::double AS rows,
  (SELECT max("at")::text FROM onceflow.history WHERE command = 'replace') AS reload FROM onceflow.ledger`;

/** As PostgreSQL escapes bytes, so that the same letter reads the same in both. */
const escaped = (bytes: Uint8Array) =>
  Buffer.from(bytes)
    .toString("latin1")
    .replace(/[\\\0\x80-\xff]/g, (byte) =>
      byte === "\\" ? "\\\\" : `\\${byte.charCodeAt(0).toString(8).padStart(3, "0")}`,
    );

function snapshotOf(connection: Connection, { inputs }: OutletOptions): Snapshot {
  const query = <Row>(sql: string, values?: readonly unknown[]) => connection.query<Row>(sql, values);
  const find = async (target: string) =>
    target === DEAD_LETTERS ? (await isInstalled(connection)) && target : (await findEntry(connection, target))?.sql;
  const total = async (target: string, of: string) => {
    const table = await find(target);
    return table
      ? (await query<{ n: string }>(`SELECT coalesce(${of}, 0)::text AS n FROM ${table} "row of"`))[0].n
      : "0";
  };

  async function texts(target: string): Promise<string[]> {
    if (target === DEAD_LETTERS) {
      const letters = (await find(target))
        ? await query<{ payload: Uint8Array }>(`SELECT step, origin, payload FROM ${target}`)
        : [];
      return letters.map((letter) => JSON.stringify({ ...letter, payload: escaped(letter.payload) }));
    }
    const table = await findTable(connection, target);
    if (!table) return [];
    const fields = inputs.flatMap(({ name, schema }) => (name === target ? schema : []));
    // A column that the pipeline does not write, and that has a default, may hold a serial number or the time.
    const columns = table.columns.filter(
      ({ name, fallback }) => fallback === null || fields.some((field) => indexOf(name, [field]) === 0),
    );
    const sql = `SELECT to_json("row of")::text AS text FROM (SELECT ${columns.map(({ sql }) => sql)} FROM ${table.sql}) "row of"`;
    return (await query<{ text: string }>(sql)).map(({ text }) => text);
  }

  return {
    query,
    count: async (target) => Number(await total(target, "count(*)")),
    digest: (target) => total(target, 'sum(hash("row of"::text))'),
    standing: async () => ((await isInstalled(connection)) ? (await query<Standing>(STANDING))[0] : undefined),
    rows: async (target) => tally(await texts(target)),
  };
}

/** The statements that make empty tables like those of the targets that exist, with the sequences of their defaults. */
function definitionsOf(path: string, { inputs }: OutletOptions): Promise<string[]> {
  return withDatabase(path, NEVER, (database) =>
    database.read([], async (connection) => {
      const tables = [];
      for (const name of new Set(inputs.map((input) => input.name)))
        tables.push((await findTable(connection, name)) ?? []);
      const sequences = await connection.query<Record<"schema" | "name", string>>(
        `SELECT schema_name AS "schema", sequence_name AS name FROM duckdb_sequences() WHERE schema_name <> 'onceflow'`,
      );
      const schemas = [...sequences, ...tables.flat().map(({ place }) => place)].map(({ schema }) =>
        identifier(schema),
      );
      return [
        ...schemas.map((schema) => `CREATE SCHEMA IF NOT EXISTS ${schema}`),
        ...sequences.map(({ schema, name }) => `CREATE SEQUENCE ${identifier(schema)}.${identifier(name)}`),
        ...inParentOrder(tables.flat()).flatMap((table) => (table.owned ? [] : table.definition)),
      ];
    }),
  );
}

/** A new database file. It can be read only while no loader has it open. */
export async function openFile({ folder }: Ground, options: OutletOptions): Promise<Outlet<string>> {
  const path = join(mkdtempSync(join(folder, "duckdb-")), "scratch.duckdb");
  const copied = options.copyFrom === undefined ? [] : await definitionsOf(options.copyFrom, options);
  await withDatabase(path, NEVER, (database) =>
    database.transaction(async (connection) => {
      for (const sql of copied) await connection.query(sql);
    }),
  ).catch((cause) => {
    throw new OnceflowError("usage", "CHAOS_SETUP_FAILED", `Could not set up the scratch file: ${messageOf(cause)}`, {
      cause,
    });
  });
  const file = DatabaseFile.at(path);
  return {
    place: () => path,
    async read(use) {
      const connection = await file
        .connect({})
        .catch((error) => (error.code === LOCKED ? undefined : Promise.reject(error)));
      if (!connection) return undefined;
      return use(snapshotOf(connection, options)).finally(() => connection.close().then(() => file.release()));
    },
    close: () => file.release(),
  };
}
