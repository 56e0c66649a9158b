import { closeSync, fstatSync, openSync, read, readSync } from "node:fs";
import { pipeline } from "node:stream";
import { setImmediate } from "node:timers/promises";
import { promisify } from "node:util";
import { createGunzip } from "node:zlib";
import { invariant, OnceflowError } from "../../data/errors.ts";
import { type Found, foundOf, isMissing } from "./listing.ts";

const CHUNK_BYTES = 1024 * 1024;
/** Read on opening. Most small files need no second read. */
const FIRST_BYTES = 64 * 1024;
const SEAM_BYTES = 4096;
const FILES_A_TURN = 32;

const MARKS: readonly (readonly [RegExp, string])[] = [
  [/^efbbbf/, "utf-8"],
  [/^fffe(?!0000)/, "utf-16le"],
  [/^feff/, "utf-16be"],
];

let opened = 0;

/** A file that is open, and is read no further than where it ended then. */
export class OpenFile {
  readonly found: Found;
  readonly gzipped: boolean;
  /** How far the file itself has been read, which for gzip is not how far its content has. */
  reached = 0;
  /** Set once the content has been read to an end that lies inside a character. */
  endsInCharacter = false;
  readonly #encoding: string | undefined;
  #fd: number | undefined;
  #reading: Promise<unknown> | undefined;
  readonly #signal: AbortSignal;
  readonly #first: Buffer;
  readonly #seam: Buffer | undefined;

  /**
   * Undefined if the name has gone, or has passed to another file, since it was listed. The calls are synchronous,
   * since for a small file four trips through the thread pool cost several times the work.
   */
  static async open(
    { name, path, inode }: Found,
    signal: AbortSignal,
    encoding: string | undefined,
  ): Promise<OpenFile | undefined> {
    if (++opened % FILES_A_TURN === 0) await setImmediate();
    signal.throwIfAborted();
    let fd: number | undefined;
    try {
      fd = openSync(path, "r");
      const found = foundOf(name, path, fstatSync(fd, { bigint: true }));
      if (found.inode === inode) {
        const file = new OpenFile(found, fd, signal, encoding);
        fd = undefined;
        return file;
      }
    } catch (error) {
      if (!isMissing(error)) throw error;
    } finally {
      if (fd !== undefined) closeSync(fd);
    }
    return undefined;
  }

  private constructor(found: Found, fd: number, signal: AbortSignal, encoding: string | undefined) {
    this.#encoding = encoding;
    this.found = found;
    this.#fd = fd;
    this.#signal = signal;
    this.#first = this.slice(0, Math.min(found.size, FIRST_BYTES));
    this.#seam = found.size > FIRST_BYTES ? this.seam(found.size) : undefined;
    this.gzipped = this.#first[0] === 0x1f && this.#first[1] === 0x8b;
  }

  /** The last bytes before `size`. While they stay the same, a file that changes is taken to be growing. */
  seam(size: number): Buffer {
    return this.slice(Math.max(size - SEAM_BYTES, 0), Math.min(size, SEAM_BYTES));
  }

  /**
   * The content from an offset on, decompressed and in UTF-8. A chunk lasts until the next. A damaged gzip throws
   * zlib's error.
   */
  async *content(from: number): AsyncGenerator<Buffer> {
    if (!this.gzipped && !this.#decoder(this.#first)) return yield* this.#raw(from);
    const chunkSize = this.found.size < 4096 ? FIRST_BYTES : CHUNK_BYTES;
    // The callback has nothing to do, since an error also ends the loop.
    const chunks = this.gzipped ? pipeline(this.#raw(0), createGunzip({ chunkSize }), () => {}) : this.#raw(0);
    let decoder: InstanceType<typeof TextDecoder> | undefined;
    let offset = 0;
    for await (const stored of chunks as AsyncIterable<Buffer>) {
      this.#signal.throwIfAborted();
      if (offset === 0) decoder ??= this.#decoder(stored);
      const chunk = decoder ? this.#inUtf8(decoder, stored) : stored;
      if (offset + chunk.length > from) yield chunk.subarray(Math.max(from - offset, 0));
      offset += chunk.length;
    }
    try {
      decoder?.decode();
    } catch {
      this.endsInCharacter = true;
    }
  }

  /** Throws a passing error if the file has been written to since it was opened. */
  checkUnchanged(): void {
    this.#signal.throwIfAborted();
    const { size, mtimeNs } = fstatSync(this.#open, { bigint: true });
    if (Number(size) !== this.found.size || mtimeNs !== this.found.modified) throw this.#changed();
  }

  /** Waits for a read under way, which would otherwise reach whatever file gets the descriptor next. */
  async close(): Promise<void> {
    const fd = this.#fd;
    this.#fd = undefined;
    await this.#reading?.catch(() => {});
    if (fd !== undefined) closeSync(fd);
  }

  get #open(): number {
    invariant(this.#fd !== undefined, "a closed file was read");
    return this.#fd;
  }

  /** A run of the file as it is stored. */
  slice(at: number, length: number): Buffer {
    const buffer = Buffer.allocUnsafe(length);
    return buffer.subarray(0, readSync(this.#open, buffer, 0, length, at));
  }

  /** Undefined for UTF-8, which is checked record by record. */
  #decoder(first: Buffer): InstanceType<typeof TextDecoder> | undefined {
    const encoding = MARKS.find(([mark]) => mark.test(first.toString("hex", 0, 4)))?.[1] ?? this.#encoding ?? "utf-8";
    return encoding === "utf-8" ? undefined : new TextDecoder(encoding, { fatal: true });
  }

  #inUtf8(decoder: InstanceType<typeof TextDecoder>, chunk: Buffer): Buffer {
    try {
      return Buffer.from(decoder.decode(chunk, { stream: true }));
    } catch (error) {
      const message = `${this.found.name} is not valid ${decoder.encoding}. Check --encoding, or save it again as UTF-8.`;
      throw new OnceflowError("fatal", "FILE_ENCODING", message, { cause: error });
    }
  }

  #changed(): OnceflowError {
    return new OnceflowError(
      "passing",
      "FILE_CHANGED",
      `${this.found.name} was rewritten or cut while it was being read.`,
    );
  }

  async #chunk(at: number, into: Buffer): Promise<Buffer> {
    const reading = promisify(read)(this.#open, into, 0, Math.min(into.length, this.found.size - at), at);
    this.#reading = reading;
    const { buffer, bytesRead } = await reading;
    return buffer.subarray(0, bytesRead);
  }

  async *#raw(from: number): AsyncGenerator<Buffer> {
    const { size } = this.found;
    let buffer: Buffer | undefined;
    for (let at = from; at < size; ) {
      this.#signal.throwIfAborted();
      const known = at < this.#first.length;
      // zlib may still be working on the chunk before.
      if (!known && (!buffer || this.gzipped)) buffer = Buffer.allocUnsafe(Math.min(size - at, CHUNK_BYTES));
      const chunk = buffer ? await this.#chunk(at, buffer) : this.#first.subarray(at);
      if (!known && (chunk.length === 0 || !this.#seam?.equals(this.seam(size)))) throw this.#changed();
      at += chunk.length;
      this.reached = at;
      yield chunk;
    }
  }
}

/** `cut` if a gzip ends too soon, `damaged` for zlib's other errors, and undefined for any other error. */
export function gzipFault(error: unknown): "cut" | "damaged" | undefined {
  const { code = "" } = error as NodeJS.ErrnoException;
  if (code === "Z_BUF_ERROR") return "cut";
  return String(code).startsWith("Z_") ? "damaged" : undefined;
}
