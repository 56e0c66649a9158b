import { OnceflowError } from "../../data/errors.ts";
import { HeaderSearch, type Opening } from "../../data/formats/csv/header.ts";
import type { CsvOptions } from "../../data/formats/csv/options.ts";
import { Cells, type Dialect, isBlankRow, rowEnd, withoutReturn } from "../../data/formats/csv/rows.ts";
import { MAX_RECORD_BYTES, type Schema } from "../../data/types.ts";
import { joined, type Stretch } from "./cutter.ts";
import { Digest } from "./digest.ts";
import { refuseForeign } from "./foreign.ts";
import { countLines, LF } from "./framing.ts";
import type { OpenFile } from "./open-file.ts";
import type { Pass, PassOptions } from "./pass.ts";
import type { FilePosition } from "./position.ts";

/** The header is looked for in this much of a file. */
const OPENING_BYTES = 256 * 1024;
const PIECE_BYTES = 1024 * 1024;
const CUT_SHORT =
  "The row was loaded while it had no newline, and has grown since. Its last field was stored cut short: correct it from this letter.";

async function openingOf(file: OpenFile, search: HeaderSearch, final: boolean, from: FilePosition | undefined) {
  const parts: Buffer[] = [];
  let size = 0;
  for await (const chunk of file.content(0)) {
    parts.push(Buffer.from(chunk.subarray(0, OPENING_BYTES - size)));
    size += chunk.length;
    if (size >= OPENING_BYTES) break;
  }
  const bytes = Buffer.concat(parts);
  refuseForeign(file.found.name, bytes, "csv");
  const whole = size < OPENING_BYTES;
  const opening = search.find(bytes, whole && (final || from !== undefined), from?.header);
  if (opening || whole) return { opening, blank: bytes.toString().trim() === "" };
  const message = `${file.found.name} has no whole row in its first ${OPENING_BYTES / 1024} KiB. Check that it is CSV, and that the quotes in its header are closed.`;
  throw new OnceflowError("usage", "CSV_HEADER", message);
}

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
class RowCutter {
  /** Where the held bytes start. */
  offset: number;
  readonly #name: string;
  readonly #opening: Opening;
  readonly #from: FilePosition | undefined;
  readonly #digest: Digest;
  #line: number;
  #held: Buffer[] = [];
  #heldBytes = 0;
  /** A long row is looked at again only when it has doubled. */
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
    const bytes = this.#held.length === 1 ? this.#held[0] : Buffer.concat(this.#held);
    let at = 0;
    for (
      let end = cutOf(bytes, at, this.#opening.header, final);
      end > at;
      end = cutOf(bytes, at, this.#opening.header, final)
    ) {
      yield this.#release(bytes.subarray(at, end), true);
      at = end;
    }
    this.#held = [Buffer.from(bytes.subarray(at))];
    this.#heldBytes = bytes.length - at;
    this.#enough = Math.min(2 * this.#heldBytes, MAX_RECORD_BYTES + 1);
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

export function csvPass(schema: Schema, csv: CsvOptions): Pass {
  return async function* (file, from, options: PassOptions) {
    const { name } = file.found;
    const { finite, quiet, upload } = options;
    const final = file.gzipped || (finite && quiet);
    const { opening, blank } = await openingOf(file, new HeaderSearch(name, schema, csv), final, from);
    if (!opening) return blank || final;
    if (opening.titled && !from) {
      options.tell(
        "CSV_TITLE",
        (names) => `Left out the title above the header of ${names}. Pass --header-line if that is wrong.`,
      );
    }

    const cutter = new RowCutter(name, opening, from);
    let latest: Stretch | undefined;
    function* behind(stretches: Iterable<Stretch>) {
      for (const stretch of stretches) {
        if (latest) yield { ...latest, last: false };
        latest = stretch;
      }
    }
    for await (const chunk of file.content(cutter.offset)) yield* behind(cutter.push(chunk));
    yield* behind(cutter.cut(final));

    // Nothing shows that a row with no newline is whole, so one in a log that is being followed waits for it.
    const { rest } = cutter;
    const flushes = rest !== "nothing" && (final || (rest === "row" && quiet && upload && (!from || from.unread)));
    if (flushes) yield* behind([cutter.flush()]);
    const ended = flushes || rest === "nothing";
    latest ??= from && { position: from, piece: undefined };
    if (latest) {
      const { waiting: _, ...position } = latest.position;
      yield { ...latest, position: ended ? position : { ...position, waiting: true }, last: true, ended };
    }
    return ended;
  };
}
