import type { Share } from "../source.ts";

/** Where to go on reading one partition. Partitions are named by their index. */
export type KafkaPosition = {
  readonly topicId: string;
  /** The next offset to read. */
  readonly offset: number;
  /** The leader epoch of the record before `offset`, or -1 if there is none. It shows a log that has diverged. */
  readonly epoch: number;
};

export const NO_EPOCH = -1;

export function isInShare(partition: number, share: Share | undefined): boolean {
  return !share || partition % share.count === share.index;
}

/** A piece is a row of whole record batches. Of their records it stands for the offsets `from` up to `to`. */
export interface KafkaDetail {
  readonly partition: number;
  readonly from: number;
  readonly to: number;
  /** The topic has more partitions than this one. Set only for a format that wants keys. */
  readonly partitioned?: boolean;
}
