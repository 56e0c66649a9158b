import type { Connection } from "../../clients/postgres/connection.ts";
import { copyRows } from "../../clients/postgres/copy.ts";
import { invariant } from "../../data/errors.ts";
import type { DeadLetter } from "../ledger.ts";
import { pack, unpack } from "../sql/packed-letters.ts";
import { define, hasTable } from "./schema.ts";
import type { OrdinalRefusal } from "./staging.ts";
import { CHUNK_ROWS } from "./statements.ts";

/** The dead letters that rows with consecutive ordinals would have. */
export interface Run {
  readonly first: number;
  readonly letters: readonly DeadLetter[];
}

/** Shelved rows count up from here, so they come before those of any checkpoint, which count from 0. */
const FIRST_ORDINAL = -(2 ** 52);

/** The origins and payloads of shelved rows, in case they are refused when their sources no longer have them. */
export class ShelvedRecords {
  readonly table: string;

  constructor(table: string) {
    this.table = table;
  }

  /** Makes the table if it is missing, and gives what to add to a checkpoint's ordinals to put its rows last. */
  async reserve(connection: Connection): Promise<number> {
    const found = await hasTable(connection, this.table);
    const create = `CREATE TABLE ${this.table} (first bigint PRIMARY KEY, rows integer NOT NULL, bytes bytea NOT NULL,
      at timestamptz NOT NULL DEFAULT now()); ALTER TABLE ${this.table} ALTER bytes SET STORAGE EXTERNAL`;
    if (!found) await define(connection, "keep rows for a later checkpoint", create);
    const [last] = await connection.query<{ next: string }>(
      `SELECT first + rows AS next FROM ${this.table} ORDER BY first DESC LIMIT 1`,
    );
    return Math.ceil(Number(last?.next ?? FIRST_ORDINAL) / CHUNK_ROWS) * CHUNK_ROWS;
  }

  keep(connection: Connection, runs: readonly Run[]): Promise<void> {
    return copyRows(connection, `${this.table} (first, rows, bytes)`, runs, ({ first, letters }) => [
      BigInt(first),
      letters.length,
      pack(letters),
    ]);
  }

  /** The dead letters of those of the refusals that are for shelved rows. */
  async letters(connection: Connection, refused: readonly OrdinalRefusal[]): Promise<DeadLetter[]> {
    const wanted = refused.filter(({ ordinal }) => ordinal < 0).sort((a, b) => a.ordinal - b.ordinal);
    const letters: DeadLetter[] = [];
    while (letters.length < wanted.length) {
      // Runs are fetched a few megabytes at a time.
      const runs = await connection.query<{ first: string; bytes: Uint8Array }>(
        `SELECT first, bytes FROM (SELECT first, bytes, sum(octet_length(bytes)) OVER (ORDER BY first) - octet_length(bytes) AS before
          FROM ${this.table} WHERE first IN (
            SELECT (SELECT max(first) FROM ${this.table} WHERE first <= ordinal) FROM unnest($1::int8[]) ordinal)) runs
        WHERE before < 8000000 ORDER BY first`,
        [wanted.slice(letters.length, letters.length + 1000).map(({ ordinal }) => ordinal)],
      );
      const before = letters.length;
      for (const { first, bytes } of runs) {
        const run = unpack(bytes);
        while (wanted[letters.length]?.ordinal < Number(first) + run.length) {
          const { ordinal, reason } = wanted[letters.length];
          const letter = run[ordinal - Number(first)];
          letters.push({ ...letter, reason, payload: new Uint8Array(letter.payload) });
        }
      }
      invariant(letters.length > before, "a shelved row has no record");
    }
    return letters;
  }
}
