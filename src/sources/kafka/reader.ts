import type { Cluster, PartitionInfo, TopicInfo } from "../../clients/kafka/cluster.ts";
import { errorName, refusal, Unsettled } from "../../clients/kafka/faults.ts";
import { type FetchedPartition, type FetchResponse, fetchRaw } from "../../clients/kafka/fetch.ts";
import { leaderless, partitionText } from "../../clients/kafka/offsets.ts";
import { type Address, addressText } from "../../clients/kafka/options.ts";
import { OnceflowError } from "../../data/errors.ts";
import type { Backlog, Positions, SourceEvent, SourceProgress } from "../source.ts";
import { Backlogs, type Sighting } from "./backlog.ts";
import { corrupt, originOf } from "./batch.ts";
import { type Cut, cut } from "./cut.ts";
import { type KafkaDetail, type KafkaPosition, NO_EPOCH } from "./position.ts";
import { knownTopic } from "./topic.ts";

type KafkaEvent = SourceEvent<KafkaPosition, KafkaDetail>;

const MIB = 1024 * 1024;
/** No fetch is sent that could take the pieces waiting and the fetches under way past this. */
const READ_AHEAD = 12 * MIB;
const MAX_FETCH = 4 * MIB;
const MIN_FETCH = MIB;
const MIN_SHARE = MIB / 4;
/** Short, since each empty answer is also the confirmation that its partitions are caught up. */
const WAIT_MS = 250;
const WATCH_MS = 2000;
const RETRY_MS = 100;
/** How long a partition may go unserved, as in an election, before the engine is told. */
const TROUBLE_MS = 10_000;

interface Partition {
  info: PartitionInfo;
  /** Where the next fetch starts. */
  position: KafkaPosition;
  /** The offset after the last event given out. */
  delivered: number;
  /** Where this run stops. */
  readonly end: number;
  lastStable: number;
  /** Undefined until a fetch has shown it. */
  highWatermark: number | undefined;
  /** When it last got records. The longest wait goes first, since a broker fills its answer in order. */
  served: number;
  fetching: boolean;
  /** Since when no broker has served it. */
  trouble: number | undefined;
}

/** Whether a fetch can tell anything. One that has reached the run's end is watched while it may be caught up. */
function isLive({ position, end, highWatermark }: Partition): boolean {
  return position.offset < end || (highWatermark ?? 0) <= position.offset;
}

/** The next `inspect` finds out what happened, and stops the run if it touches what was committed. */
function changed(what: string): OnceflowError {
  return new OnceflowError("passing", "KAFKA_LOG_CHANGED", what);
}

/** The fetch loop of one topic. Each leader has one fetch under way while earlier pieces are being worked on. */
export class Reader {
  readonly #cluster: Cluster;
  readonly #topic: string;
  readonly #topicId: string;
  readonly #ends: readonly number[] | undefined;
  readonly #partitions: Partition[] = [];
  readonly #backlogs = new Backlogs();
  readonly #queue: KafkaEvent[] = [];
  /** The leaders with a fetch under way. */
  readonly #busy = new Set<string>();
  /** When each leader was last sent a fetch. */
  readonly #turns = new Map<string, number>();
  #clock = 0;
  /** The bytes of the pieces that wait and of the fetches under way. */
  #held = 0;
  #done = 0;
  /** The largest batch that a fetch was seen to cut short, as far as it came. */
  #wasted = 0;
  #refreshing: Promise<void> | undefined;
  #failure: { readonly error: unknown } | undefined;
  #stopped = false;
  #wake = () => {};

  /** `lastStable` is by partition index, and with `finite` it is where reading stops. */
  constructor(
    cluster: Cluster,
    topic: TopicInfo,
    from: Positions<KafkaPosition>,
    lastStable: readonly number[],
    finite: boolean,
  ) {
    this.#cluster = cluster;
    this.#topic = topic.name;
    this.#topicId = from[0]?.topicId ?? topic.id;
    this.#ends = finite ? lastStable : undefined;
    if (Object.keys(from).length > topic.partitions.length) throw this.#replaced();
    this.#adopt(topic, from);
    for (const partition of this.#partitions) partition.lastStable = lastStable[partition.info.index] ?? 0;
  }

  async *events(): AsyncGenerator<KafkaEvent> {
    this.#guard(this.#watch());
    try {
      for (;;) {
        if (this.#failure) throw this.#failure.error;
        const event = this.#queue.shift();
        if (event) this.#account(event);
        else if (this.#complete()) return;
        if (event?.kind !== "backlog") this.#dispatch();
        if (event) yield event;
        else await this.#change();
      }
    } finally {
      this.#stopped = true;
    }
  }

  progress(): SourceProgress {
    let left = 0;
    for (const { end, lastStable, delivered } of this.#partitions) {
      left += Math.max(0, Math.min(end, lastStable) - delivered);
    }
    return { unit: "records", done: this.#done, left };
  }

  #change(): Promise<void> {
    return new Promise((resolve) => {
      this.#wake = resolve;
    });
  }

  #account(event: KafkaEvent): void {
    if (event.kind === "backlog" || !event.position) return;
    const partition = this.#partitions[Number(event.partition)];
    this.#done += event.position.offset - partition.delivered;
    partition.delivered = event.position.offset;
    if (event.kind === "piece") this.#held -= event.piece.bytes.length;
  }

  #complete(): boolean {
    return this.#partitions.every((p) => p.position.offset >= p.end && p.highWatermark !== undefined);
  }

  /** Runs a task beside the loop. The first failure ends the reading. */
  #guard(task: Promise<void>): void {
    task.catch((error) => {
      this.#failure ??= { error };
      this.#wake();
    });
  }

