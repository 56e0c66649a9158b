import { mkdir, rm } from "node:fs/promises";
import type { BatchOperation, ClassicLevel } from "classic-level";
import { LEVEL_OPTIONS } from "../checkpoint/disk.ts";
import { viewOf } from "../data/buffers.ts";
import { messageOf, OnceflowError } from "../data/errors.ts";
import { hashOf, SEED } from "./arena.ts";
import { KeyFilter } from "./key-filter.ts";
import { DUE, EXPIRING, KEY, keyBytesOf, packedKeyAt, TIMED, VALUE_BYTES } from "./records.ts";
import { Words } from "./words.ts";

type Level = ClassicLevel<Buffer, Buffer>;

const NOTHING = Buffer.alloc(0);
/** A key of the index starts with the number of its table, then 0 for a record or 1 more than its timer's lane. */
const PREFIX = 4;
const LARGE_VALUE = 256;
const TIMERS_AT_ONCE = 1024;

/** The index holds nothing that checkpoints do not, so a fault in it is met by building it again. */
export function spillFailure(folder: string, cause: unknown): OnceflowError {
  const message = `Could not spill state to ${folder}: ${messageOf(cause)}. Check that its disk has room.`;
  return new OnceflowError("passing", "STATE_SPILL_FAILED", message, { cause });
}

/** One worker's LevelDB for the entries that do not fit in memory. */
export class Spill {
  readonly level: Level;
  readonly #writes: BatchOperation<Level, Buffer, Buffer>[] = [];
  #tables = 0;

  private constructor(level: Level) {
    this.level = level;
  }

  static async open(folder: string): Promise<Spill> {
    const { ClassicLevel } = await import("classic-level");
    await rm(folder, { recursive: true, force: true });
    await mkdir(folder, { recursive: true });
    const level = new ClassicLevel<Buffer, Buffer>(folder, {
      keyEncoding: "buffer",
      valueEncoding: "buffer",
      writeBufferSize: 8 << 20,
      cacheSize: 1 << 20,
      ...LEVEL_OPTIONS,
    });
    await level.open();
    return new Spill(level);
  }

  /** It waits for `flush`, as `remove` does. */
  put(key: Buffer, value: Buffer): void {
    this.#writes.push({ type: "put", key, value });
  }

  remove(key: Buffer): void {
    this.#writes.push({ type: "del", key });
  }

  get waiting(): number {
    return this.#writes.length;
  }

  async flush(): Promise<void> {
    const writes = this.#writes.splice(0);
    const bytes = writes.reduce((sum, write) => sum + (write.type === "put" ? write.value.length : 0), 0);
    // A chained batch is faster for each entry, but keeps a copy of its bytes until a full garbage collection.
    if (bytes >= LARGE_VALUE * writes.length) return this.level.batch(writes);
    const batch = this.level.batch();
    for (const write of writes) {
      if (write.type === "put") batch.put(write.key, write.value);
      else batch.del(write.key);
    }
    await batch.write();
  }

  group(): SpilledGroup {
    return new SpilledGroup(this, this.#tables++);
  }

  async close(): Promise<void> {
    await this.level.close();
    await rm(this.level.location, { recursive: true, force: true });
  }
}

/** Flips the bits of a big-endian float so that its bytes sort as its value does, or flips them back. */
function flip(bytes: Buffer, negative: boolean): void {
  if (negative) for (let i = PREFIX; i < PREFIX + 8; i++) bytes[i] ^= 0xff;
  else bytes[PREFIX] ^= 0x80;
}

const scratchKey = new Words();

/** The spilled entries of one table, and their timers in order. An entry in memory hides its copy here. */
export class SpilledGroup {
  /** For each lane, a time before which no timer here is due. */
  readonly earliest = [Infinity, Infinity];
  readonly #spill: Spill;
  readonly #prefix: number;
  #filter = new KeyFilter();
  /** For each lane, a name before which there is none. LevelDB is slow to step over those that were deleted. */
  readonly #firstName: (Buffer | undefined)[] = [undefined, undefined];

  constructor(spill: Spill, table: number) {
    this.#spill = spill;
    this.#prefix = 4 * table;
  }

