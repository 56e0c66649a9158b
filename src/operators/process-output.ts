import type { Batch } from "../data/batch.ts";
import { OnceflowError } from "../data/errors.ts";
import { MAX_RECORD_BYTES, type Schema } from "../data/types.ts";
import { decodeAll } from "../state/decode.ts";
import { Results, TIME, writeInteger } from "./keyed.ts";
import type { OperatorContext } from "./operator.ts";
import { OUTPUT_BYTES } from "./output.ts";
import { type ResultWriter, resultWriter } from "./user-code.ts";

/** The rows that the functions of `process` emit. Those of one call count only once it has returned. */
export class ProcessOutput {
  readonly #context: OperatorContext;
  readonly #written: ResultWriter;
  /** The key, then the time. */
  readonly #frames: Results;
  readonly #keys: Results["writers"];
  readonly #timed: boolean;
  #weight = 0;
  #rows: number[] = [];
  #watermarks: number[] = [];

  constructor(context: OperatorContext, keys: Schema, writes: Schema, timed: boolean) {
    this.#context = context;
    this.#written = resultWriter(writes);
    this.#frames = new Results([...keys, TIME]);
    this.#keys = this.#frames.writers.slice(0, -1);
    this.#timed = timed;
  }

  get full(): boolean {
    return this.#frames.full || this.#written.weight >= OUTPUT_BYTES;
  }

  push(row: unknown): void {
    const tooMuch = this.#written.weight - this.#weight > MAX_RECORD_BYTES;
    const reason = tooMuch ? "One call of the function emitted more than 64 MiB." : this.#written.push(row);
    if (reason) throw new OnceflowError("usage", "BAD_VALUE", reason);
  }

  /** Keeps the call's rows. `key` holds their key's words, and `row` is the input row that stands for their origin. */
  keep(key: DataView, time: number, row: number, watermark: number): void {
    const frames = this.#frames;
    while (frames.length < this.#written.length) {
      const at = frames.next();
      decodeAll(key, 0, this.#keys, at);
      writeInteger(frames.writers[this.#keys.length], at, time);
      frames.keep();
      this.#rows.push(row);
      this.#watermarks.push(watermark);
    }
    this.#weight = this.#written.weight;
  }

  discard(): void {
    this.#written.truncate(this.#frames.length);
    this.#weight = this.#written.weight;
  }

  /** With no batch, the rows came from timers at the end of a turn. */
  flush(batch?: Batch): void {
    if (this.#frames.length === 0) return;
    const { length, columns } = this.#frames.take();
    const time = columns.splice(-1);
    const origins = batch?.origins;
    this.#context.emit({
      length,
      columns: [...columns, ...this.#written.finish(), ...(this.#timed ? time : [])],
      origins: origins && new Uint32Array(this.#rows.map((row) => origins[row])),
      ranks: batch?.ranks && new Uint32Array(this.#rows.map((row) => batch.ranks?.[row] ?? 0)),
      watermarks: batch?.watermarks && new Float64Array(this.#watermarks),
    });
    this.#weight = 0;
    this.#rows = [];
    this.#watermarks = [];
  }
}
