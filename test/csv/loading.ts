import type { Format } from "../../src/data/formats/format.ts";
import { widen } from "../../src/data/infer.ts";
import type { Schema } from "../../src/data/types.ts";
import { rowsOf } from "../../src/data/values.ts";
import { type FilePosition, file } from "../../src/sources/file/file.ts";

export const INFER = { newFields: "add", widen: true } as const;

/** Stands where the engine does: it commits piece by piece, and plans again when the schema grows. */
export class Load {
  readonly rows: Record<string, unknown>[] = [];
  readonly letters: { origin: string; reason: string; payload: string }[] = [];
  readonly notices: string[] = [];
  readonly positions: Record<string, FilePosition> = {};
  conflicts: string[] = [];
  schema: Schema = [];
  pieces = 0;
  readonly #path: string;
  readonly #format: (schema: Schema) => Format;
  readonly #encoding: string | undefined;

  constructor(path: string, format: (schema: Schema) => Format, encoding?: string) {
    this.#path = path;
    this.#format = format;
    this.#encoding = encoding;
  }

  get types(): Record<string, string> {
    return Object.fromEntries(this.schema.map(({ name, type }) => [name, type.kind]));
  }

  /** It ends early, as by a crash, after `pieces` more pieces. With a signal it follows until that is aborted. */
  async run({ pieces = Infinity, signal = undefined as AbortSignal | undefined } = {}): Promise<this> {
    const last = this.pieces + pieces;
    try {
      while (await this.#session(last, signal));
    } catch (error) {
      if (!signal?.aborted) throw error;
    }
    return this;
  }

  /** Says whether to start again. */
  async #session(last: number, signal: AbortSignal | undefined): Promise<boolean> {
    const format = this.#format(this.schema);
    const source = file({ path: this.#path, format, encoding: this.#encoding });
    const session = await source.connect({
      pipeline: "test",
      until: signal && "follow",
      memo: new Map(),
      signal: signal ?? new AbortController().signal,
      notice: (code) => void this.notices.push(code),
    });
    const decode = format.decoder(format.schema.map(({ name }) => name));
    const unpack = await source.unpacker();
    try {
      this.conflicts = (await session.inspect(this.positions)).conflicts.map(({ code }) => code);
      if (this.conflicts.length > 0) return false;
      for await (const event of session.read(this.positions)) {
        if (event.kind === "backlog" || !event.position) continue;
        const parts = [];
        for (const records of event.kind === "piece" ? unpack(structuredClone(event.piece)) : []) {
          parts.push({ records, ...(await decode(records)) });
        }
        if (parts.some(({ found }) => found)) {
          this.schema = parts.reduce((schema, { found }) => (found ? widen(schema, found) : schema), this.schema);
          return true;
        }
        for (const { records, batch, refused } of parts) {
          for (const row of rowsOf(format.schema, batch)) this.rows.push(row);
          for (const { row, reason } of refused) {
            const payload = Buffer.from(records.bytes.subarray(records.starts[row], records.ends[row])).toString();
            this.letters.push({ origin: source.origin(event.partition, records.positions[row]), reason, payload });
          }
        }
        this.positions[event.partition] = JSON.parse(JSON.stringify(event.position));
        if (event.kind === "piece" && ++this.pieces >= last) break;
      }
      return false;
    } finally {
      await session.close();
    }
  }
}
