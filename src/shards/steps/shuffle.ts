import type { Batch, Column } from "../../data/batch.ts";
import { batchBytes, takeRows } from "../../data/select.ts";
import { t } from "../../data/t.ts";
import { batchOf } from "../../data/values.ts";
import type { Operator, OperatorContext } from "../../operators/operator.ts";
import { keyGroups } from "../../state/keys.ts";
import { shardOfGroup, shardsUpTo } from "../layout.ts";
import { Watermarks } from "./watermarks.ts";

export const PARTITION = t.int32().field("partition");
export const VALUE = t.bytes().field("value");

/** Kafka's limit on a batch of an internal topic. Hosted clusters allow this much. */
export const MOST_MESSAGE_BYTES = 8 * 1024 * 1024;
const MOST_ROW_BYTES = MOST_MESSAGE_BYTES - 64 * 1024;
/** Larger parts are halved. */
const USUAL_BYTES = 1024 * 1024;

export interface Shuffle {
  /** The keyed step that it leads to. */
  readonly step: string;
  readonly keys: readonly string[];
  readonly shard: number;
  readonly count: number;
  /** No window before this is open in any shard. */
  readonly floor: number;
}

/** Arrow is slow to load, and a shard with no shuffle does without it. */
let codec: typeof import("./message.ts");

/** An operator that waits for the codec before its first call. */
function withCodec(operator: Operator): Operator {
  const loading = (cursor: number) => ({ cursor, until: import("./message.ts").then((loaded) => (codec = loaded)) });
  return {
    ...operator,
    push: (batch, cursor) => (codec ? operator.push(batch, cursor) : loading(cursor)),
    advance: (watermark) => (codec ? operator.advance?.(watermark) : loading(0)),
  };
}

/** Packs rows into messages for the shards that hold their keys, and ends each checkpoint with its watermark. */
export function sender(context: OperatorContext, { step, keys, shard, count }: Shuffle): Operator {
  const groupsOf = keyGroups(context.input, keys);
  const sent = new Watermarks(context, 1, -Infinity);
  let messages: { partition: number; value: Uint8Array }[] = [];
  const flush = () => {
    context.emit(batchOf([PARTITION, VALUE], messages));
    messages = [];
  };
  const pack = (batch: Batch, rows: Uint32Array, partition: number) => {
    const part = takeRows({ length: batch.length, columns: batch.columns }, rows);
    if (rows.length > 1 && batchBytes(part) > USUAL_BYTES) {
      pack(batch, rows.subarray(0, rows.length >> 1), partition);
      pack(batch, rows.subarray(rows.length >> 1), partition);
      return;
    }
    const value = codec.rowsMessage(context.input, part);
    if (value.length <= MOST_ROW_BYTES) messages.push({ partition, value });
    else context.refuse(batch, rows[0], "The row is too large to go to another shard: the limit is 8 MiB.", { step });
  };
  const operator = sent.operator({
    rows(batch) {
      const shards = groupsOf(batch).map((group) => shardOfGroup(group, count));
      const sizes = new Uint32Array(count);
      for (let row = 0; row < shards.length; row++) sizes[shards[row]]++;
      const shares = Array.from(sizes, (size) => new Uint32Array(size));
      sizes.fill(0);
      for (let row = 0; row < shards.length; row++) shares[shards[row]][sizes[shards[row]]++] = row;
      for (const [partition, rows] of shares.entries()) if (rows.length > 0) pack(batch, rows, partition);
      flush();
      return batch.length;
    },
    now(watermark) {
      if (context.turn.barrier !== undefined && sent.raise(0, watermark)) {
        messages = shardsUpTo(count).map((partition) => ({ partition, value: codec.markMessage(shard, watermark) }));
        flush();
      }
      return watermark;
    },
  });
  return withCodec(operator);
}

/** Unpacks the messages for this shard. Its watermark is the lowest of all senders'. */
export function receiver(context: OperatorContext, { step, count, floor }: Shuffle): Operator {
  const heard = new Watermarks(context, count, floor);
  const operator = heard.operator({
    rows(batch, start, end) {
      const { values, offsets } = batch.columns[0] as Required<Column>;
      for (let row = start; row < end; row++) {
        const bytes = values.subarray(offsets[row], offsets[row + 1]) as Uint8Array;
        const message = codec.unpackMessage(bytes, context.outputs[0], step);
        if ("rows" in message) {
          context.crossed?.(message.rows.length);
          context.emit(message.rows);
        } else heard.raise(message.sender, message.watermark);
      }
      return end;
    },
    now: () => heard.least,
    watermark: () => heard.least,
  });
  return withCodec(operator);
}
