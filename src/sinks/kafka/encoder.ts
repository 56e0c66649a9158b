import { COMPRESSIONS } from "../../clients/kafka/batch.ts";
import { ABSENT, type Batch, type Column, NULL, type Values } from "../../data/batch.ts";
import { DELETE, TRUNCATE } from "../../data/change.ts";
import type { Refusal } from "../../data/errors.ts";
import type { Encoded, SinkInput } from "../sink.ts";
import { BatchWriter, type Parts } from "./batches.ts";
import { type Fields, fieldsOf } from "./fields.ts";
import { listedHeaders, namedHeaders } from "./headers.ts";
import { partitionOf } from "./murmur2.ts";
import type { TopicOptions } from "./options.ts";
import { fieldRuns, lengthAt, objectRuns, type Runs } from "./runs.ts";

/** What a topic takes, as its settings are just now. */
export interface Rules {
  readonly partitions: number;
  readonly maxBytes: number;
  readonly compacted: boolean;
  /** The number of the compression that the broker stores batches in, if it has a say. */
  readonly codec: number | undefined;
  /** How far a timestamp may lie before and after the present, in milliseconds. */
  readonly before: number;
  readonly after: number;
}

export interface Chunk {
  readonly bytes: Uint8Array<ArrayBuffer>;
  /** The partition and size of each batch in `bytes`, in turn. */
  readonly batches: readonly number[];
  /**
   * Rows of the chunk that the rules keep out of its batches. Rules and the clock change, so these are refused at
   * `prepare`, where the marker records them, and not by the encoder, which must refuse the same rows on any replay.
   */
  readonly unfit: readonly Refusal[];
  /** The earliest time of a record, in milliseconds. */
  readonly oldest: number;
}

const NOWHERE = -1;

const NO_TRUNCATE = "The change deletes all rows, and a topic has no record for that.";
const NO_KEY = "The change is a delete that lacks its key or partition, so no tombstone can stand for it.";
const BAD_HEADERS = 'The headers are not a list such as [{"key": "trace", "value": "a1"}].';
const TOO_EARLY = "The timestamp lies before 1970, which Kafka cannot hold.";
const KEYLESS = "The topic is compacted, and so takes no record without a key.";
const OUT_OF_TIME = "The timestamp is further from now than the topic's message.timestamp settings allow.";

/** Whole milliseconds, rounded down. A gap is `now`. */
function timesOf(column: Column | undefined, length: number, now: number): Float64Array {
  const times = new Float64Array(length).fill(now);
  if (!column) return times;
  const { buffer, byteOffset } = column.values as BigInt64Array;
  const words = new Int32Array(buffer, byteOffset, 2 * length);
  for (let row = 0; row < length; row++) {
    if (column.gaps?.[row]) continue;
    // Microseconds can be past 2^53, so each word is divided by itself.
    const high = Math.floor(words[2 * row + 1] / 1000);
    const rest = (words[2 * row + 1] - 1000 * high) * 2 ** 32 + (words[2 * row] >>> 0);
    times[row] = high * 2 ** 32 + Math.floor(rest / 1000);
  }
  return times;
}

function withTombstones(values: Runs, changes: Int32Array, length: number): Runs {
  const gaps = new Uint8Array(length);
  for (let row = 0; row < length; row++) gaps[row] = changes[row] === DELETE ? NULL : (values.gaps?.[row] ?? 0);
  return { ...values, gaps };
}

/** Whether a delete says which record it cancels. */
function isAddressed({ key, partition }: Fields, { columns }: Batch, row: number): boolean {
  if (partition !== undefined && columns[partition].gaps?.[row] === ABSENT) return false;
  if (typeof key === "number") return !columns[key].gaps?.[row];
  return key?.every((field) => columns[field].gaps?.[row] !== ABSENT) ?? false;
}

interface Routing {
  /** Each row's partition, or `NOWHERE`. */
  readonly places: Int32Array;
  readonly refused: Refusal[];
  readonly unfit: Refusal[];
}

