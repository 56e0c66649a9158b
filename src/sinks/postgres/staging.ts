import type { Connection, CopyIn } from "../../clients/postgres/connection.ts";
import { isRecordFault, isRefusal, serverError } from "../../clients/postgres/errors.ts";
import { block } from "../../clients/postgres/sql.ts";
import type { Numbered } from "./encoder/recipe.ts";
import type { Layout, Shadow } from "./layout.ts";

export interface OrdinalRefusal {
  readonly ordinal: number;
  readonly reason: string;
}

/** From this size on, one of a chunk's rows may pass a limit of the server's. */
export const HUGE_BYTES = 32 * 1024 * 1024;
const TEMP_BUFFERS = "64MB";
/** In transactions. A temporary table is out of vacuum's reach, so an old one holds back the whole database. */
const OLDEST_SHADOW = 1_000_000;

/**
 * What a checkpoint's transaction does first. The size of temporary buffers is fixed by a backend's first
 * temporary table, so it is left alone on a pooler's, which other clients share.
 */
export function stagingSetup(pooled: boolean): string {
  const buffers = `BEGIN SET LOCAL temp_buffers = '${TEMP_BUFFERS}'; EXCEPTION WHEN invalid_parameter_value THEN NULL; END;`;
  return block(`DECLARE aged regclass; BEGIN
    ${pooled ? "" : `IF pg_my_temp_schema() = 0 THEN ${buffers} END IF;`}
    FOR aged IN SELECT oid FROM pg_class WHERE relname LIKE 'onceflow%' AND relnamespace = pg_my_temp_schema()
      AND relkind = 'r' AND age(relfrozenxid) > ${OLDEST_SHADOW}
    LOOP EXECUTE 'TRUNCATE ' || aged; END LOOP;
  END`);
}

export function declareTemporary(name: string, columns: string): string {
  return `CREATE TEMPORARY TABLE IF NOT EXISTS ${name} (${columns}) ON COMMIT DELETE ROWS`;
}

/** Fills the shadows of one transaction. A COPY stays open until another shadow is written to. */
export class Staging {
  /** The rows that COPY rejected. */
  readonly refused: OrdinalRefusal[] = [];
  /** A shadow that parses has rejected some row, and lacks others with it. */
  spoiled = false;
  readonly #connection: Connection;
  #open: { readonly shadow: Shadow; readonly copy: CopyIn } | undefined;

  constructor(connection: Connection) {
    this.#connection = connection;
  }

  isOpenFor(shadow: Shadow): boolean {
    return this.#open?.shadow === shadow;
  }

  async write(layout: Layout, shadow: Shadow, numbered: Numbered): Promise<void> {
    const { name, columns, copied } = shadow;
    const { bytes, offsets } = numbered.chunk;
    const copy = `COPY pg_temp.${name} (${copied}) FROM STDIN (FORMAT binary)`;
    if (layout.fragile || bytes.length >= HUGE_BYTES) {
      await this.finish();
      await this.#connection.query(`${declareTemporary(name, columns)}; SAVEPOINT staging`);
      await this.#bisect(layout, copy, numbered, 0, offsets.length - 1);
      await this.#connection.query("RELEASE staging");
      return;
    }
    if (this.#open?.shadow !== shadow) {
      await this.finish();
      if (shadow.parsing && this.spoiled) return;
      const savepoint = shadow.parsing ? "SAVEPOINT parsing;" : "";
      this.#open = { shadow, copy: this.#connection.copy(`${declareTemporary(name, columns)}; ${savepoint} ${copy}`) };
    }
    await this.#open.copy.write(bytes).catch((error) => this.#spoil(error));
  }

  async finish(): Promise<void> {
    await this.#open?.copy.end().catch((error) => this.#spoil(error));
    if (this.#open?.shadow.parsing) await this.#connection.query("RELEASE parsing");
    this.#open = undefined;
  }

  async #spoil(error: unknown): Promise<void> {
    if (!this.#open?.shadow.parsing || !isRefusal(error)) throw error;
    this.#open = undefined;
    this.spoiled = true;
    await this.#connection.query("ROLLBACK TO parsing; RELEASE parsing");
  }

  /** Copies the rows from `start` up to `end` under a savepoint, and halves them until a rejected one stands alone. */
  async #bisect(layout: Layout, sql: string, numbered: Numbered, start: number, end: number): Promise<void> {
    const { bytes, offsets } = numbered.chunk;
    try {
      const copy = this.#connection.copy(`RELEASE staging; SAVEPOINT staging; ${sql}`);
      await copy.write(bytes.subarray(offsets[start], offsets[end]));
      await copy.end();
    } catch (error) {
      if (!isRecordFault(error)) throw error;
      await this.#connection.query("ROLLBACK TO staging");
      if (end - start === 1) {
        const reason = `${layout.table?.label} cannot store the row: ${serverError(error)?.message}.`;
        this.refused.push({ ordinal: numbered.first + (numbered.places?.[start] ?? start), reason });
        return;
      }
      const middle = (start + end) >> 1;
      await this.#bisect(layout, sql, numbered, start, middle);
      await this.#bisect(layout, sql, numbered, middle, end);
    }
  }
}
