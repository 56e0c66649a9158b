import { batchSize, CODEC, corrupt, HEADER, LOG_APPEND_TIME, Malformed, readInt64 } from "../../clients/kafka/batch.ts";
import { verifyChecksum } from "../../clients/kafka/checksum.ts";
import { decompress, MAX_BATCH_BYTES } from "../../clients/kafka/codecs.ts";
import { RecordWalker } from "../../clients/kafka/walker.ts";
import { allocate, viewOf } from "../../data/buffers.ts";
import type { Refusal } from "../../data/errors.ts";
import { type Keys, NO_KEY, type Records, TOMBSTONE } from "../../data/formats/format.ts";
import { MAX_RECORD_BYTES } from "../../data/types.ts";
import type { Piece } from "../source.ts";
import { MetadataColumns } from "./columns.ts";
import type { MetadataField } from "./metadata.ts";
import type { KafkaDetail } from "./position.ts";

/** How many expanded bytes are given out at a time, unless one batch is larger. */
const GROUP_BYTES = 2 * 1024 * 1024;
/** A length, attributes, two deltas, two null runs and no headers. */
const MIN_RECORD_BYTES = 7;

const mebibytes = (bytes: number) => `${bytes / 2 ** 20} MiB`;
const NO_VALUE = "The record is a tombstone: it has a key but no value. With --mode upsert it would delete a row.";
const TOO_LARGE = `The record is larger than the limit of ${mebibytes(MAX_RECORD_BYTES)}.`;

/** Batches of a piece that are given out together. */
interface Group {
  /** Where each batch starts in the piece. */
  readonly batches: number[];
  /** For each compressed batch its records, or null if they are past the limit. */
  readonly expanded: (Uint8Array | null | undefined)[];
  bytes: number;
  count: number;
}

/** Splits one piece into records. */
class Unpacking {
  readonly #bytes: Uint8Array;
  readonly #view: DataView;
  readonly #detail: KafkaDetail;
  readonly #columns: MetadataColumns | undefined;
  readonly #walker = new RecordWalker();
  /** Where the batch in hand starts. */
  #batch = 0;
  #count = 0;
  #starts = new Uint32Array(0);
  #ends = new Uint32Array(0);
  #positions = new Float64Array(0);
  #refused: Refusal[] = [];
  readonly #keyed: boolean;
  #keys: Keys | undefined;

  constructor({ bytes, detail }: Piece<KafkaDetail>, columns: MetadataColumns | undefined, keyed: boolean) {
    this.#keyed = keyed;
    this.#bytes = bytes;
    this.#view = viewOf(bytes);
    this.#detail = detail;
    this.#columns = columns;
  }

