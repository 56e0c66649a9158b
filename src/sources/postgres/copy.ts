import { createHash, randomUUID } from "node:crypto";
import { createReadStream, createWriteStream, existsSync } from "node:fs";
import { mkdir, readdir, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import type { Chunks } from "./frames.ts";

async function* chunksOf(path: string, signal: AbortSignal): Chunks {
  yield* createReadStream(path, { highWaterMark: 1024 * 1024, signal });
}

/** A snapshot's COPY in the state folder. Its file's name ends in the hash of its bytes. */
export class SnapshotCopy {
  readonly folder: string;
  readonly #prefix: string;
  readonly #signal: AbortSignal;

  constructor(folder: string, name: string, signal: AbortSignal) {
    this.folder = folder;
    this.#prefix = `${name}.snapshot.`;
    this.#signal = signal;
  }

  /** Takes the place of any earlier copy, and gives its bytes. */
  async keep(chunks: Chunks): Promise<Chunks> {
    const named = (ending: string) => join(this.folder, this.#prefix + ending);
    const [partial, hash, signal] = [named(randomUUID()), createHash("sha256"), this.#signal];
    await mkdir(this.folder, { recursive: true, mode: 0o700 });
    await this.forget();
    async function* hashed() {
      for await (const chunk of chunks) {
        hash.update(chunk);
        yield chunk;
      }
    }
    try {
      await pipeline(hashed(), createWriteStream(partial, { mode: 0o600, flush: true }), { signal });
      const path = named(hash.digest("hex"));
      await rename(partial, path);
      return chunksOf(path, signal);
    } finally {
      await rm(partial, { force: true });
    }
  }

  /** Its bytes, if all of them are as they were written. */
  async intact(): Promise<Chunks | undefined> {
    for (const path of await this.#files()) {
      const hash = createHash("sha256");
      try {
        for await (const chunk of chunksOf(path, this.#signal)) hash.update(chunk);
      } catch {
        // One that cannot be read is as good as lost, and its hash will not match.
        this.#signal.throwIfAborted();
      }
      if (path.endsWith(hash.digest("hex"))) return chunksOf(path, this.#signal);
    }
    return undefined;
  }

  async forget(): Promise<void> {
    for (const path of await this.#files()) await rm(path, { force: true });
  }

  async #files(): Promise<string[]> {
    const names = existsSync(this.folder) ? await readdir(this.folder) : [];
    return names.filter((name) => name.startsWith(this.#prefix)).map((name) => join(this.folder, name));
  }
}
