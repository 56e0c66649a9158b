import { closeSync, fstatSync, ftruncateSync, openSync, readSync, writeSync } from "node:fs";
import { deserialize, serialize } from "node:v8";
import { snappyCompress, snappyDecompress } from "@platformatic/wasm-utils";
import { seal, unseal } from "../checkpoint/seal.ts";
import { bufferOf } from "../data/buffers.ts";
import { messageOf, OnceflowError } from "../data/errors.ts";
import { rethrowTooNew } from "../data/stored.ts";

/*
 * A segment is two lengths, a small head and a body, each under a seal of its own, so that a reader can step over
 * bodies. Nothing is flushed to the disk: what a power cut loses shows as damage, and is made again.
 */
const LENGTHS = 8;
const LONGEST_HEAD = 256 * 1024 * 1024;

export const SPOOL_DAMAGED = "SPOOL_DAMAGED";

export interface Segment<Head> {
  readonly head: Head;
  /** Where it starts, where its body starts, and where the next one does. */
  readonly start: number;
  readonly body: number;
  readonly end: number;
}

/** A body of any plain data. */
export function packValue(value: unknown): Uint8Array {
  return seal(snappyCompress(serialize(value)));
}

export function unpackValue<Value>(body: Uint8Array): Value {
  return deserialize(snappyDecompress(bufferOf(unseal(body, "A segment"))));
}

/** An open file, which the signal closes. Its calls block, since a stage has its thread to itself. */
class OpenFile {
  readonly path: string;
  #descriptor: number | undefined;
  readonly #signal: AbortSignal | undefined;

  constructor(path: string, signal: AbortSignal | undefined) {
    this.path = path;
    this.#signal = signal;
    signal?.addEventListener("abort", this.close);
  }

  protected descriptor(flags: string): number {
    this.#signal?.throwIfAborted();
    this.#descriptor ??= openSync(this.path, flags, 0o600);
    return this.#descriptor;
  }

  readonly close = (): void => {
    this.#signal?.removeEventListener("abort", this.close);
    if (this.#descriptor !== undefined) closeSync(this.#descriptor);
    this.#descriptor = undefined;
  };
}

export class SegmentWriter<Head> extends OpenFile {
  size: number;

  /** Keeps the first `size` bytes of the file. */
  constructor(path: string, size: number, signal: AbortSignal) {
    super(path, signal);
    this.size = size;
    // ext4 writes out a file that was truncated to nothing as soon as it is closed, and the journal would wait for that.
    this.#attempt((file) => fstatSync(file).size !== size && ftruncateSync(file, size));
  }

  append(head: Head, ...body: Uint8Array[]): void {
    const sealed = seal(serialize(head));
    const lengths = Buffer.alloc(LENGTHS);
    lengths.writeUInt32LE(sealed.length, 0);
    lengths.writeUInt32LE(
      body.reduce((sum, { length }) => sum + length, 0),
      4,
    );
    this.#attempt((file) => {
      for (const part of [Buffer.concat([lengths, sealed]), ...body]) {
        for (let at = 0; at < part.length; ) at += writeSync(file, part, at);
        this.size += part.length;
      }
    });
  }

  #attempt(work: (file: number) => void): void {
    try {
      work(this.descriptor("a"));
    } catch (cause) {
      if (cause instanceof OnceflowError) throw cause;
      const message = `Cannot write ${this.path}: ${messageOf(cause)}. Make room, or name another folder with --spool.`;
      throw new OnceflowError("fatal", "SPOOL_FAILED", message, { cause });
    }
  }
}

/** Has its own place in the file, so any number can read one spool. Whatever it cannot read is damage. */
export class SegmentReader<Head> extends OpenFile {
  offset = 0;

  /** Undefined at the end of the file. */
  next(): Segment<Head> | undefined {
    const start = this.offset;
    return this.#checked(() => {
      if (readSync(this.descriptor("r"), Buffer.alloc(1), 0, 1, start) === 0) return undefined;
      const lengths = this.#read(start, LENGTHS);
      const headBytes = lengths.readUInt32LE(0);
      if (headBytes > LONGEST_HEAD) throw new Error("a length is wrong");
      const head = deserialize(unseal(this.#read(start + LENGTHS, headBytes), `The spool ${this.path}`));
      const body = start + LENGTHS + headBytes;
      this.offset = body + lengths.readUInt32LE(4);
      return { head, start, body, end: this.offset };
    });
  }

  /** As `next`, where there must be one. */
  demand(): Segment<Head> {
    const segment = this.next();
    if (segment) return segment;
    throw this.damage();
  }

  body<Value>({ body, end }: Pick<Segment<Head>, "body" | "end">, unpack: (body: Uint8Array) => Value): Value {
    return this.#checked(() => unpack(this.#read(body, end - body)));
  }

  damage(cause?: unknown): OnceflowError {
    return new OnceflowError("fatal", SPOOL_DAMAGED, `The spool ${this.path} is damaged or missing.`, { cause });
  }

  #checked<Value>(read: () => Value): Value {
    try {
      return read();
    } catch (cause) {
      rethrowTooNew(cause);
      throw this.damage(cause);
    }
  }

  #read(position: number, length: number): Buffer {
    const bytes = Buffer.allocUnsafeSlow(length);
    for (let at = 0; at < length; ) {
      const count = readSync(this.descriptor("r"), bytes, at, length - at, position + at);
      if (count === 0) throw new Error("it ends too early");
      at += count;
    }
    return bytes;
  }
}
