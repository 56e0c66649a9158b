import { Database } from "../../clients/postgres/database.ts";
import { serverError } from "../../clients/postgres/errors.ts";
import type { Conflict } from "../../data/errors.ts";
import type { Schema } from "../../data/types.ts";
import type { Deposit, SourceContext, SourceEvent, SourceSession } from "../source.ts";
import { keyedReading } from "./keyed.ts";
import type { Frames, PostgresInput } from "./postgres.ts";
import { badSource } from "./relation.ts";
import { snapshotReading } from "./snapshot.ts";

export interface Extract {
  readonly id: string;
  readonly input: PostgresInput;
  readonly schema: Schema;
  readonly all: boolean;
}

export type Position = {
  /** Numbers the rows for their origins. */
  readonly rows: number;
  /** The one that was read. Its id outlasts a failover and another address. */
  readonly database?: string;
  /** What the rest stands on: the key's columns with their types and collations, or a snapshot's table or query. */
  readonly basis?: string;
  /** With a key: the last row's, as text, and the table's file, which TRUNCATE replaces. */
  readonly key?: readonly string[];
  readonly file?: string;
  /** With none: the size and hash of the COPY so far, and whether that is all of it. */
  readonly bytes?: number;
  readonly hash?: string;
  readonly whole?: boolean;
  /** The hash of the whole COPY, while the ledger keeps that. */
  readonly deposit?: string;
};

export type Move = {
  readonly position: Position;
  readonly piece?: { bytes: Uint8Array; detail: Frames };
  readonly deposit?: Deposit;
};

/** One of the two ways to read. */
export interface Reading {
  readonly finite: boolean;
  /** Why reading cannot go on from there, if it cannot. */
  misfit(from: Position): Promise<Pick<Conflict, "code" | "what"> | undefined>;
  /** Gives undefined whenever there are no more rows for now. */
  read(from: Position): AsyncIterable<Move | undefined>;
  committed?(position: Position): Promise<void>;
  close?(): Promise<void>;
}

const READ_ONLY = "25006";
const PARTITION = "0";
const START: Position = { rows: 0 };
const IDENTITY = `SELECT system_identifier || '/' || oid AS id FROM pg_control_system(), pg_database
  WHERE datname = current_database()`;

/** Nothing tells a database that has moved from a second one with like tables, so the user has to. */
function otherDatabase(id: string, { rows }: Position): Conflict {
  return {
    code: "SOURCE_MOVED",
    what: `${id} was read from another database than this one. To load both, give each its own pipeline name (--name).`,
    consequence: `This counts as that database, moved. The ${rows} rows read there are not read here, whatever they hold.`,
    endsReload: true,
  };
}

export function openSession(extract: Extract, context: SourceContext): SourceSession<Position, Frames> {
  const database = new Database(extract.input.url, context);
  const reading = (extract.input.key ? keyedReading : snapshotReading)(extract, database, context);
  let done = 0;
  let identity: string | undefined;

  async function identify(): Promise<string> {
    identity ??= (await database.transaction((connection) => connection.query<{ id: string }>(IDENTITY)))[0].id;
    return identity;
  }

  async function* read(from: Position): AsyncIterable<SourceEvent<Position, Frames>> {
    const id = await identify();
    let behind = true;
    yield { kind: "backlog", partitions: { [PARTITION]: "behind" } };
    for await (const move of reading.read(from)) {
      if (behind !== !!move) yield { kind: "backlog", partitions: { [PARTITION]: move ? "behind" : "caught-up" } };
      behind = !!move;
      if (!move) continue;
      const { piece, deposit } = move;
      const position = { ...move.position, database: id };
      done = position.rows - from.rows;
      yield piece
        ? { kind: "piece", partition: PARTITION, position, piece }
        : { kind: "moved", partition: PARTITION, position, deposit };
    }
  }

  return {
    finite: reading.finite,
    async inspect(stored) {
      const before = stored?.[PARTITION] ?? START;
      const id = await identify();
      const moved = (before.database ?? id) !== id;
      const position = moved ? { ...before, database: id } : before;
      const misfit = await reading.misfit(position);
      const otherwise = moved ? [otherDatabase(extract.id, before)] : [];
      const consequence = `It is read again from its first row, so the ${position.rows} rows read so far may come twice.`;
      return {
        conflicts: misfit ? [{ ...misfit, consequence, endsReload: true }] : otherwise,
        positions: { [PARTITION]: misfit ? START : position },
        // Counting the rest would cost as much as reading it.
        lag: { unit: "bytes", partitions: {} },
      };
    },
    async *read(from) {
      try {
        yield* read(from[PARTITION] ?? START);
      } catch (error) {
        // For a sink this means a standby, and passes. Here it is the query that writes.
        const said = serverError(error);
        throw said?.code === READ_ONLY ? badSource(`${extract.id} may only read: ${said.message}.`) : error;
      }
    },
    acknowledge: async (positions) => reading.committed?.(positions[PARTITION] ?? START),
    progress: () => ({ unit: "records", done, left: 0 }),
    async close() {
      database.close();
      await reading.close?.();
    },
  };
}
