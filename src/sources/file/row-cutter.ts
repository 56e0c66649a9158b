import { OnceflowError } from "../../data/errors.ts";
import type { Opening } from "../../data/formats/csv/header.ts";
import { Cells, type Dialect, isBlankRow, rowEnd, withoutReturn } from "../../data/formats/csv/rows.ts";
import { MAX_RECORD_BYTES } from "../../data/types.ts";
import { joined, type Stretch } from "./cutter.ts";
import { Digest } from "./digest.ts";
import { countLines, LF } from "./framing.ts";
import type { FilePosition } from "./position.ts";

const PIECE_BYTES = 1024 * 1024;
const CUT_SHORT =
  "The row was loaded while it had no newline, and has grown since. Its last field was stored cut short: correct it from this letter.";

/** The end of the whole rows that make up the next piece. Without quotes, every newline ends one. */
function cutOf(bytes: Buffer, start: number, dialect: Dialect, final: boolean): number {
  const part = bytes.subarray(start, start + 2 * PIECE_BYTES);
  const lines = part.lastIndexOf(dialect.newline) + 1;
  if (lines > 0 && (dialect.quote < 0 || !part.includes(dialect.quote))) return start + lines;
  let at = start;
  while (at < bytes.length && at - start < 2 * PIECE_BYTES) {
    const end = rowEnd(bytes, at, dialect, final || bytes.length - at > MAX_RECORD_BYTES);
    if (end < 0 || end === bytes.length) break;
    at = end + 1;
  }
  return at;
}

/** Cuts a CSV file's content between rows. It keeps a row until its quotes are known to be closed or broken. */
export class RowCutter {
  /** Where the held bytes start. */
  offset: number;
  readonly #name: string;
  readonly #opening: Opening;
  readonly #from: FilePosition | undefined;
  readonly #digest: Digest;
  #line: number;
  #held: Buffer[] = [];
  #heldBytes = 0;
  /** A long row is looked at again only when it has doubled, and only once near the limit, since each look copies it. */
  #enough = 0;

  constructor(name: string, opening: Opening, from: FilePosition | undefined) {
    this.#name = name;
    this.#opening = opening;
    this.#from = from;
    this.#digest = new Digest(from);
    this.offset = from ? from.bytes - (from.redo ?? 0) : 0;
    this.#line = from?.line ?? opening.body.line;
  }

  /** Keeps no reference to the chunk. */
  *push(chunk: Buffer): Generator<Stretch> {
    const title = chunk.subarray(0, Math.max(this.#opening.body.at - this.offset, 0));
    this.#digest.take(title, this.offset);
    this.offset += title.length;
    this.#held.push(chunk.subarray(title.length));
    this.#heldBytes += chunk.length - title.length;
    if (this.#heldBytes >= this.#enough) yield* this.cut(false);
    else this.#held.push(Buffer.from(this.#held.pop() as Buffer));
  }

  /** Gives up the rows that end in a newline. `final`: no more will come to close a quote. */
  *cut(final: boolean): Generator<Stretch> {
    const copied = this.#held.length !== 1;
    const bytes = copied ? Buffer.concat(this.#held) : this.#held[0];
    let at = 0;
    for (
      let end = cutOf(bytes, at, this.#opening.header, final);
      end > at;
      end = cutOf(bytes, at, this.#opening.header, final)
    ) {
      yield this.#release(bytes.subarray(at, end), true);
      at = end;
    }
    this.#held = [copied && at === 0 ? bytes : Buffer.from(bytes.subarray(at))];
    this.#heldBytes = bytes.length - at;
    this.#enough = 3 * this.#heldBytes > MAX_RECORD_BYTES ? MAX_RECORD_BYTES + 1 : 2 * this.#heldBytes;
    if (this.#heldBytes <= MAX_RECORD_BYTES) return;
    const message = `${this.#name} has a row of more than ${MAX_RECORD_BYTES / 2 ** 20} MiB on line ${this.#line}. Remove or shorten it, and run again.`;
    throw new OnceflowError("fatal", "CSV_ROW_TOO_LARGE", message);
  }

  /** What is left after a cut: nothing new, a row that lacks only its newline, or less. */
  get rest(): "nothing" | "row" | "fragment" {
    const [bytes] = this.#held;
    const given = this.offset + bytes.length === this.#from?.bytes;
    if (given || isBlankRow(bytes, 0, bytes.length, this.#opening.header)) return "nothing";
    return this.#isWhole(bytes) ? "row" : "fragment";
  }

  /** Gives up the rest as a row, which is looked at again if the file grows. */
  flush(): Stretch {
    return this.#release(this.#held[0], false);
  }

  #isWhole(row: Buffer): boolean {
    const { header } = this.#opening;
    return new Cells(header, 0).split(row, 0, withoutReturn(row, 0, row.length)) === header.names.length;
  }

  #release(rows: Buffer, ended: boolean): Stretch {
    const { header, conclusions } = this.#opening;
    const { newline } = header;
    const start = this.offset;
    this.#digest.take(rows, start);
    this.offset += rows.length;
    const bytes = joined([rows]);
    const line = this.#line;
    if (ended)
      this.#line += newline === LF ? countLines(rows) : rows.reduce((sum, byte) => sum + +(byte === newline), 0);

    // The first row may be one that was given up before it had its newline.
    const given = Math.max((this.#from?.bytes ?? 0) - start, 0);
    const grown = given > 0 && rows[given] !== LF && rows[given] !== 0x0d;
    const cutShort = grown && this.#isWhole(rows.subarray(0, given));
    if (!grown) for (let at = 0; at < given; at++) if (bytes[at] !== newline) bytes[at] = 0x20;

    const { hash, head } = this.#digest;
    const redo = this.#digest.bytes - (ended ? this.offset : start);
    const detail = { name: this.#name, line, header, ...(cutShort && { refusal: CUT_SHORT }) };
    return {
      piece: { bytes: new Uint8Array(bytes.buffer, 0, bytes.length), detail },
      position: {
        bytes: this.#digest.bytes,
        hash,
        line: this.#line,
        header: conclusions,
        ...(head && { head }),
        ...(redo > 0 && { redo }),
      },
    };
  }
}