/** `idle` is the partition of rows that have no key. */
function route(batch: Batch, fields: Fields, parts: Parts, rules: Rules, idle: number, now: number): Routing {
  const { keys, headers, times } = parts;
  const { partitions, compacted, before, after } = rules;
  const changes = fields.change === undefined ? undefined : (batch.columns[fields.change].values as Int32Array);
  const given = fields.partition === undefined ? undefined : batch.columns[fields.partition];
  const places = new Int32Array(batch.length).fill(NOWHERE);
  const [refused, unfit]: Refusal[][] = [[], []];
  for (let row = 0; row < batch.length; row++) {
    const keyed = lengthAt(keys, row) >= 0;
    if (changes?.[row] === TRUNCATE) refused.push({ row, reason: NO_TRUNCATE });
    else if (changes?.[row] === DELETE && !isAddressed(fields, batch, row)) refused.push({ row, reason: NO_KEY });
    else if (headers?.gaps?.[row]) refused.push({ row, reason: BAD_HEADERS });
    else if (times[row] < 0) refused.push({ row, reason: TOO_EARLY });
    else if (compacted && !keyed) unfit.push({ row, reason: KEYLESS });
    else if (now - times[row] > before || times[row] - now > after) unfit.push({ row, reason: OUT_OF_TIME });
    else if (given && !given.gaps?.[row]) {
      const partition = (given.values as Values)[row];
      if (partition >= 0 && partition < partitions) places[row] = Number(partition);
      else unfit.push({ row, reason: `The topic has no partition ${partition}: its last is ${partitions - 1}.` });
    } else places[row] = keys && keyed ? partitionOf(keys.bytes, keys.starts[row], keys.ends[row], partitions) : idle;
  }
  return { places, refused, unfit };
}

/** The rows of each partition, in order. */
function byPartition(places: Int32Array, partitions: number): Uint32Array[] {
  const starts = new Int32Array(partitions + 1);
  for (let row = 0; row < places.length; row++) if (places[row] !== NOWHERE) starts[places[row] + 1]++;
  for (let partition = 0; partition < partitions; partition++) starts[partition + 1] += starts[partition];
  const rows = new Uint32Array(starts[partitions]);
  const next = starts.slice();
  for (let row = 0; row < places.length; row++) if (places[row] !== NOWHERE) rows[next[places[row]]++] = row;
  return Array.from({ length: partitions }, (_, partition) => rows.subarray(starts[partition], starts[partition + 1]));
}

/** Numbers rows as the chunk does, which lacks the refused ones. */
function renumbered(unfit: Refusal[], refused: readonly Refusal[]): Refusal[] {
  let passed = 0;
  return unfit
    .sort((a, b) => a.row - b.row)
    .map(({ row, reason }) => {
      while (passed < refused.length && refused[passed].row < row) passed++;
      return { row: row - passed, reason };
    });
}

export async function encoderOf(input: SinkInput<TopicOptions>, rules: Rules) {
  const { schema, options } = input;
  const fields = fieldsOf(input);
  const reader = (field: Fields["value"]) =>
    typeof field === "number" ? fieldRuns(schema, field) : objectRuns(schema, field);
  const keysOf = fields.key === undefined ? undefined : reader(fields.key);
  const valuesOf = reader(fields.value);
  const headersOf =
    typeof fields.headers === "number"
      ? listedHeaders(fields.headers)
      : fields.headers && namedHeaders(schema, fields.headers);
  const codec = rules.codec ?? COMPRESSIONS.indexOf(options.compression ?? "none");
  const compress =
    codec === 0 ? (_: number, data: Uint8Array) => data : (await import("../../clients/kafka/codecs.ts")).compress;
  const writer = new BatchWriter({ maxBytes: rules.maxBytes, codec, forced: rules.codec !== undefined, compress });
  // As in the Java client, rows with no key stay on one partition for a while, so that their batches are large.
  let idle = Math.floor(Math.random() * rules.partitions);

  return (batch: Batch): Encoded<Chunk> => {
    const { length, columns } = batch;
    const now = Date.now();
    const changes = fields.change === undefined ? undefined : (columns[fields.change].values as Int32Array);
    const parts = {
      keys: keysOf?.(batch),
      values: changes ? withTombstones(valuesOf(batch), changes, length) : valuesOf(batch),
      headers: headersOf?.(batch),
      times: timesOf(fields.timestamp === undefined ? undefined : columns[fields.timestamp], length, now),
    };
    idle = (idle + 1) % rules.partitions;
    const { places, refused, unfit } = route(batch, fields, parts, rules, idle, now);
    const tooLarge = (row: number, size: number) => {
      const reason = `The record takes ${size} bytes, and the topic's max.message.bytes is ${rules.maxBytes}.`;
      unfit.push({ row, reason });
    };
    for (const [partition, rows] of byPartition(places, rules.partitions).entries()) {
      writer.write(partition, rows, parts, tooLarge);
    }
    const chunk = { ...writer.take(), unfit: renumbered(unfit, refused) };
    return { chunk, buffers: [chunk.bytes.buffer], refused };
  };
}

/** A chunk's batches, each with its partition. */
export function* batchesOf({ bytes, batches }: Chunk): Generator<readonly [partition: number, batch: Buffer]> {
  for (let i = 0, at = 0; i < batches.length; at += batches[i + 1], i += 2) {
    yield [batches[i], Buffer.from(bytes.buffer, at, batches[i + 1])];
  }
}
