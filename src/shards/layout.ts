import { SHARDS } from "../recovery/fingerprint.ts";
import type { LedgerEntry } from "../sinks/ledger.ts";
import type { Partitioner } from "../sources/kafka/kafka.ts";
import { KEY_GROUPS } from "../state/state.ts";

/** Each shard needs a key group. */
export const MOST_SHARDS = KEY_GROUPS;

/** A keyed step whose rows stay in the shard that read them, since a producer has partitioned them by the key. */
export interface Pin {
  /** Which of the step's key fields was hashed. */
  readonly field: number;
  readonly partitioner: Partitioner;
  readonly partitions: number;
}

/** How a pipeline is cut into two or more shards. It is part of every shard's fingerprint, and only `reshard` changes it. */
export interface Layout {
  /** Random. It names the group and the internal topics, so that nothing of an earlier layout is met again. */
  readonly id: string;
  readonly count: number;
  /** By step. The state of any other keyed step lies by key group. */
  readonly pins: Readonly<Record<string, Pin>>;
  /** By `eventTime` step: the watermark that all shards began with. */
  readonly floors: Readonly<Record<string, number>>;
}

/** Undefined for a pipeline of one shard. */
export function layoutOf(entry: Pick<LedgerEntry, "fingerprint"> | undefined): Layout | undefined {
  const stored = entry?.fingerprint[SHARDS];
  return stored === undefined ? undefined : JSON.parse(stored);
}

/** In ranges, since workers take groups by remainder, and a shard's groups must spread over all its workers. */
export function shardOfGroup(group: number, count: number): number {
  return Math.floor((group * count) / KEY_GROUPS);
}

export function shardsUpTo(count: number): number[] {
  return Array.from({ length: count }, (_, index) => index);
}

/** A record's own entry. Steps have names of the user's choice, such as `constructor`. */
export function own<Value>(record: Readonly<Record<string, Value>> | undefined, name: string): Value | undefined {
  return record && Object.hasOwn(record, name) ? record[name] : undefined;
}
