import { corrupt, originOf } from "../../clients/kafka/batch.ts";
import type { PartitionInfo } from "../../clients/kafka/cluster.ts";
import { errorName, refusal, Unsettled } from "../../clients/kafka/faults.ts";
import type { FetchedPartition, FetchPartition } from "../../clients/kafka/fetch.ts";
import { partitionText } from "../../clients/kafka/offsets.ts";
import { addressText } from "../../clients/kafka/options.ts";
import { OnceflowError } from "../../data/errors.ts";
import type { SourceEvent } from "../source.ts";
import { cut } from "./cut.ts";
import type { KafkaDetail, KafkaPosition } from "./position.ts";

export type KafkaEvent = SourceEvent<KafkaPosition, KafkaDetail>;

/** How long a partition may go unserved, as in an election, before the engine is told. */
export const TROUBLE_MS = 10_000;

/** The next `inspect` finds out what happened, and stops the run if it touches what was committed. */
export function logChanged(what: string): OnceflowError {
  return new OnceflowError("passing", "KAFKA_LOG_CHANGED", what);
}

/** What a reader knows of one partition. */
export class Partition {
  readonly name: string;
  /** The offset after the last event given out. */
  delivered: number;
  /** Rises by the share of its backlog that each fetch brings. It means nothing while there is no backlog. */
  pace = 0;
  fetching = false;
  readonly #topic: string;
  /** Where this run stops. */
  readonly #end: number;
  #info: PartitionInfo;
  /** Where the next fetch starts. */
  #position: KafkaPosition;
  #lastStable: number;
  /** Undefined until a fetch has shown it. */
  #highWatermark: number | undefined;
  #troubledSince: number | undefined;

  /** With `finite`, reading stops at `lastStable`. */
  constructor(topic: string, info: PartitionInfo, position: KafkaPosition, lastStable: number, finite: boolean) {
    this.name = String(info.index);
    this.delivered = position.offset;
    this.#topic = topic;
    this.#info = info;
    this.#position = position;
    this.#lastStable = lastStable;
    this.#end = finite ? lastStable : Number.POSITIVE_INFINITY;
  }

  get info(): PartitionInfo {
    return this.#info;
  }

  set info(info: PartitionInfo) {
    // A broker that lags may still name an earlier leader.
    if (info.leaderEpoch >= this.#info.leaderEpoch) this.#info = info;
  }

  get leader(): string | undefined {
    return this.#info.leader && addressText(this.#info.leader);
  }

  get seen(): boolean {
    return this.#highWatermark !== undefined;
  }

  get done(): boolean {
    return this.#position.offset >= this.#end && this.seen;
  }

  /** The last fetch showed nothing past the position, not even an open transaction. */
  get atEnd(): boolean {
    return this.#highWatermark === this.#position.offset;
  }

  /** Whether a fetch can tell anything. One that is done is still watched, for as long as it is caught up. */
  get live(): boolean {
    return !this.done || this.atEnd;
  }

  get troubled(): boolean {
    return this.#troubledSince !== undefined;
  }

  /** The offsets that it is known to have, and that no fetch has brought yet. */
  get unfetched(): number {
    return Math.max(0, Math.min(this.#end, this.#lastStable) - this.#position.offset);
  }

  get left(): number {
    return Math.max(0, Math.min(this.#end, this.#lastStable) - this.delivered);
  }

  /** The log has been seen to be stable up to here, with no fetch. */
  reaches(lastStable: number): void {
    this.#lastStable = Math.max(this.#lastStable, lastStable);
  }

  request(share: number): FetchPartition {
    const { index, leaderEpoch } = this.#info;
    const { offset, epoch } = this.#position;
    return { index, leaderEpoch, offset, lastEpoch: epoch, maxBytes: offset < this.#end ? share : 0 };
  }

  /** Bears with an error that may pass, for a while. Any other is thrown. */
  endure(error: OnceflowError): void {
    this.#troubledSince ??= performance.now();
    if (!(error instanceof Unsettled) || performance.now() - this.#troubledSince > TROUBLE_MS) throw error;
  }

  /**
   * Turns its share of a response into events, unless the broker could not serve it. `brought` counts offsets, and
   * `wasted` the bytes of a batch that was cut short. That never happens to a response's first, in `first`'s share.
   */
  take(
    fetched: FetchedPartition,
    first: FetchedPartition | undefined,
  ): { events: KafkaEvent[]; brought: number; wasted: number } | undefined {
    const { topicId, offset } = this.#position;
    const error = this.#faultOf(fetched, !first);
    if (error) return void this.endure(error);
    this.#troubledSince = undefined;
    this.#lastStable = fetched.lastStable;
    this.#highWatermark = fetched.highWatermark;
    if (offset >= Math.min(this.#end, fetched.highWatermark) || fetched.batches.length === 0)
      return { events: [], brought: 0, wasted: 0 };

    const origin = (at: number) => originOf(this.#topic, this.name, at);
    const { cuts, unused } = cut({ ...fetched, from: offset, to: this.#end, origin });
    if (fetched === first && cuts.length === 0) throw corrupt(origin(offset), "it is cut short");
    const events = cuts.map(({ bytes, from, to, epoch }): KafkaEvent => {
      this.#position = { topicId, offset: to, epoch };
      const moved = { partition: this.name, position: this.#position };
      if (!bytes) return { kind: "moved", ...moved };
      return { kind: "piece", ...moved, piece: { bytes, detail: { partition: fetched.index, from, to } } };
    });
    return { events, brought: this.#position.offset - offset, wasted: this.done ? 0 : unused };
  }

  #faultOf({ errorCode, diverged, highWatermark }: FetchedPartition, empty: boolean): OnceflowError | undefined {
    const { offset } = this.#position;
    const name = partitionText(this.#topic, this.name);
    if (diverged || errorName(errorCode) === "OFFSET_OUT_OF_RANGE") {
      return logChanged(`The log of ${name} no longer goes on from offset ${offset}.`);
    }
    if (errorCode !== 0) return refusal(errorCode, name);
    const due = Number.isFinite(this.#end) ? this.#end : 0;
    // A new leader's high watermark lags for a moment. If it stays low, records that were seen are gone.
    if (highWatermark < Math.max(offset, due)) return new Unsettled(`The log of ${name} ends earlier than it did.`);
    // Remote storage that is slow gives an empty answer too, so these offsets cannot be taken for a gap.
    if (empty && offset < due) return new Unsettled(`Kafka sends nothing for ${name} from offset ${offset} to ${due}.`);
    return undefined;
  }
}
