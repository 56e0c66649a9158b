import { OnceflowError } from "../../data/errors.ts";
import type { Piece } from "../source.ts";
import type { Frames } from "./postgres.ts";

export type Chunks = AsyncGenerator<Uint8Array, void>;

/** The signature, flags and empty extension that a binary COPY starts with. */
export const HEADER_BYTES = 19;
const PIECE_BYTES = 1024 * 1024;

export const copyOf = (select: string) => `COPY (${select}) TO STDOUT (FORMAT binary)`;

/** Takes bytes off the front of `chunks`. Gives the rest of the chunk that they end in, or undefined if there are fewer. */
export async function skip(chunks: Chunks, count: number, seen?: (bytes: Uint8Array) => void) {
  for (let left = count; ; ) {
    const { done, value } = await chunks.next();
    if (done) return undefined;
    seen?.(value.subarray(0, left));
    if (value.length >= left) return value.subarray(left);
    left -= value.length;
  }
}

function scan(bytes: Uint8Array) {
  const view = new DataView(bytes.buffer);
  const [starts, ends]: number[][] = [[], []];
  let [at, last, wanted] = [0, 0, 0];
  while (at + 2 <= bytes.length) {
    let fields = view.getInt16(at);
    if (fields < 0) return { starts, ends, last, end: at, wanted, finished: true };
    let next = at + 2;
    for (; fields > 0 && next + 4 <= bytes.length; fields--) next += 4 + Math.max(0, view.getInt32(next));
    if (fields > 0 || next > bytes.length) {
      wanted = next - at;
      break;
    }
    starts.push(at + 6);
    ends.push(at + 6 + view.getInt32(at + 2));
    [last, at] = [at, next];
  }
  return { starts, ends, last, end: at, wanted, finished: false };
}

/** The text of the fields that follow the JSON in the row at `at`. */
function keyAt(bytes: Uint8Array, at: number): string[] {
  const buffer = Buffer.from(bytes.buffer);
  const key: string[] = [];
  let next = at + 6 + buffer.readInt32BE(at + 2);
  while (key.length < buffer.readInt16BE(at) - 1) {
    const start = next + 4;
    next = start + buffer.readInt32BE(next);
    key.push(buffer.toString("utf8", start, next));
  }
  return key;
}

/** Cuts a COPY into pieces of whole rows, each with its last row's key. `head` starts at a row, the one after `count`. */
export async function* piecesOf(
  head: Uint8Array | undefined,
  chunks: Chunks,
  count: number,
): AsyncGenerator<{ piece: Piece<Frames>; key: string[] }> {
  let held = head ? [head] : [];
  for (let [size, least, first] = [head?.length ?? 0, PIECE_BYTES, count + 1]; ; ) {
    const { done, value } = await chunks.next();
    if (!done) size += held[held.push(value) - 1].length;
    if (!done && size < least) continue;
    const bytes = new Uint8Array(size);
    let filled = 0;
    for (const chunk of held) {
      bytes.set(chunk, filled);
      filled += chunk.length;
    }
    const { starts, ends, last, end, wanted, finished } = scan(bytes);
    [held, size, least] = [[bytes.slice(end)], size - end, Math.max(PIECE_BYTES, wanted)];
    if (ends.length > 0) {
      const detail = { first, starts: Uint32Array.from(starts), ends: Uint32Array.from(ends) };
      first += ends.length;
      yield { piece: { bytes: bytes.subarray(0, end), detail }, key: keyAt(bytes, last) };
    }
    if (done && finished) return;
    if (done) throw new OnceflowError("passing", "POSTGRES_COPY_CUT", "The rows from PostgreSQL broke off.");
  }
}