  #announce(partitions: Record<string, Backlog>): void {
    if (Object.keys(partitions).length > 0) this.#queue.push({ kind: "backlog", partitions });
  }

  #replaced(): OnceflowError {
    return changed(`The topic "${this.#topic}" is no longer the one that was being read.`);
  }

  /** Takes on new leaders and new partitions. */
  #adopt(topic: TopicInfo, from: Positions<KafkaPosition> = {}): void {
    if (topic.id !== this.#topicId) throw this.#replaced();
    const added: Record<string, Backlog> = {};
    for (const info of topic.partitions) {
      const known = this.#partitions[info.index];
      // A broker that lags may still name an earlier leader.
      if (known && info.leaderEpoch >= known.info.leaderEpoch) known.info = info;
      if (known) continue;
      const position = from[info.index] ?? { topicId: topic.id, offset: 0, epoch: NO_EPOCH };
      this.#partitions[info.index] = {
        info,
        position,
        delivered: position.offset,
        end: this.#ends ? (this.#ends[info.index] ?? 0) : Number.POSITIVE_INFINITY,
        lastStable: 0,
        highWatermark: undefined,
        served: 0,
        fetching: false,
        trouble: undefined,
      };
      added[info.index] = "behind";
    }
    this.#announce(added);
  }

  #refresh(): Promise<void> {
    this.#refreshing ??= this.#cluster
      .settled(TROUBLE_MS, () => knownTopic(this.#cluster, this.#topic))
      .then((topic) => this.#adopt(topic))
      .finally(() => {
        this.#refreshing = undefined;
      });
    return this.#refreshing;
  }

  /** Looks for new partitions, and for a leader where there is none. */
  async #watch(): Promise<void> {
    while (!this.#stopped) {
      const orphans = this.#partitions.filter((partition) => !partition.info.leader && isLive(partition));
      for (const orphan of orphans) this.#troubled(orphan, leaderless(this.#topic, orphan.info.index));
      await this.#cluster.pause(orphans.length > 0 ? RETRY_MS : WATCH_MS);
      if (!this.#stopped) await this.#refresh();
      this.#wake();
    }
  }

  #troubled(partition: Partition, error: OnceflowError): void {
    if (!(error instanceof Unsettled)) throw error;
    partition.trouble ??= performance.now();
    if (performance.now() - partition.trouble > TROUBLE_MS) throw error;
  }

  /** Sends a fetch to each leader that has none under way, in turn, as far as there is room. */
  #dispatch(): void {
    if (this.#held + MIN_FETCH > READ_AHEAD || this.#complete()) return;
    const leaders = new Map<string, Partition[]>();
    for (const partition of this.#partitions) {
      if (!partition.info.leader || !isLive(partition)) continue;
      const leader = addressText(partition.info.leader);
      if (!leaders.has(leader)) leaders.set(leader, []);
      if (!partition.fetching) leaders.get(leader)?.push(partition);
    }
    const maxBytes = Math.max(MIN_FETCH, Math.min(MAX_FETCH, Math.floor(READ_AHEAD / 2 / leaders.size)));
    // Leaders that have nothing hold their room while they wait, so with many of them the wait is shorter.
    const waitMs = Math.floor(WAIT_MS * Math.min(1, READ_AHEAD / 2 / maxBytes / leaders.size));
    const turnOf = (leader: string) => this.#turns.get(leader) ?? 0;
    for (const [leader, led] of [...leaders].sort(([a], [b]) => turnOf(a) - turnOf(b))) {
      if (this.#held + maxBytes > READ_AHEAD) return;
      if (!this.#busy.has(leader) && led.length > 0) this.#guard(this.#fetch(leader, led, maxBytes, waitMs));
    }
  }

  async #fetch(leader: string, led: Partition[], maxBytes: number, waitMs: number): Promise<void> {
    this.#busy.add(leader);
    this.#turns.set(leader, ++this.#clock);
    this.#held += maxBytes;
    for (const partition of led) partition.fetching = true;
    // Even shares keep the partitions abreast in event time, but each share ends in a batch that is cut short.
    const share = Math.min(maxBytes, Math.max(MIN_SHARE, Math.floor(maxBytes / led.length), 8 * this.#wasted));
    const partitions = led
      .sort((a, b) => a.served - b.served)
      .map(({ info: { index, leaderEpoch }, position: { offset, epoch }, end }) => ({
        index,
        leaderEpoch,
        offset,
        lastEpoch: epoch,
        maxBytes: offset < end ? share : 0,
      }));
    const first = led.some(({ highWatermark }) => highWatermark === undefined);
    const link = this.#cluster.link(led[0].info.leader as Address, "fetch");
    const sent = performance.now();
    const response = await fetchRaw(link, { topicId: this.#topicId, partitions, maxBytes, waitMs: first ? 0 : waitMs });
    this.#held -= maxBytes;
    this.#take(led, response, sent);
    this.#wake();

    if (response.throttleMs > 0) await this.#cluster.pause(response.throttleMs);
    if (led.some(({ trouble }) => trouble)) {
      await this.#cluster.pause(RETRY_MS);
      await this.#refresh();
    }
    this.#busy.delete(leader);
    for (const partition of led) partition.fetching = false;
    // The consumer may be busy, and the next fetch should not wait for it.
    if (!this.#stopped && !this.#failure) this.#dispatch();
  }

  /** Queues what a response holds. */
  #take(led: readonly Partition[], response: FetchResponse, sent: number): void {
    if (response.errorCode !== 0) {
      for (const partition of led) this.#troubled(partition, refusal(response.errorCode, `topic "${this.#topic}"`));
    }
    const events: KafkaEvent[] = [];
    const sightings: Sighting[] = [];
    let first = true;
    for (const fetched of response.partitions) {
      const partition = this.#partitions[fetched.index];
      if (!this.#sound(partition, fetched)) continue;
      const name = String(fetched.index);
      const cuts = this.#cut(partition, fetched, first);
      if (fetched.chunks.length > 0) first = false;
      for (const { bytes, from, to, epoch } of cuts) {
        const position = { topicId: this.#topicId, offset: to, epoch };
        const piece = bytes && { bytes, detail: { partition: fetched.index, from, to } };
        events.push({ partition: name, position, ...(piece ? { kind: "piece", piece } : { kind: "moved" }) });
        this.#held += bytes?.length ?? 0;
        partition.position = position;
        partition.served = ++this.#clock;
      }
      const atEnd = partition.position.offset >= fetched.highWatermark;
      sightings.push({ partition: name, hasPieces: cuts.some(({ bytes }) => bytes), atEnd });
    }
    const { before, after } = this.#backlogs.update(sightings, sent, performance.now());
    this.#announce(before);
    this.#queue.push(...events);
    this.#announce(after);
  }

  /** Whether a partition's answer can be used. */
  #sound(partition: Partition, fetched: FetchedPartition): boolean {
    const { offset } = partition.position;
    const name = partitionText(this.#topic, fetched.index);
    if (fetched.diverged || errorName(fetched.errorCode) === "OFFSET_OUT_OF_RANGE") {
      throw changed(`The log of ${name} no longer goes on from offset ${offset}.`);
    }
    if (fetched.errorCode !== 0) this.#troubled(partition, refusal(fetched.errorCode, name));
    else if (fetched.highWatermark < Math.max(offset, this.#ends?.[fetched.index] ?? 0)) {
      // A new leader's high watermark lags for a moment. If it stays low, records that were seen are gone.
      this.#troubled(partition, new Unsettled(`The log of ${name} ends earlier than it did.`));
    } else partition.trouble = undefined;
    if (partition.trouble) return false;
    partition.lastStable = fetched.lastStable;
    partition.highWatermark = fetched.highWatermark;
    return true;
  }

  /** A broker always sends the `first` batch of its answer whole, however large it is. */
  #cut({ position: { offset: from }, end: to }: Partition, fetched: FetchedPartition, first: boolean): Cut[] {
    const origin = (offset: number) => originOf(this.#topic, fetched.index, offset);
    const { cuts, unused } = cut({ ...fetched, from, to, origin });
    if (first && unused > 0 && cuts.length === 0 && from < to) throw corrupt(origin(from), "it is cut short");
    if (from < to) this.#wasted = Math.max(this.#wasted, unused);
    return cuts;
  }
}
