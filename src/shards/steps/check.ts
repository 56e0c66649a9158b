import { crc32 } from "node:zlib";
import type { Column } from "../../data/batch.ts";
import { OnceflowError } from "../../data/errors.ts";
import type { Field } from "../../data/types.ts";
import { indexOf } from "../../plan/fields.ts";
import { allBut, type Step } from "../../plan/step.ts";
import { partitionOf as murmurPartition } from "../../sinks/kafka/murmur2.ts";
import type { Pin } from "../layout.ts";

/** For a column, the partition that a producer sends each row's key to. A null key has no fixed one, and gives -1. */
export function partitionsOf(
  { type }: Field,
  { partitioner, partitions }: Pin,
  column: Column,
): (row: number) => number {
  const { gaps, values, offsets } = column as Required<Column>;
  const hash = (bytes: Uint8Array, start: number, end: number) =>
    partitioner === "crc32"
      ? crc32(bytes.subarray(start, end)) % partitions
      : murmurPartition(bytes, start, end, partitions);
  const digits = Buffer.alloc(20);
  const hashOf =
    type.kind === "string" || type.kind === "bytes"
      ? (row: number) => hash(values as Uint8Array, offsets[row], offsets[row + 1])
      : (row: number) => hash(digits, 0, digits.write(String(values[row]), "latin1"));
  return (row) => (gaps?.[row] ? -1 : hashOf(row));
}

/** Null keys have their state in the first shard. */
export function shardOfPartition(partition: number, count: number): number {
  return Math.max(0, partition) % count;
}

/** Stops the run at a row whose key belongs to another shard, before it can split that key's state in two. */
export function checkStep(step: string, key: string, pin: Pin, shard: number, count: number): Step {
  const misplaced = (partition: number, from: string) => {
    const due =
      partition < 0 ? "is null" : `belongs in partition ${partition} of ${pin.partitions} by ${pin.partitioner}`;
    const what = `The rows of ${step} are not partitioned by ${JSON.stringify(key)}: one from ${from} has a key that ${due}.`;
    const advice = "Correct or remove partitionedBy, then run onceflow reshard, which moves the state to suit.";
    return new OnceflowError("fatal", "NOT_PARTITIONED", `${what} ${advice}`);
  };
  return {
    kind: "check",
    reads: [key],
    outputs: (input) => [input],
    passes: allBut(),
    create(context) {
      const index = indexOf(context.input, key);
      return {
        push(batch) {
          const partitionOf = partitionsOf(context.input[index], pin, batch.columns[index]);
          for (let row = 0; row < batch.length; row++) {
            if (shardOfPartition(partitionOf(row), count) === shard) continue;
            const { source, partition } = context.turn;
            throw misplaced(partitionOf(row), partition === undefined ? `shard ${shard}` : `${source}[${partition}]`);
          }
          context.emit(batch);
          return undefined;
        },
      };
    },
  };
}
