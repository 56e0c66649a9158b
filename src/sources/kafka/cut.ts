import {
  batchSize,
  CODEC,
  CONTROL,
  corrupt,
  FORMAT,
  HEADER,
  Malformed,
  readInt64,
  TRANSACTIONAL,
} from "../../clients/kafka/batch.ts";
import { verifyChecksum } from "../../clients/kafka/checksum.ts";
import type { AbortedTransaction } from "../../clients/kafka/fetch.ts";
import { isAbort } from "../../clients/kafka/walker.ts";
import { allocatePiece, viewOf } from "../../data/buffers.ts";
import { OnceflowError } from "../../data/errors.ts";

/** One partition's share of a fetch, and the offsets that are wanted of it. */
export interface Cutting {
  readonly batches: Uint8Array;
  readonly aborted: readonly AbortedTransaction[];
  readonly highWatermark: number;
  readonly from: number;
  readonly to: number;
  origin(offset: number): string;
}

/** The offsets `from` up to `to` have been read. `bytes` holds their batches, unless none has records to load. */
export interface Cut {
  readonly bytes: Uint8Array | undefined;
  readonly from: number;
  readonly to: number;
  readonly epoch: number;
}

/** Each piece is a turn of every step, so a smaller one costs time, and a larger one memory. */
const PIECE_BYTES = 2 * 1024 * 1024;
/** Compressed bytes count this many times, so that a piece is about as much work either way. */
const EXPANSION = 4;

/** Follows the aborted transactions through a fetch. Each lasts from its first offset to its producer's abort marker. */
class Aborts {
  /** The next to begin comes last. */
  readonly #ahead: AbortedTransaction[];
  readonly #producers = new Set<bigint>();
  readonly #bytes: Uint8Array;
  readonly #view: DataView;

  constructor({ aborted, batches }: Cutting) {
    this.#ahead = aborted.toSorted((a, b) => b.firstOffset - a.firstOffset);
    this.#bytes = batches;
    this.#view = viewOf(batches);
  }

  /** Whether the batch that starts at `at`, and whose offsets lie below `end`, is part of one. */
  covers(at: number, end: number): boolean {
    const ahead = this.#ahead;
    while (ahead.length > 0 && ahead[ahead.length - 1].firstOffset < end) {
      this.#producers.add((ahead.pop() as AbortedTransaction).producer);
    }
    if (this.#producers.size === 0 || !(this.#view.getInt16(at + HEADER.attributes) & TRANSACTIONAL)) return false;
    return this.#producers.has(this.#view.getBigInt64(at + HEADER.producer));
  }

  /** Takes in a control batch. */
  mark(at: number): void {
    if (isAbort(this.#bytes, this.#view, at)) this.#producers.delete(this.#view.getBigInt64(at + HEADER.producer));
  }
}

/** Copies runs of bytes, given as start and end in turn, into one buffer. This is the only copy that they undergo. */
function gather(batches: Uint8Array, runs: readonly number[]): Uint8Array | undefined {
  if (runs.length === 0) return undefined;
  const bytes = allocatePiece(runs.reduce((sum, edge, i) => (i % 2 ? sum + edge : sum - edge), 0));
  for (let i = 0, at = 0; i < runs.length; i += 2) {
    bytes.set(batches.subarray(runs[i], runs[i + 1]), at);
    at += runs[i + 1] - runs[i];
  }
  return bytes;
}

function oldFormat(origin: string, format: number): OnceflowError {
  const message =
    `The records at ${origin} are corrupt, or in message format ${format} of Kafka before 0.11, ` +
    "which Onceflow does not read. Copy such records to a new topic.";
  return new OnceflowError("fatal", "KAFKA_UNSUPPORTED", message);
}

/**
 * Cuts fetched bytes into pieces of committed batches, by their headers alone. The cuts follow one another with no
 * gap, from `from` on. A batch that is cut short is left for the next fetch, and `unused` counts the bytes left.
 */
export function cut(cutting: Cutting): { cuts: Cut[]; unused: number } {
  const { batches, highWatermark, from, to, origin } = cutting;
  const view = viewOf(batches);
  const aborts = new Aborts(cutting);
  const cuts: Cut[] = [];
  let runs: number[] = [];
  let weight = 0;
  let next = from;
  let epoch = -1;
  let at = 0;
  const finish = () => {
    cuts.push({ bytes: gather(batches, runs), from: cuts.at(-1)?.to ?? from, to: next, epoch });
    runs = [];
    weight = 0;
  };

  try {
    // A broker notes its high watermark before it reads, so batches past it can follow. They wait for the next fetch.
    while (next < Math.min(to, highWatermark) && at + HEADER.magic < batches.length) {
      const size = batchSize(view, at);
      const format = batches[at + HEADER.magic];
      if (format < FORMAT) throw oldFormat(origin(next), format);
      if (format > FORMAT || size < HEADER.size) throw new Malformed("its header makes no sense");
      if (at + size > batches.length) break;
      const first = readInt64(view, at + HEADER.baseOffset);
      const end = first + view.getInt32(at + HEADER.lastOffsetDelta) + 1;
      // The checksum does not cover the base offset. Only the first batch may begin before the offset asked for.
      if (first < (at === 0 ? 0 : next) || end <= Math.max(first, next) || end > highWatermark) {
        throw new Malformed(`its offsets ${first}-${end - 1} are out of place`);
      }
      const attributes = view.getInt16(at + HEADER.attributes);
      const empty = view.getInt32(at + HEADER.count) === 0;
      const aborted = aborts.covers(at, end);
      if (attributes & CONTROL || aborted || empty || first >= to) {
        // No worker will see this batch, and a damaged header must not make records vanish.
        verifyChecksum(batches, view, at, at + size);
        if (attributes & CONTROL && aborted && !empty) aborts.mark(at);
      } else {
        const load = attributes & CODEC ? size * EXPANSION : size;
        if (weight > 0 && weight + load > PIECE_BYTES) finish();
        if (runs.at(-1) === at) runs[runs.length - 1] = at + size;
        else runs.push(at, at + size);
        weight += load;
      }
      next = Math.min(end, to);
      epoch = view.getInt32(at + HEADER.leaderEpoch);
      at += size;
    }
  } catch (error) {
    throw error instanceof Malformed ? corrupt(origin(next), error.message) : error;
  }
  if (next > from) finish();
  return { cuts, unused: batches.length - at };
}
