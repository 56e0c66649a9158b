import type { AbortedTransaction } from "../../clients/kafka/fetch.ts";
import { OnceflowError } from "../../data/errors.ts";
import { batchSize, CODEC, CONTROL, corrupt, HEADER, Malformed, readInt64, TRANSACTIONAL, viewOf } from "./batch.ts";
import { verifyChecksum } from "./checksum.ts";
import { Chunks } from "./chunks.ts";
import { RecordWalker } from "./walker.ts";

/** One partition's share of a fetch, and the offsets that are wanted of it. */
export interface Cutting {
  readonly chunks: readonly Uint8Array[];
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

const PIECE_BYTES = 1024 * 1024;
/** Compressed bytes count this many times, so that a piece is about as much work either way. */
const EXPANSION = 4;
const ABORT_MARKER = 0;

const header = new Uint8Array(HEADER.size);
const view = viewOf(header);

/** Buffers of their own, unlike those of the pool, can be transferred. */
function allocate(size: number): Uint8Array {
  return new Uint8Array(Buffer.allocUnsafeSlow(size).buffer);
}

function isAbortMarker(batch: Uint8Array): boolean {
  const walker = new RecordWalker();
  walker.reset(batch, HEADER.size, batch.length);
  walker.next();
  if (walker.keyLength < 4) throw new Malformed("a transaction marker has no type");
  return viewOf(batch).getInt16(walker.keyStart + 2) === ABORT_MARKER;
}

/** Copies runs of bytes, given as start and end in turn, into one buffer. This is the only copy that they undergo. */
function gather(chunks: Chunks, runs: readonly number[]): Uint8Array | undefined {
  if (runs.length === 0) return undefined;
  const bytes = allocate(runs.reduce((sum, edge, i) => (i % 2 ? sum + edge : sum - edge), 0));
  for (let i = 0, at = 0; i < runs.length; i += 2) {
    at += chunks.read(runs[i], bytes.subarray(at, at + runs[i + 1] - runs[i])).length;
  }
  return bytes;
}

/**
 * Cuts fetched bytes into pieces of committed batches, by their headers alone. The cuts follow one another with no
 * gap, from `from` on. A batch that is cut short is left for the next fetch, and `unused` counts the bytes left.
 */
export function cut({ chunks: raw, aborted, highWatermark, from, to, origin }: Cutting): {
  cuts: Cut[];
  unused: number;
} {
  const chunks = new Chunks(raw);
  const ahead = aborted.toSorted((a, b) => b.firstOffset - a.firstOffset);
  const aborting = new Set<bigint>();
  const cuts: Cut[] = [];
  let runs: number[] = [];
  let weight = 0;
  let next = from;
  let epoch = -1;
  let at = 0;
  const finish = () => {
    cuts.push({ bytes: gather(chunks, runs), from: cuts.at(-1)?.to ?? from, to: next, epoch });
    runs = [];
    weight = 0;
  };

  try {
    for (let size = 0; next < to && at + HEADER.attributes <= chunks.length; at += size) {
      chunks.read(at, at + HEADER.size <= chunks.length ? header : header.subarray(0, HEADER.attributes));
      size = batchSize(view, 0);
      checkFormat(size, next, origin);
      if (at + size > chunks.length) break;
      const first = readInt64(view, HEADER.baseOffset);
      const end = first + view.getInt32(HEADER.lastOffsetDelta) + 1;
      // The checksum does not cover the base offset. Only the first batch may begin before the offset asked for.
      if (first < (at === 0 ? 0 : next) || end <= Math.max(first, next) || end > highWatermark) {
        throw new Malformed(`its offsets ${first}-${end - 1} are out of place`);
      }
      const attributes = view.getInt16(HEADER.attributes);
      const empty = view.getInt32(HEADER.count) === 0;
      while (ahead.length > 0 && ahead[ahead.length - 1].firstOffset < end) {
        aborting.add((ahead.pop() as AbortedTransaction).producer);
      }
      const undone = aborting.size > 0 && attributes & TRANSACTIONAL && aborting.has(view.getBigInt64(HEADER.producer));

      if (attributes & CONTROL || undone || empty || first >= to) {
        // No worker will see this batch, and a damaged header must not make records vanish.
        const batch = chunks.read(at, Buffer.allocUnsafe(size));
        verifyChecksum(batch, viewOf(batch), 0, size);
        if (attributes & CONTROL && undone && !empty && isAbortMarker(batch)) {
          aborting.delete(view.getBigInt64(HEADER.producer));
        }
      } else {
        const load = attributes & CODEC ? size * EXPANSION : size;
        if (weight > 0 && weight + load > PIECE_BYTES) finish();
        if (runs.at(-1) === at) runs[runs.length - 1] = at + size;
        else runs.push(at, at + size);
        weight += load;
      }
      next = Math.min(end, to);
      epoch = view.getInt32(HEADER.leaderEpoch);
    }
  } catch (error) {
    throw error instanceof Malformed ? corrupt(origin(next), error.message) : error;
  }
  if (next > from) finish();
  return { cuts, unused: chunks.length - at };
}

function checkFormat(size: number, offset: number, origin: Cutting["origin"]): void {
  const magic = header[HEADER.magic];
  if (magic < 2) {
    const message =
      `The records at ${origin(offset)} are corrupt, or in message format ${magic} of Kafka before 0.11, ` +
      "which Onceflow does not read. Copy such records to a new topic.";
    throw new OnceflowError("fatal", "KAFKA_UNSUPPORTED", message);
  }
  if (magic > 2 || size < HEADER.size) throw new Malformed("its header makes no sense");
}
