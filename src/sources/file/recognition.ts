import { Digest, HEAD_BYTES } from "./digest.ts";
import { gzipFault, type OpenFile } from "./open-file.ts";
import type { FilePosition } from "./position.ts";

/** Hashes a file up to each of the rising `offsets` that it reaches. */
async function* hashesAt(file: OpenFile, offsets: readonly number[]): AsyncGenerator<Digest> {
  const digest = new Digest();
  let next = 0;
  let offset = 0;
  try {
    for await (const chunk of file.content(0)) {
      while (offsets[next] <= offset + chunk.length)
        yield digest.take(chunk.subarray(0, offsets[next++] - offset), offset);
      if (next === offsets.length) return;
      digest.take(chunk, offset);
      offset += chunk.length;
    }
  } catch (error) {
    // A broken gzip is reported when it is read.
    if (!gzipFault(error)) throw error;
  }
}

/** Finds which of many positions a file continues, in one pass over as little of it as that takes. */
export class Lineup {
  readonly #partitions = new Map<string, string[]>();
  /** How far it is worth reading a file with this head. */
  readonly #reach = new Map<string, number>();
  readonly #offsets: readonly number[];

  /** Of equal positions, the last is matched first. */
  constructor(positions: ReadonlyMap<string, FilePosition>) {
    const offsets = new Set([HEAD_BYTES]);
    for (const [partition, { bytes, hash, head }] of positions) {
      const equal = this.#partitions.get(`${bytes}:${hash}`) ?? [];
      equal.push(partition);
      this.#partitions.set(`${bytes}:${hash}`, equal);
      if (head) this.#reach.set(head, Math.max(bytes, this.#reach.get(head) ?? 0));
      offsets.add(bytes);
    }
    this.#offsets = [...offsets].sort((a, b) => a - b);
  }

  /** The partition with the longest content that the file starts with. Each is given out once. */
  async take(file: OpenFile): Promise<string | undefined> {
    let best: string[] | undefined;
    let reach = Infinity;
    for await (const { bytes, hash } of hashesAt(file, this.#offsets)) {
      const equal = this.#partitions.get(`${bytes}:${hash}`);
      if (equal?.length) best = equal;
      if (bytes === HEAD_BYTES) reach = this.#reach.get(hash) ?? 0;
      if (bytes >= reach) break;
    }
    return best?.pop();
  }
}

interface Sighting {
  readonly size: number;
  readonly stamp: string;
  readonly seam: Buffer;
  /** The latest positions that the file is known to hold, oldest first. */
  readonly hashes: Set<string>;
  /** Growth has been taken on trust. */
  readonly assumed: boolean;
}

/** Smaller files are hashed again at every change. */
const LARGE_BYTES = 1024 * 1024;
const MOST_HASHES = 4096;

/** What this run has seen in large files, so that neither a recovery nor each append has to hash them again. */
export class Witness {
  readonly #sightings = new Map<string, Sighting>();

  /** Whether the file starts with what the position says was read. */
  async holds(file: OpenFile, position: FilePosition): Promise<boolean> {
    const { inode, stamp, size } = file.found;
    const seen = this.#sightings.get(inode);
    if (seen?.hashes.has(position.hash)) {
      if (seen.stamp === stamp) return true;
      if (size > seen.size && seen.seam.equals(file.seam(seen.size))) {
        this.#sightings.set(inode, { ...seen, size, stamp, seam: file.seam(size), assumed: true });
        return true;
      }
    }
    if (position.stamp !== stamp) {
      let hash: string | undefined;
      for await (const digest of hashesAt(file, [position.bytes])) hash = digest.hash;
      if (hash !== position.hash) return false;
    }
    this.note(file, position);
    return true;
  }

  note(file: OpenFile, { hash }: FilePosition): void {
    const { inode, stamp, size } = file.found;
    if (size <= LARGE_BYTES) return;
    let seen = this.#sightings.get(inode);
    if (seen?.stamp !== stamp) seen = { size, stamp, seam: file.seam(size), hashes: new Set(), assumed: false };
    this.#sightings.set(inode, seen);
    seen.hashes.add(hash);
    if (seen.hashes.size > MOST_HASHES) seen.hashes.delete(seen.hashes.values().next().value as string);
  }

  /** Whether some of the file has not been hashed as it is now, which leaves that to the next run. */
  assumes({ found }: OpenFile): boolean {
    const seen = this.#sightings.get(found.inode);
    return seen?.stamp === found.stamp && seen.assumed;
  }
}
