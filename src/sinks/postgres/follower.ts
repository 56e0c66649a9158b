import type { Connection } from "../../clients/postgres/connection.ts";
import type { Database } from "../../clients/postgres/database.ts";
import { serverError } from "../../clients/postgres/errors.ts";
import { asciiOnly } from "../../clients/postgres/sql.ts";
import { OnceflowError } from "../../data/errors.ts";
import { FORMAT, requireFormat } from "../../data/stored.ts";
import { type Checkpoint, followerMoved } from "../ledger.ts";
import type { Held, SinkContext, WriteRefusal } from "../sink.ts";
import { OURS } from "../sql/ledger.ts";
import type { TableOptions } from "../sql/options.ts";
import type { PostgresLedger } from "./ledger.ts";
import { BRIEF, install, isInstalled } from "./schema.ts";

/** One pipeline's and shard's row of `onceflow.followed`, in a database whose ledger is elsewhere. */
export class Follower {
  readonly #database: Database;
  readonly #ledger: PostgresLedger;
  readonly #context: SinkContext;
  readonly #key: readonly unknown[];

  constructor(database: Database, ledger: PostgresLedger, context: SinkContext) {
    this.#database = database;
    this.#ledger = ledger;
    this.#context = context;
    this.#key = [context.pipeline, context.shard];
  }

  holds(): Promise<Held> {
    return this.#database.transaction(async (connection) =>
      (await isInstalled(connection)) ? this.#select(connection) : { id: undefined },
    );
  }

  /** Makes the row, and ends the transactions of other copies, which may be frozen with its lock. */
  async open(): Promise<void> {
    const waiting = this.#context.inputs.find(({ options }) => (options as TableOptions).waitForParents);
    if (waiting) {
      const what = `Changes to ${waiting.name} can wait for their parents only in the database that keeps the ledger.`;
      throw new OnceflowError(
        "usage",
        "CANNOT_FOLLOW",
        `${what} Name that one with --ledger, or turn waitForParents off.`,
      );
    }
    if (await this.#ledger.read()) {
      const message = `The pipeline names the database ${this.#database.address.label} by two URLs. Use one URL for it.`;
      throw new OnceflowError("usage", "SAME_DATABASE", message);
    }
    await this.#change(`${this.#ledger.evict}; ${BRIEF}`, "DO NOTHING", undefined);
  }

  async accept(id: string | undefined): Promise<void> {
    if ((await this.#ledger.read()) || (await this.holds()).id === id) return;
    await this.#change(`${this.#ledger.evict}; ${BRIEF}`, "DO UPDATE SET checkpoint = $3, refused = '[]'", id);
  }

  /**
   * Locks the row to the end of the transaction. Gives what was refused if the checkpoint is here already: a swap
   * would then find its own rows in the way.
   */
  async enter(connection: Connection, { id, parent }: Checkpoint): Promise<readonly WriteRefusal[] | undefined> {
    await connection.query("SET LOCAL lock_timeout = '5s'");
    const held = await this.#select(connection, "FOR UPDATE").catch((cause) => {
      if (serverError(cause)?.code !== "55P03") throw cause;
      const what = `Another transaction of this pipeline is writing to ${this.#database.address.label}.`;
      const message = `${what} If this goes on, see whether the pipeline names that database by two URLs.`;
      throw new OnceflowError("passing", "FOLLOWER_BUSY", message, { cause });
    });
    await connection.query("SET LOCAL lock_timeout = 0");
    if (held.id === id) return held.refused;
    if (held.id === parent) return undefined;
    throw followerMoved();
  }

  /** Notes the checkpoint in the transaction of its rows, which has entered. */
  async record(connection: Connection, id: string, refused: readonly WriteRefusal[]): Promise<void> {
    await connection.query(
      `INSERT INTO onceflow.followed VALUES ($1, $2, $3, $4, ${FORMAT}) ON CONFLICT (pipeline, shard) DO UPDATE SET checkpoint = $3, refused = $4`,
      [...this.#key, id, asciiOnly(JSON.stringify(refused))],
    );
  }

  async #select(connection: Connection, lock = ""): Promise<Held> {
    const sql = `SELECT checkpoint, refused::text, format FROM onceflow.followed WHERE ${OURS} ${lock}`;
    const [row] = await connection.query<{ checkpoint: string | null; refused: string; format: number }>(
      sql,
      this.#key,
    );
    if (row) requireFormat(row.format, `The row of onceflow.followed in ${this.#database.address.label}`);
    return { id: row?.checkpoint ?? undefined, refused: JSON.parse(row?.refused ?? "[]") };
  }

  #change(setup: string, otherwise: string, id: string | undefined): Promise<unknown> {
    const sql = `INSERT INTO onceflow.followed VALUES ($1, $2, $3, '[]', ${FORMAT}) ON CONFLICT (pipeline, shard) ${otherwise}`;
    return this.#database.transaction(
      async (connection) => {
        await install(connection);
        await connection.query(sql, [...this.#key, id ?? null]);
      },
      { setup: `${setup}; ${this.#ledger.enlist}` },
    );
  }
}
