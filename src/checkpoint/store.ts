import { crc32 } from "node:zlib";
import type { LedgerEntry, Segment } from "../sinks/ledger.ts";
import type { Disk, Write } from "./disk.ts";
import { checksumOf, damaged, sealJson, unsealJson } from "./seal.ts";

interface Snapshot {
  readonly name: string;
  /** The sum of the checksums of all segment keys, so that a missing or stray segment shows. */
  readonly digest: number;
  readonly positions: LedgerEntry["positions"];
}

interface Pending extends Snapshot {
  readonly added: readonly string[];
  readonly superseded: readonly string[];
}

const SEGMENTS = "segment/";
const REBUILD_BATCH_BYTES = 4 << 20;

function segmentOf(key: string, bytes: Uint8Array): Segment {
  const [, step, group, epoch, kind] = key.split("/");
  return { step: decodeURIComponent(step), group: Number(group), epoch: Number(epoch), full: kind === "full", bytes };
}

/** Follows which segments there should be. It never asks the disk, whose damage must not get into the ledger. */
class Digest {
  value = 0;
  /** Each group's keys. */
  readonly #groups = new Map<string, string[]>();

  /** Gives the segment's key. With `replaces` the group's earlier segments are gone, and it gives their keys too. */
  add(segment: Segment, replaces = false): { readonly key: string; readonly gone: string[] } {
    const group = `${SEGMENTS}${encodeURIComponent(segment.step)}/${segment.group}/`;
    const epoch = String(segment.epoch).padStart(16, "0");
    const key = `${group}${epoch}/${segment.full ? "full" : "delta"}/${checksumOf(segment.bytes)}`;
    const keys = this.#groups.get(group) ?? [];
    const gone = replaces ? keys.splice(0) : [];
    keys.push(key);
    this.#groups.set(group, keys);
    this.value = gone.reduce((sum, old) => (sum - crc32(old)) >>> 0, (this.value + crc32(key)) >>> 0);
    return { key, gone };
  }
}

function put(key: string, value: Snapshot): Write {
  return { type: "put", key, value: sealJson(value) };
}

function deletions(keys: readonly string[]): Write[] {
  return keys.map((key) => ({ type: "del", key }));
}

/**
 * The local copy of the state. A checkpoint is written as pending, under keys of its own, and replaces
 * decided state only once the ledger names it. Nothing here is trusted unless the ledger does. One instance
 * serves one attempt: it reads or rebuilds once, and each proposal is then promoted, or is its last.
 */
export class SnapshotStore {
  readonly #disk: Disk;
  readonly #digest = new Digest();
  #head: Snapshot | undefined;
  #pending: Pending | undefined;

  constructor(disk: Disk) {
    this.#disk = disk;
  }

  /** Settles a pending checkpoint, and tells whether the store now holds the named snapshot. */
  async settle(name: string): Promise<boolean> {
    this.#head = await this.#read("head");
    this.#pending = await this.#read("pending");
    if (this.#pending?.name === name) await this.promote();
    else if (this.#pending) await this.#disk.write(deletions([...this.#pending.added, "pending"]), false);
    return this.#head?.name === name;
  }

  /** Reads the decided segments, and throws at the end if they are not the ones that were written. */
  async *segments(): AsyncIterable<Segment> {
    for await (const [key, bytes] of this.#disk.entries(SEGMENTS)) {
      const segment = segmentOf(key, bytes);
      this.#digest.add(segment);
      yield segment;
    }
    if (this.#digest.value !== this.#head?.digest) throw damaged("The local snapshot");
  }

  forget(): Promise<void> {
    return this.#disk.wipe();
  }

  /** Replaces everything with the lead's segments, and passes them on. */
  async *rebuild(entry: LedgerEntry, segments: AsyncIterable<Segment>): AsyncIterable<Segment> {
    await this.#disk.wipe();
    let batch: Write[] = [];
    let bytes = 0;
    for await (const segment of segments) {
      batch.push({ type: "put", key: this.#digest.add(segment).key, value: segment.bytes });
      bytes += segment.bytes.length;
      if (bytes >= REBUILD_BATCH_BYTES) {
        await this.#disk.write(batch, false);
        batch = [];
        bytes = 0;
      }
      yield segment;
    }
    const digest = this.#digest.value;
    // A snapshot named by a command, and not by a checkpoint, has no digest.
    const [, expected = String(digest)] = entry.snapshot.split(":");
    if (expected !== String(digest)) throw damaged("The state in the lead database");
    this.#head = { name: entry.snapshot, digest, positions: entry.positions };
    await this.#disk.write([...batch, put("head", this.#head)], false);
  }

  /** Durably writes a checkpoint as pending, and gives the name by which the ledger will know it. */
  async propose(id: string, positions: Snapshot["positions"], segments: readonly Segment[]): Promise<string> {
    const keyed = segments.map((segment) => this.#digest.add(segment, segment.full));
    const [added, superseded] = [keyed.map(({ key }) => key), keyed.flatMap(({ gone }) => gone)];
    const digest = this.#digest.value;
    this.#pending = { name: `${id}:${digest}`, digest, positions, added, superseded };
    const writes = segments.map((segment, i): Write => ({ type: "put", key: added[i], value: segment.bytes }));
    await this.#disk.write([...writes, put("pending", this.#pending)], true);
    return this.#pending.name;
  }

  /** The pending checkpoint was decided. If this write is lost, `settle` does it again. */
  async promote(): Promise<void> {
    const { added: _, superseded, ...head } = this.#pending as Pending;
    await this.#disk.write([...deletions([...superseded, "pending"]), put("head", head)], false);
    this.#head = head;
    this.#pending = undefined;
  }

  async #read<Value>(key: string): Promise<Value | undefined> {
    const sealed = await this.#disk.get(key);
    return sealed && unsealJson<Value>(sealed, "The local snapshot");
  }
}
