import { release } from "../../data/buffers.ts";
import type { WriteRefusal } from "../sink.ts";
import type { ChunkCopier } from "./append.ts";
import type { Table } from "./catalog.ts";
import type { Connection } from "./connection.ts";
import type { Chunk } from "./encoder/recipe.ts";
import { literal } from "./sql.ts";
import { type Filling, type Rows, type Run, type Verdict, Verdicts } from "./swap/rows.ts";
import type { Targets } from "./targets.ts";
import { type Extent, joinExtents, passageOf } from "./types.ts";

/** What is known of one input's rows. */
interface Tally {
  rows: number;
  deletes: number;
  readonly absent: number[];
  readonly extents: (Extent | undefined)[];
  readonly truncates: number[];
}

/** Its rows have the numbers from `from` up to `to` in the shadow of its input. */
export interface Write extends Run {
  readonly write: number;
}

/** One checkpoint's rows, in a temporary table for each input. They are staged outside the transaction, and so outlast its rollback. */
export class Shadows {
  /** Of the chunks that have yet to be staged. */
  bytes = 0;
  readonly #targets: Targets;
  readonly #copiers: readonly ChunkCopier[];
  readonly #tallies: readonly Tally[];
  readonly #writes: { readonly input: number; readonly from: number; readonly to: number }[] = [];
  readonly #made = new Set<number>();
  readonly #waiting: [input: number, chunk: Chunk][] = [];

  constructor(targets: Targets, copiers: readonly ChunkCopier[]) {
    this.#targets = targets;
    this.#copiers = copiers;
    this.#tallies = copiers.map(() => ({ rows: 0, deletes: 0, absent: [], extents: [], truncates: [] }));
  }

  get empty(): boolean {
    return this.#tallies.every(({ rows }) => rows === 0);
  }

  get extents(): (Extent | undefined)[][] {
    return this.#tallies.map(({ extents }) => extents);
  }

  add(input: number, chunk: Chunk): void {
    const tally = this.#tallies[input];
    this.#writes.push({ input, from: tally.rows, to: tally.rows + chunk.rows });
    if (chunk.rows === 0) return;
    for (const row of chunk.truncates) tally.truncates.push(tally.rows + row);
    for (const [i, count] of chunk.absent.entries()) tally.absent[i] = (tally.absent[i] ?? 0) + count;
    for (const [i, extent] of chunk.extents.entries())
      tally.extents[i] = extent && joinExtents(extent, tally.extents[i] ?? extent);
    tally.rows += chunk.rows;
    tally.deletes += chunk.deletes;
    this.#waiting.push([input, chunk]);
    this.bytes += chunk.bytes.length;
  }

  async stage(connection: Connection): Promise<void> {
    const waiting = this.#waiting.splice(0);
    this.bytes = 0;
    for (const [input, { shadow }] of this.#targets.layouts.entries()) {
      const chunks = waiting.flatMap(([its, chunk]) => (its === input ? chunk : []));
      if (chunks.length === 0) continue;
      const name = `onceflow_${input}`;
      if (!this.#made.has(input))
        await connection.query(`CREATE TEMP TABLE ${name} (${shadow.length > 0 ? shadow : "nothing BOOLEAN"})`);
      this.#made.add(input);
      if (shadow.length === 0) {
        const rows = chunks.reduce((sum, chunk) => sum + chunk.rows, 0);
        await connection.query(`INSERT INTO temp.main.${name} SELECT NULL FROM range(${rows})`);
        continue;
      }
      await connection.append("temp", name, (appender) => {
        for (const chunk of chunks) this.#copiers[input].copy(chunk, appender);
      });
      release(chunks.map(({ bytes }) => bytes.buffer as ArrayBuffer));
    }
  }

  /** The writes that have rows, once all are staged and the tables are final. */
  async finish(connection: Connection): Promise<Write[]> {
    const inputs = new Map<number, Rows>();
    for (const input of this.#made) inputs.set(input, await this.#rowsOf(connection, input));
    return this.#writes.flatMap(({ input, from, to }, write) =>
      from < to ? { rows: inputs.get(input) as Rows, from, to, write } : [],
    );
  }

  async #rowsOf(connection: Connection, input: number): Promise<Rows> {
    const layout = this.#targets.layouts[input];
    const { rows, deletes, absent, truncates } = this.#tallies[input];
    const relation = `temp.main.onceflow_${input}`;
    const faults: string[] = [];
    const fillings = layout.placed.flatMap(({ column, field }, i): Filling[] => {
      if (absent[i] > 0 && absent[i] === rows - deletes - truncates.length) return [];
      const { parsed } = passageOf(column.type);
      const value = parsed ? `TRY(CAST(s.c${i} AS ${column.declared}))` : `CAST(s.c${i} AS ${column.declared})`;
      const reason = `Field ${JSON.stringify(field)} is no value of the type ${column.declared}.`;
      if (parsed) faults.push(`WHEN s.c${i} IS NOT NULL AND ${value} IS NULL THEN ${literal(reason)}`);
      return [{ column, value, absent: absent[i] > 0 ? `s.a${i}` : undefined }];
    });
    const judged = `SELECT rowid::double AS ordinal, CASE ${faults.join(" ")} END AS reason FROM ${relation} s`;
    const unreadable =
      faults.length > 0 ? await connection.query<Verdict>(`FROM (${judged}) WHERE reason IS NOT NULL`) : [];
    return {
      table: layout.table as Table,
      keying: layout.keying,
      deleted: this.#targets.deletedOf(layout),
      relation,
      ordinal: "s.rowid",
      kind: deletes > 0 ? "s.kind" : undefined,
      fillings,
      truncates: new Set(truncates),
      verdicts: new Verdicts(unreadable),
    };
  }
}

/** The refused rows, numbered as the engine knows them. */
export function refusalsOf(writes: readonly Write[]): WriteRefusal[] {
  const refusals: WriteRefusal[] = [];
  for (const { rows, from, to, write } of writes) {
    const { refused } = rows.verdicts;
    for (let ordinal = from; refused.size > 0 && ordinal < to; ordinal++) {
      const reason = refused.get(ordinal);
      if (reason !== undefined) refusals.push({ write, row: ordinal - from, reason });
    }
  }
  return refusals;
}
