import { seal, unseal } from "../checkpoint/seal.ts";
import { viewOf } from "../data/buffers.ts";
import { ColumnWriter, finishColumns } from "../data/writer.ts";
import { mergedClock } from "../operators/event-time.ts";
import { fieldOf } from "../plan/fields.ts";
import type { Graph, Node } from "../plan/graph.ts";
import type { Arrangement } from "../sinks/ledger.ts";
import { decodeAll } from "../state/decode.ts";
import { packedBytes, packedKeyAt } from "../state/records.ts";
import { type Layout, own, type Pin, shardOfGroup, shardsUpTo } from "./layout.ts";
import { isClock, keyOf } from "./placement.ts";
import { partitionsOf, shardOfPartition } from "./steps/check.ts";

/** Deals packed records by the partition of their keys. Every entry of a keyed step begins with the step's key. */
function byPartition(records: Uint8Array, node: Node, pin: Pin, count: number): Map<number, Uint8Array> {
  const fields = (keyOf(node) ?? []).slice(0, pin.field + 1).map((name) => fieldOf(node.input, name));
  const writers = fields.map((field) => new ColumnWriter({ ...field, nullable: true }));
  const view = viewOf(records);
  const entries: Uint8Array[] = [];
  for (let at = 0; at < records.length; at += packedBytes(view, at)) {
    decodeAll(view, at + packedKeyAt(view.getInt32(at, true)), writers, entries.length);
    entries.push(records.subarray(at, at + packedBytes(view, at)));
  }
  if (entries.length === 0) return new Map();
  const partitionOf = partitionsOf(fields[pin.field], pin, finishColumns(writers, entries.length)[pin.field]);
  const shares = shardsUpTo(count).map((): Uint8Array[] => []);
  for (const [row, entry] of entries.entries()) shares[shardOfPartition(partitionOf(row), count)].push(entry);
  return new Map(shares.flatMap((share, shard) => (share.length > 0 ? [[shard, Buffer.concat(share)]] : [])));
}

/**
 * Moves state from `before` shards to those of a layout. No key is in two shards, and of two records with one key the
 * later holds, so a group's segments need only be joined. The shuffles' own state is left behind.
 */
export function mover(declared: Graph, before: number, layout: Layout | undefined): NonNullable<Arrangement["move"]> {
  const count = layout?.count ?? 1;
  const shares = (
    node: Node,
    group: number,
    byShard: readonly Uint8Array[],
  ): Iterable<readonly [number, Uint8Array]> => {
    if (isClock(node)) return shardsUpTo(count).map((shard) => [shard, mergedClock(byShard)]);
    const pin = own(layout?.pins, node.id);
    const records = Buffer.concat(byShard);
    return pin ? byPartition(records, node, pin, count) : [[shardOfGroup(group, count), records]];
  };
  return (step, group, stored) => {
    const node = declared.find(({ id }) => id === step);
    if (!node) return new Map();
    const byShard = shardsUpTo(before).map((shard) =>
      Buffer.concat(
        stored.filter((one) => one.shard === shard).map(({ bytes }) => unseal(bytes, `The state of ${step}`)),
      ),
    );
    return new Map([...shares(node, group, byShard)].map(([shard, bytes]) => [shard, seal(bytes)]));
  };
}
