import type { Column } from "../../data/batch.ts";
import { bufferOf } from "../../data/buffers.ts";
import type { Refusal } from "../../data/errors.ts";
import type { Header } from "../../data/formats/csv/header.ts";
import { isBlankRow, rowEnd, withoutReturn } from "../../data/formats/csv/rows.ts";
import type { Records } from "../../data/formats/format.ts";
import { MAX_RECORD_BYTES } from "../../data/types.ts";
import type { Piece } from "../source.ts";
import { isSpace, LF, SAMPLE_BYTES } from "./framing.ts";
import type { FileDetail } from "./position.ts";

const MOST_RECORDS = 16_384;
const TOO_LARGE = `The record is larger than the limit of ${MAX_RECORD_BYTES / 2 ** 20} MiB. Only its start is kept.`;

function nameColumn(name: string, count: number): Column {
  const text = Buffer.from(name);
  const offsets = new Int32Array(count + 1);
  for (let row = 0; row <= count; row++) offsets[row] = row * text.length;
  return { values: new Uint8Array(Buffer.alloc(count * text.length, text).buffer), offsets };
}

function lineColumn(lines: Float64Array): Column {
  const words = new Uint32Array(2 * lines.length);
  for (let row = 0; row < lines.length; row++) {
    words[2 * row] = lines[row];
    words[2 * row + 1] = lines[row] / 2 ** 32;
  }
  return { values: new BigInt64Array(words.buffer) };
}

/** The records without the room that was left over. */
function trimmed(records: Records): Records {
  const { count, starts, ends, positions } = records;
  return {
    ...records,
    starts: starts.subarray(0, count),
    ends: ends.subarray(0, count),
    positions: positions.subarray(0, count),
  };
}

/** Walks a piece's records, leaving out blank lines and the space and byte-order mark around a record. */
class Splitter {
  readonly #piece: Piece<FileDetail>;
  /** An index into the frames, or else into the bytes. */
  #at = 0;
  #lines = 0;

  constructor(piece: Piece<FileDetail>) {
    this.#piece = piece;
  }

  next(): Records {
    const { bytes, detail } = this.#piece;
    const { frames, line, oversized } = detail;
    const text = bufferOf(bytes);
    const limit = (frames ?? bytes).length;
    const room = Math.min(MOST_RECORDS, Math.ceil((limit - this.#at) / (frames ? 3 : 2)));
    const starts = new Uint32Array(Math.max(room, 0));
    const ends = new Uint32Array(starts.length);
    const positions = new Float64Array(starts.length);
    const refused: Refusal[] = [];
    let count = 0;
    let at = this.#at;
    let lines = this.#lines;
    while (at < limit && count < room) {
      const cut = oversized && at === 0;
      let start = frames ? frames[at] : at;
      let end = frames ? frames[at + 1] : text.indexOf(LF, at);
      if (end < 0) end = limit;
      positions[count] = line + (frames ? frames[at + 2] : lines++);
      at = frames ? at + 3 : end + 1;
      if (bytes[start] === 0xef && bytes[start + 1] === 0xbb && bytes[start + 2] === 0xbf) start += 3;
      while (end > start && isSpace(bytes[end - 1])) end--;
      if (cut || end - start > MAX_RECORD_BYTES) {
        refused.push({ row: count, reason: TOO_LARGE });
        end = Math.min(end, SAMPLE_BYTES + (cut ? 0 : start));
      } else if (end === start) continue;
      starts[count] = start;
      ends[count++] = end;
    }
    this.#at = at;
    this.#lines = lines;
    return trimmed({ count, bytes, starts, ends, positions, refused });
  }
}

/** Walks the rows of a CSV piece, leaving out blank ones. */
class RowSplitter {
  readonly #piece: Piece<FileDetail>;
  readonly #quoted: boolean;
  #at = 0;
  #line: number;

  constructor(piece: Piece<FileDetail>) {
    const { bytes, detail } = piece;
    const { quote } = detail.header as Header;
    this.#piece = piece;
    this.#line = detail.line;
    this.#quoted = quote >= 0 && bufferOf(bytes).includes(quote);
  }

  next(): Records {
    const { bytes, detail } = this.#piece;
    const header = detail.header as Header;
    const { newline } = header;
    const quoted = this.#quoted;
    const text = bufferOf(bytes);
    const room = Math.min(MOST_RECORDS, Math.max(Math.ceil((bytes.length - this.#at) / 2), 0));
    const starts = new Uint32Array(room);
    const ends = new Uint32Array(room);
    const positions = new Float64Array(room);
    const refused = detail.refusal && this.#at === 0 ? [{ row: 0, reason: detail.refusal }] : [];
    let count = 0;
    let at = this.#at;
    let line = this.#line;
    while (at < bytes.length && count < room) {
      const first = text.indexOf(newline, at);
      const stop = quoted || first < 0 ? rowEnd(bytes, at, header, true) : first;
      starts[count] = at;
      ends[count] = withoutReturn(bytes, at, stop);
      positions[count] = line++;
      if (!isBlankRow(bytes, at, stop, header)) count++;
      if (first >= 0) for (at = first; at < stop; at++) if (bytes[at] === newline) line++;
      at = stop + 1;
    }
    this.#at = at;
    this.#line = line;
    return trimmed({ count, bytes, starts, ends, positions, refused });
  }
}

export function unpacker(kinds: readonly string[]): (piece: Piece<FileDetail>) => Iterable<Records> {
  return function* (piece) {
    const { header, frames } = piece.detail;
    const splitter = header && !frames ? new RowSplitter(piece) : new Splitter(piece);
    for (let records = splitter.next(); records.count > 0; records = splitter.next()) {
      const { count, positions } = records;
      const column = (kind: string) => (kind === "file" ? nameColumn(piece.detail.name, count) : lineColumn(positions));
      yield { ...records, header, metadata: kinds.map(column) };
    }
  };
}
