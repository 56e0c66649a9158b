import { FORMAT, HEADER, TRANSACTIONAL } from "../../clients/kafka/batch.ts";
import { Output, VARINT_BYTES, varintSize } from "./output.ts";
import { lengthAt, type Runs } from "./runs.ts";

/** The parts of each row's record. */
export interface Parts {
  readonly keys: Runs | undefined;
  readonly values: Runs;
  readonly headers: Runs | undefined;
  /** In milliseconds. */
  readonly times: Float64Array;
}

export interface Packing {
  /** The most that the topic takes in one batch. */
  readonly maxBytes: number;
  readonly codec: number;
  /** The broker would compress a batch itself, so it must not be sent as it is even where that is smaller. */
  readonly forced: boolean;
  compress(codec: number, data: Uint8Array): Uint8Array;
}

/** Half of what consumers fetch of a partition by default. */
const BATCH_BYTES = 512 * 1024;
/** What a codec can add to data that does not shrink: a frame, and with snappy a sixth. */
const FRAME_BYTES = 64;
const SHARE = 0.8;
const NO_EPOCH = -1;

const runSize = (length: number) => varintSize(length) + Math.max(0, length);

/** Builds transactional record batches, all but their producer, sequence and checksum. */
export class BatchWriter {
  readonly #out = new Output();
  readonly #packing: Packing;
  /** Records that together stay below this make a batch that fits, however it is compressed. */
  readonly #target: number;
  #batches: number[] = [];
  #oldest = Infinity;

  constructor(packing: Packing) {
    this.#packing = packing;
    this.#target = Math.min(BATCH_BYTES, SHARE * (packing.maxBytes - HEADER.size - FRAME_BYTES));
  }

  /** Writes these rows for one partition. `tooLarge` is told of each that does not fit even alone, and its size. */
  write(partition: number, rows: Uint32Array, parts: Parts, tooLarge: (row: number, size: number) => void): void {
    for (let next = 0; next < rows.length; ) {
      const start = this.#out.at;
      const count = this.#fill(rows, next, parts);
      const size = this.#seal(start);
      if (size <= this.#packing.maxBytes) this.#batches.push(partition, size);
      else {
        this.#out.at = start;
        tooLarge(rows[next], size);
      }
      next += count;
    }
  }

  /** The batches one after another, and the partition and size of each in turn. */
  take(): { readonly bytes: Uint8Array<ArrayBuffer>; readonly batches: number[]; readonly oldest: number } {
    const taken = { bytes: this.#out.take(), batches: this.#batches, oldest: this.#oldest };
    this.#batches = [];
    this.#oldest = Infinity;
    return taken;
  }

  /** Writes a batch of at least one row, from `first` on, and gives its count. */
  #fill(rows: Uint32Array, first: number, { keys, values, headers, times }: Parts): number {
    const out = this.#out;
    const start = out.at;
    const end = start + HEADER.size + this.#target;
    out.reserve(HEADER.size);
    out.at += HEADER.size;
    const base = times[rows[first]];
    let [earliest, latest] = [base, base];
    let count = 0;
    for (; first + count < rows.length; count++) {
      const row = rows[first + count];
      const time = times[row];
      const deltas = varintSize(time - base) + varintSize(count);
      const rest = headers === undefined ? 1 : headers.ends[row] - headers.starts[row];
      const size = 1 + deltas + runSize(lengthAt(keys, row)) + runSize(lengthAt(values, row)) + rest;
      if (count > 0 && out.at + VARINT_BYTES + size > end) break;
      out.reserve(VARINT_BYTES + size);
      out.varint(size);
      out.bytes[out.at++] = 0;
      out.varint(time - base);
      out.varint(count);
      out.sizedRun(keys, row);
      out.sizedRun(values, row);
      if (headers === undefined) out.bytes[out.at++] = 0;
      else out.run(headers, row);
      if (time > latest) latest = time;
      else if (time < earliest) earliest = time;
    }
    this.#oldest = Math.min(this.#oldest, earliest);
    const { view } = out;
    view.setBigInt64(start + HEADER.baseOffset, 0n);
    view.setInt32(start + HEADER.leaderEpoch, NO_EPOCH);
    view.setInt8(start + HEADER.magic, FORMAT);
    view.setInt32(start + HEADER.lastOffsetDelta, count - 1);
    view.setBigInt64(start + HEADER.baseTimestamp, BigInt(base));
    view.setBigInt64(start + HEADER.maxTimestamp, BigInt(latest));
    view.setInt32(start + HEADER.count, count);
    return count;
  }

  /** Compresses the batch that was written last, and gives its size. */
  #seal(start: number): number {
    const out = this.#out;
    const { codec, forced, compress } = this.#packing;
    const records = out.bytes.subarray(start + HEADER.size, out.at);
    const packed = compress(codec, records);
    const used = codec !== 0 && (forced || packed.length < records.length);
    if (used) {
      out.at = start + HEADER.size;
      out.reserve(packed.length);
      out.append(packed);
    }
    out.view.setInt16(start + HEADER.attributes, TRANSACTIONAL | (used ? codec : 0));
    out.view.setInt32(start + HEADER.length, out.at - start - HEADER.leaderEpoch);
    return out.at - start;
  }
}