  /** Reads a record. Its timer leaves the index, as it is in memory from now on. */
  take(key: Words, hash: number): Uint8Array | undefined {
    if (!this.#filter.mayHave(hash)) return undefined;
    const name = this.#name(0, 4 * key.length);
    for (let i = 0; i < key.length; i++) name.writeInt32LE(key.items[i], PREFIX + 4 * i);
    let stored: Buffer | undefined;
    try {
      stored = this.#spill.level.getSync(name);
    } catch (error) {
      throw spillFailure(this.#spill.level.location, error);
    }
    const record = stored && recordOf(name, stored);
    if (record && record[0] & TIMED) this.#spill.remove(this.#timerName(viewOf(record), 0));
    return record;
  }

  put(view: DataView, entry: number, changed: boolean): void {
    if (changed) {
      this.#filter.add(hashOf(view, entry));
      this.#spill.put(this.#recordName(view, entry), withoutKey(view, entry));
    }
    const head = view.getInt32(entry, true);
    if (!(head & TIMED)) return;
    const lane = head & EXPIRING ? 1 : 0;
    const name = this.#timerName(view, entry);
    const first = this.#firstName[lane];
    if (!first || (view.getFloat64(entry + DUE, true) <= this.earliest[lane] && name.compare(first) < 0))
      this.#startAt(lane, name);
    this.#spill.put(name, NOTHING);
  }

  remove(view: DataView, entry: number): void {
    this.#spill.remove(this.#recordName(view, entry));
  }

  /** Visits every record. The filter is made anew on the way, so that it forgets keys that are gone. */
  async each(visit: (key: Words, hash: number, record: Uint8Array) => void): Promise<void> {
    await this.#spill.flush();
    const range = { gte: this.#name(0, 0), lt: this.#name(1, 0), highWaterMarkBytes: 1 << 20 };
    const iterator = this.#spill.level.iterator(range);
    this.#filter = new KeyFilter();
    try {
      for (let some = await iterator.nextv(4096); some.length > 0; some = await iterator.nextv(4096)) {
        for (const [name, stored] of some) {
          const key = keyIn(name, PREFIX);
          const hash = key.quickHash(SEED);
          this.#filter.add(hash);
          visit(key, hash, recordOf(name, stored));
        }
      }
    } finally {
      await iterator.close();
    }
  }

  /** Gives `load` the keys whose timers come first, which it must `take`, for as long as it asks for more. */
  async loadTimers(lane: number, load: (key: Words) => boolean): Promise<void> {
    await this.#spill.flush();
    const range = { gte: this.#firstName[lane], lt: this.#name(lane + 2, 0), limit: TIMERS_AT_ONCE + 1 };
    const names = await this.#spill.level.keys(range).all();
    let next = 0;
    for (let more = true; more && next < Math.min(names.length, TIMERS_AT_ONCE); next++) {
      more = load(keyIn(names[next], PREFIX + 8));
    }
    this.#startAt(lane, names[next]);
  }

  #startAt(lane: number, name: Buffer | undefined): void {
    this.#firstName[lane] = name;
    const time = name && Buffer.from(name.subarray(0, PREFIX + 8));
    if (time) flip(time, time[PREFIX] < 0x80);
    this.earliest[lane] = time?.readDoubleBE(PREFIX) ?? Infinity;
  }

  #name(kind: number, bytes: number): Buffer {
    const name = Buffer.allocUnsafe(PREFIX + bytes);
    name.writeUInt32BE(this.#prefix + kind);
    return name;
  }

  #recordName(view: DataView, at: number): Buffer {
    return withKey(this.#name(0, keyBytesOf(view.getInt32(at, true))), PREFIX, view, at);
  }

  #timerName(view: DataView, at: number): Buffer {
    const head = view.getInt32(at, true);
    const due = view.getFloat64(at + DUE, true);
    const name = this.#name(head & EXPIRING ? 2 : 1, 8 + keyBytesOf(head));
    name.writeDoubleBE(due === 0 ? 0 : due, PREFIX);
    flip(name, due < 0);
    return withKey(name, PREFIX + 8, view, at);
  }
}

function withKey(name: Buffer, start: number, view: DataView, at: number): Buffer {
  for (let i = start; i < name.length; i += 4) name.writeInt32LE(view.getInt32(at + KEY + i - start, true), i);
  return name;
}

function keyIn(name: Buffer, start: number): Words {
  return scratchKey.cut().pushStored(viewOf(name), start, (name.length - start) >> 2);
}

/** The index has a record's key in its name, and so stores the rest. */
function withoutKey(view: DataView, at: number): Buffer {
  const head = view.getInt32(at, true);
  const keyAt = packedKeyAt(head);
  const stored = Buffer.allocUnsafe(keyAt + view.getInt32(at + VALUE_BYTES, true));
  const skipped = KEY + keyBytesOf(head) - keyAt;
  for (let i = 0; i < stored.length; i += 4)
    stored.writeInt32LE(view.getInt32(at + i + (i < keyAt ? 0 : skipped), true), i);
  return stored;
}

function recordOf(name: Buffer, stored: Buffer): Buffer {
  const keyAt = packedKeyAt(stored.readInt32LE(0));
  return Buffer.concat([stored.subarray(0, keyAt), name.subarray(PREFIX), stored.subarray(keyAt)]);
}