  get baseOffset(): number {
    return readInt64(this.#view, this.#batch + HEADER.baseOffset);
  }

  *records(): Generator<Records> {
    for (let at = 0; at < this.#bytes.length; ) {
      const group: Group = { batches: [], expanded: [], bytes: 0, count: 0 };
      while (at < this.#bytes.length && group.bytes < GROUP_BYTES) at = this.#open(at, group);
      const records = this.#walk(group);
      if (records.count > 0) yield records;
    }
  }

  /** Checks and expands a batch, adds it to the group, and gives its end. */
  #open(at: number, group: Group): number {
    const view = this.#view;
    this.#batch = at;
    const end = at + batchSize(view, at);
    verifyChecksum(this.#bytes, view, at, end);
    const codec = view.getInt16(at + HEADER.attributes) & CODEC;
    const expanded = codec ? (decompress(codec, this.#bytes.subarray(at + HEADER.size, end)) ?? null) : undefined;
    const size = expanded?.length ?? end - at;
    const count = expanded === null ? 1 : view.getInt32(at + HEADER.count);
    if (count < 0 || count * MIN_RECORD_BYTES > size) throw new Malformed(`it cannot hold ${count} records`);
    group.batches.push(at);
    group.expanded.push(expanded);
    group.bytes += size;
    group.count += count;
    return end;
  }

  #walk({ batches, expanded, count, bytes: size }: Group): Records {
    this.#count = 0;
    this.#starts = new Uint32Array(count);
    this.#ends = new Uint32Array(count);
    this.#positions = new Float64Array(count);
    this.#refused = [];
    this.#columns?.reserve(count);
    if (this.#keyed) {
      const [starts, ends] = [new Uint32Array(count), new Uint32Array(count)];
      this.#keys = { starts, ends, flags: new Uint8Array(count), partitioned: this.#detail.partitioned ?? false };
    }
    // Records must lie in one buffer. With nothing compressed that is the piece itself.
    const inPlace = expanded.every((body) => !body);
    const bytes = inPlace ? this.#bytes : allocate(size);
    for (let i = 0, filled = 0; i < batches.length; i++) {
      const at = batches[i];
      const body = expanded[i];
      this.#batch = at;
      const start = inPlace ? at : filled;
      const length = body?.length ?? batchSize(this.#view, at);
      if (!inPlace) bytes.set(body ?? this.#bytes.subarray(at, at + length), start);
      filled += length;
      if (body === null) this.#refuseBatch(start, start + length);
      else this.#walkBatch(bytes, body ? start : start + HEADER.size, start + length);
    }
    const rows = this.#count;
    return {
      count: rows,
      bytes,
      starts: this.#starts.subarray(0, rows),
      ends: this.#ends.subarray(0, rows),
      positions: this.#positions.subarray(0, rows),
      refused: this.#refused,
      metadata: this.#columns?.finish(rows) ?? [],
      keys: this.#keys && { ...this.#keys, flags: this.#keys.flags.subarray(0, rows) },
    };
  }

  #walkBatch(bytes: Uint8Array, start: number, end: number): void {
    const view = this.#view;
    const at = this.#batch;
    const { partition, from, to } = this.#detail;
    const base = this.baseOffset;
    const lastDelta = view.getInt32(at + HEADER.lastOffsetDelta);
    const appendTime = (view.getInt16(at + HEADER.attributes) & LOG_APPEND_TIME) !== 0;
    const time = readInt64(view, at + (appendTime ? HEADER.maxTimestamp : HEADER.baseTimestamp));
    const walker = this.#walker;
    const columns = this.#columns;
    const keys = this.#keys;
    const starts = this.#starts;
    const ends = this.#ends;
    const positions = this.#positions;
    let row = this.#count;
    let previous = -1;
    walker.reset(bytes, start, end);
    for (let left = view.getInt32(at + HEADER.count); left > 0; left--) {
      walker.next();
      const { offsetDelta, valueStart, valueLength } = walker;
      if (offsetDelta <= previous || offsetDelta > lastDelta) throw new Malformed("its records are out of order");
      previous = offsetDelta;
      const offset = base + offsetDelta;
      if (offset < from || offset >= to) continue;
      starts[row] = valueStart;
      ends[row] = valueStart + Math.max(valueLength, 0);
      positions[row] = offset;
      let reason = columns?.write(row, walker, partition, offset, appendTime ? time : time + walker.timestampDelta);
      if (keys !== undefined) {
        keys.starts[row] = walker.keyStart;
        keys.ends[row] = walker.keyStart + Math.max(walker.keyLength, 0);
        keys.flags[row] = (walker.keyLength < 0 ? NO_KEY : 0) | (valueLength < 0 ? TOMBSTONE : 0);
      } else if (valueLength < 0) reason = NO_VALUE;
      if (valueLength > MAX_RECORD_BYTES) reason = TOO_LARGE;
      if (reason !== undefined) this.#refused.push({ row, reason });
      row++;
    }
    if (walker.at !== end) throw new Malformed("it holds more than its count of records");
    this.#count = row;
  }

  /** Its records cannot be told apart, so the batch as Kafka stores it becomes one dead letter. */
  #refuseBatch(start: number, end: number): void {
    const row = this.#count++;
    const first = Math.max(this.baseOffset, this.#detail.from);
    const last = this.baseOffset + this.#view.getInt32(this.#batch + HEADER.lastOffsetDelta);
    this.#starts[row] = start;
    this.#ends[row] = end;
    this.#positions[row] = first;
    this.#columns?.skip(row);
    const limit = mebibytes(MAX_BATCH_BYTES);
    const reason = `The compressed batch of offsets ${first}-${last} expands past the limit of ${limit}.`;
    this.#refused.push({ row, reason });
  }
}

/** `origin` puts a partition and an offset in words. */
export function unpacker(
  fields: readonly MetadataField[],
  origin: (partition: string, offset: number) => string,
  keyed = false,
): (piece: Piece<KafkaDetail>) => Iterable<Records> {
  const columns = fields.length > 0 ? new MetadataColumns(fields) : undefined;
  return function* unpack(piece) {
    const unpacking = new Unpacking(piece, columns, keyed);
    try {
      yield* unpacking.records();
    } catch (error) {
      if (!(error instanceof Malformed)) throw error;
      throw corrupt(origin(String(piece.detail.partition), unpacking.baseOffset), error.message);
    }
  };
}
