import { createHash, randomUUID } from "node:crypto";
import { createReadStream, createWriteStream, existsSync } from "node:fs";
import { readdir, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { messageOf, OnceflowError } from "../../data/errors.ts";
import { makeFolder } from "../../data/folders.ts";
import type { Chunks } from "./frames.ts";

/** A snapshot's COPY in the state folder. It is known by the hash of its bytes, in which its file's name ends. */
export class SnapshotCopy {
  readonly #folder: string;
  readonly #source: string;
  readonly #prefix: string;
  readonly #signal: AbortSignal;

  constructor(folder: string, source: string, signal: AbortSignal) {
    this.#folder = folder;
    this.#source = source;
    this.#prefix = `${createHash("sha256").update(source).digest("hex").slice(0, 16)}.snapshot.`;
    this.#signal = signal;
  }

  /** Takes the place of any earlier copy, and gives its hash. */
  async keep(chunks: AsyncIterable<Uint8Array>): Promise<string> {
    const [partial, hash, signal] = [this.#pathOf(randomUUID()), createHash("sha256"), this.#signal];
    async function* hashed() {
      for await (const chunk of chunks) {
        hash.update(chunk);
        yield chunk;
      }
    }
    try {
      await makeFolder(this.#folder, 0o700);
      await this.forget();
      await pipeline(hashed(), createWriteStream(partial, { mode: 0o600 }), { signal });
      const name = hash.digest("hex");
      await rename(partial, this.#pathOf(name));
      return name;
    } catch (cause) {
      if (existsSync(partial)) await rm(partial);
      signal.throwIfAborted();
      if (cause instanceof OnceflowError) throw cause;
      const message = `Cannot keep the snapshot of ${this.#source} in ${this.#folder}: ${messageOf(cause)}. Give it a key, or name another folder with --state.`;
      throw new OnceflowError("fatal", "SNAPSHOT_NOT_KEPT", message, { cause });
    }
  }

  async *read(name: string): Chunks {
    try {
      yield* createReadStream(this.#pathOf(name), { highWaterMark: 1024 * 1024, signal: this.#signal });
    } catch (cause) {
      this.#signal.throwIfAborted();
      const message = `Cannot read the copy of the snapshot of ${this.#source}: ${messageOf(cause)}.`;
      throw new OnceflowError("passing", "SNAPSHOT_UNREADABLE", message, { cause });
    }
  }

  /** Whether it is there, with all bytes as they were written. */
  async holds(name: string): Promise<boolean> {
    const hash = createHash("sha256");
    try {
      for await (const chunk of this.read(name)) hash.update(chunk);
    } catch {
      // One that cannot be read is as good as lost, and its hash will not match.
      this.#signal.throwIfAborted();
    }
    return hash.digest("hex") === name;
  }

  async forget(): Promise<void> {
    for (const name of existsSync(this.#folder) ? await readdir(this.#folder) : [])
      if (name.startsWith(this.#prefix)) await rm(join(this.#folder, name), { force: true });
  }

  #pathOf(name: string): string {
    return join(this.#folder, this.#prefix + name);
  }
}
