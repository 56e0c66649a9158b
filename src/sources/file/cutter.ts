import { allocatePiece } from "../../data/buffers.ts";
import { MAX_RECORD_BYTES } from "../../data/types.ts";
import type { Piece } from "../source.ts";
import { Digest } from "./digest.ts";
import { countLines, type Framer, framerOf, isSpace, LF, layoutOf, SAMPLE_BYTES } from "./framing.ts";
import type { FileDetail, FilePosition } from "./position.ts";

/** The records of a stretch of a file, if it has any, and the position after it. */
export interface Stretch {
  readonly position: FilePosition;
  readonly piece: Piece<FileDetail> | undefined;
}

/** What is left after the last cut: nothing, a whole record with no newline, part of a record, or an open array. */
export type Rest = "nothing" | "record" | "fragment" | "array";

function isBlank(bytes: Buffer): boolean {
  return bytes.subarray(bytes[0] === 0xef && bytes[1] === 0xbb && bytes[2] === 0xbf ? 3 : 0).every(isSpace);
}

/** In memory of its own, which can be handed to a worker. */
export function joined(parts: readonly Buffer[]): Buffer {
  const size = parts.reduce((sum, part) => sum + part.length, 0);
  const whole = Buffer.from(allocatePiece(size).buffer, 0, size);
  parts.reduce((at, part) => at + part.copy(whole, at), 0);
  return whole;
}

/** Cuts a file's content, given in chunks of any size, between records. */
export class Cutter {
  /** Where the next chunk must start. */
  offset: number;
  /** The line of the last cut. */
  line: number;
  readonly #name: string;
  readonly #from: FilePosition | undefined;
  readonly #digest: Digest;
  #framer: Framer | undefined;
  #cutAt = 0;
  /** The bytes since the last cut. */
  #held: Buffer[] = [];
  #heldBytes = 0;
  #heldLines = 0;
  #oversized = false;
  /** A file gets a position with its first record: until then, any other may take its place. */
  #started: boolean;

  constructor(name: string, from: FilePosition | undefined) {
    this.#name = name;
    this.#from = from;
    this.#digest = new Digest(from);
    this.#started = from !== undefined;
    this.offset = from ? from.bytes - (from.redo ?? 0) : 0;
    this.line = from?.line ?? 1;
    if (this.offset > 0) this.#framer = framerOf(from?.layout ?? "lines");
  }

  /** Keeps no reference to the chunk. */
  push(chunk: Buffer): Stretch | undefined {
    this.#framer ??= framerOf(layoutOf(chunk));
    const { at, lines, frames } = this.#framer.cut(chunk, this.#heldBytes);
    const offset = this.offset;
    this.offset += chunk.length;
    if (at === 0 && !frames?.length) return this.#hold(chunk, offset);
    const next = this.#from?.redo ? chunk[this.#from.bytes - offset] : undefined;
    const stretch = this.#release(chunk.subarray(0, at), offset, lines, frames, next === LF || next === 0x0d);
    this.#hold(chunk.subarray(at), offset + at);
    return stretch;
  }

  get rest(): Rest {
    if (this.#framer?.layout === "elements") return "array";
    if (this.#oversized) return "fragment";
    const text = Buffer.concat(this.#held).toString().trim();
    if (text === "" || this.offset === this.#from?.bytes) return "nothing";
    try {
      // Whatever is appended to a whole object cannot be part of it.
      return JSON.parse(text) && text.endsWith("}") ? "record" : "fragment";
    } catch {
      return "fragment";
    }
  }

  /** Gives up the rest as a record. A fragment is bound to be refused, and is read again if it grows. */
  flush(rest: "record" | "fragment"): Stretch {
    const { line } = this;
    const redo = this.offset - this.#cutAt;
    const frames = Uint32Array.of(0, this.#heldBytes, 0);
    const { position, piece } = this.#release(Buffer.alloc(0), this.offset, this.#heldLines, frames, false) as Stretch;
    return { piece, position: rest === "record" ? position : { ...position, line, redo } };
  }

  #hold(bytes: Buffer, offset: number): undefined {
    if (this.#held.length === 0) this.#cutAt = offset;
    this.#heldLines += countLines(bytes);
    if (this.#oversized) return void this.#digest.take(bytes, offset);
    this.#held.push(Buffer.from(bytes));
    this.#heldBytes += bytes.length;
    if (this.#heldBytes <= MAX_RECORD_BYTES + SAMPLE_BYTES) return;
    let at = this.#cutAt;
    for (const part of this.#held) {
      this.#digest.take(part, at);
      at += part.length;
    }
    this.#held = [Buffer.concat(this.#held, SAMPLE_BYTES)];
    this.#heldBytes = SAMPLE_BYTES;
    this.#oversized = true;
  }

  /** `refusedBefore`: the first line was refused as a fragment, and has only gained its newline since. */
  #release(
    last: Buffer,
    offset: number,
    lines: number,
    frames: Uint32Array | undefined,
    refusedBefore: boolean,
  ): Stretch | undefined {
    const bytes = joined([...this.#held, last]);
    if (this.#oversized) this.#digest.take(last, offset);
    else this.#digest.take(bytes, offset - this.#heldBytes);
    const blanked = refusedBefore && !frames;
    if (blanked) bytes.fill(" ", 0, bytes.indexOf(LF));
    const oversized = this.#oversized && !blanked;
    const detail = { name: this.#name, line: this.line, ...(frames && { frames }), ...(oversized && { oversized }) };
    const empty = !oversized && (frames ? frames.length === 0 : isBlank(bytes));
    this.line += lines;
    this.#held = [];
    this.#heldBytes = this.#heldLines = 0;
    this.#oversized = false;
    this.#started ||= !empty;
    if (!this.#started) return undefined;

    const { hash, head } = this.#digest;
    const { layout } = this.#framer as Framer;
    const redo = this.#digest.bytes - (offset + last.length);
    return {
      piece: empty ? undefined : { bytes: new Uint8Array(bytes.buffer, 0, bytes.length), detail },
      position: {
        bytes: this.#digest.bytes,
        hash,
        line: this.line,
        ...(head && { head }),
        ...(layout !== "lines" && { layout }),
        ...(redo > 0 && { redo }),
      },
    };
  }
}
