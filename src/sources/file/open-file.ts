import { type FileHandle, open } from "node:fs/promises";
import { pipeline } from "node:stream";
import { createGunzip } from "node:zlib";
import { OnceflowError } from "../../data/errors.ts";
import { type Found, foundOf, isMissing } from "./listing.ts";

const CHUNK_BYTES = 1024 * 1024;
/** Read on opening. Most small files need no second read. */
const FIRST_BYTES = 64 * 1024;
const SEAM_BYTES = 4096;

/** A file that is open, and is read no further than where it ended then. */
export class OpenFile {
  readonly found: Found;
  readonly gzipped: boolean;
  /** How far the file itself has been read, which for gzip is not how far its content has. */
  reached = 0;
  readonly #handle: FileHandle;
  readonly #signal: AbortSignal;
  readonly #first: Buffer;
  #seam: Buffer | undefined;

  /** Undefined if the name has gone, or has passed to another file, since it was listed. */
  static async open({ name, path, inode }: Found, signal: AbortSignal): Promise<OpenFile | undefined> {
    signal.throwIfAborted();
    let handle: FileHandle | undefined;
    try {
      handle = await open(path);
      const found = foundOf(name, path, await handle.stat({ bigint: true }));
      if (found.inode === inode) {
        const file = new OpenFile(found, handle, signal, await read(handle, 0, Math.min(found.size, FIRST_BYTES)));
        if (found.size > FIRST_BYTES) file.#seam = await file.seam(found.size);
        handle = undefined;
        return file;
      }
    } catch (error) {
      if (!isMissing(error)) throw error;
    } finally {
      await handle?.close();
    }
    return undefined;
  }

  private constructor(found: Found, handle: FileHandle, signal: AbortSignal, first: Buffer) {
    this.found = found;
    this.gzipped = first[0] === 0x1f && first[1] === 0x8b;
    this.#handle = handle;
    this.#signal = signal;
    this.#first = first;
  }

  /** The last bytes before `size`. While they stay the same, a file that changes is taken to be growing. */
  seam(size: number): Promise<Buffer> {
    return read(this.#handle, Math.max(size - SEAM_BYTES, 0), Math.min(size, SEAM_BYTES));
  }

  /** The content from an offset on, decompressed. A damaged gzip throws zlib's error. */
  async *content(from: number): AsyncGenerator<Buffer> {
    if (!this.gzipped) return yield* this.#raw(from);
    const gunzip = createGunzip({ chunkSize: this.found.size < 4096 ? FIRST_BYTES : CHUNK_BYTES });
    let offset = 0;
    // The callback has nothing to do, since an error also ends the loop.
    for await (const chunk of pipeline(this.#raw(0), gunzip, () => {}) as AsyncIterable<Buffer>) {
      this.#signal.throwIfAborted();
      if (offset + chunk.length > from) yield chunk.subarray(Math.max(from - offset, 0));
      offset += chunk.length;
    }
  }

  close(): Promise<void> {
    return this.#handle.close();
  }

  async *#raw(from: number): AsyncGenerator<Buffer> {
    const { size, name } = this.found;
    for (let at = from; at < size; ) {
      this.#signal.throwIfAborted();
      const known = at < this.#first.length;
      const chunk = known ? this.#first.subarray(at) : await read(this.#handle, at, Math.min(size - at, CHUNK_BYTES));
      if (!known && (chunk.length === 0 || !this.#seam?.equals(await this.seam(size)))) {
        throw new OnceflowError("passing", "FILE_CHANGED", `${name} was rewritten or cut while it was being read.`);
      }
      at += chunk.length;
      this.reached = at;
      yield chunk;
    }
  }
}

async function read(handle: FileHandle, at: number, length: number): Promise<Buffer> {
  const { buffer, bytesRead } = await handle.read(Buffer.allocUnsafe(length), 0, length, at);
  return buffer.subarray(0, bytesRead);
}

/** `cut` if a gzip ends too soon, `damaged` for zlib's other errors, and undefined for any other error. */
export function gzipFault(error: unknown): "cut" | "damaged" | undefined {
  const { code = "" } = error as NodeJS.ErrnoException;
  if (code === "Z_BUF_ERROR") return "cut";
  return String(code).startsWith("Z_") ? "damaged" : undefined;
}
