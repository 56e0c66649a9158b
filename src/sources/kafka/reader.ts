import type { Cluster, TopicInfo } from "../../clients/kafka/cluster.ts";
import { refusal } from "../../clients/kafka/faults.ts";
import { type FetchResponse, fetchRaw } from "../../clients/kafka/fetch.ts";
import { leaderless } from "../../clients/kafka/offsets.ts";
import type { Address } from "../../clients/kafka/options.ts";
import { knownTopic } from "../../clients/kafka/topic.ts";
import type { Backlog, Positions, Share, SourceProgress } from "../source.ts";
import { Backlogs, type Sighting } from "./backlog.ts";
import { type KafkaEvent, logChanged, Partition, TROUBLE_MS } from "./partition.ts";
import type { Pool } from "./pool.ts";
import { isInShare, type KafkaPosition, NO_EPOCH } from "./position.ts";
import { READ_AHEAD } from "./read-ahead.ts";

const MIB = 1024 * 1024;
const MAX_FETCH = 4 * MIB;
const MIN_FETCH = MIB;
const MIN_SHARE = MIB / 4;
/** Short, since each empty answer is also the confirmation that its partitions are caught up. */
const WAIT_MS = 250;
/** For each topic of a set, how long one with nothing new waits before it asks again. */
const POLL_MS = 5;
const WATCH_MS = 2000;
const RETRY_MS = 100;
/** Enough partitions with a backlog to fill a fetch. Naming thousands would cost more than their records. */
const MAX_BEHIND = 64;
/** No backlog is read more slowly than this many times the longest, so that none starves. */
const MAX_SLOWDOWN = 16;

/**
 * The partitions of a leader's next fetch. Backlogs mostly span the same time, so each is read at a pace that fits its
 * length: a partition that ran ahead in event time would only fill the state. The slowest goes first, since a broker
 * fills its answer in order.
 */
function inTurn(led: readonly Partition[]): Partition[] {
  const behind = led.filter(({ unfetched }) => unfetched > 0).sort((a, b) => a.pace - b.pace);
  const level = led.filter(({ unfetched }) => unfetched === 0);
  for (const partition of level) partition.pace = behind[0]?.pace ?? 0;
  return [...behind.slice(0, 1), ...level, ...behind.slice(1, MAX_BEHIND)];
}

/** The fetch loop of one topic. Each leader has one fetch under way while earlier pieces are being worked on. */
export class Reader {
  readonly #pool: Pool;
  readonly #cluster: Cluster;
  readonly #topic: string;
  readonly #topicId: string;
  readonly #finite: boolean;
  readonly #share: Share | undefined;
  /** By index. Those of other shards are holes, which the methods of arrays pass over. */
  readonly #partitions: Partition[] = [];
  readonly #backlogs = new Backlogs();
  readonly #queue: KafkaEvent[] = [];
  /** The leaders with a fetch under way. */
  readonly #busy = new Set<string>();
  /** When each leader was last sent a fetch. */
  readonly #turns = new Map<string, number>();
  #clock = 0;
  #done = 0;
  /** The most that a fetch has brought of a batch that it cut short. */
  #wasted = 0;
  #refreshing: Promise<void> | undefined;
  #failure: { readonly error: unknown } | undefined;
  #stopped = false;
  /** The bytes of its pieces that wait. */
  #held = 0;
  #resting = false;
  #wake = () => {};
  readonly #retry = () => this.#dispatch();

  /** `lastStable` is by partition index, and with `finite` it is where reading stops. */
  constructor(
    pool: Pool,
    topic: TopicInfo,
    from: Positions<KafkaPosition>,
    lastStable: readonly number[],
    finite: boolean,
    share?: Share,
  ) {
    this.#pool = pool;
    this.#cluster = pool.cluster;
    this.#topic = topic.name;
    this.#topicId = Object.values(from)[0]?.topicId ?? topic.id;
    this.#share = share;
    this.#finite = finite;
    if (Object.keys(from).some((index) => Number(index) >= topic.partitions.length)) {
      throw logChanged(`The topic "${topic.name}" has fewer partitions than it had.`);
    }
    this.#adopt(topic, from, lastStable);
    // Event time waits for each source to say which partitions it has, also if it has none.
    if (this.#queue.length === 0) this.#queue.push({ kind: "backlog", partitions: {} });
  }

  async *events(): AsyncGenerator<KafkaEvent> {
    this.#guard(this.#watch());
    try {
      for (;;) {
        if (this.#failure) throw this.#failure.error;
        const event = this.#queue.shift();
        if (event) yield* this.#give(event);
        else if (this.#complete()) return;
        else await this.#change();
      }
    } finally {
      this.#stopped = true;
    }
  }

  get partitioned(): boolean {
    return this.#partitions.length > 1;
  }

  /** `lastStable` is by partition index. */
  reaches(lastStable: readonly number[]): void {
    this.#partitions.forEach((partition, index) => void partition.reaches(lastStable[index] ?? 0));
  }

  progress(): SourceProgress {
    return { unit: "records", done: this.#done, left: this.#partitions.reduce((sum, { left }) => sum + left, 0) };
  }

  /** While it rests it fetches nothing, and what it holds takes no room from the other topics of its set. */
  rest(resting: boolean): void {
    if (resting === this.#resting) return;
    this.#resting = resting;
    if (resting) this.#pool.readAhead.release(this.#held);
    else this.#pool.readAhead.hold(this.#held);
    this.#dispatch();
  }

  #release(bytes: number): void {
    this.#held -= bytes;
    if (!this.#resting) this.#pool.readAhead.release(bytes);
  }

  #change(): Promise<void> {
    return new Promise((resolve) => {
      this.#wake = resolve;
    });
  }

  *#give(event: KafkaEvent): Generator<KafkaEvent> {
    if (event.kind === "backlog" || !event.position) return yield event;
    const partition = this.#partitions[Number(event.partition)];
    this.#done += event.position.offset - partition.delivered;
    partition.delivered = event.position.offset;
    const bytes = event.kind === "piece" ? event.piece.bytes.length : 0;
    // The engine holds a piece of each topic until it has room, so in a set that one still counts.
    const early = this.#pool.topics > 1 ? 0 : bytes;
    this.#release(early);
    yield event;
    this.#release(bytes - early);
  }

  #complete(): boolean {
    return this.#finite && this.#partitions.every(({ done }) => done);
  }

  /** Runs a task beside the loop. The first failure ends the reading. */
  #guard(task: Promise<void>): void {
    task.catch((error) => {
      this.#failure ??= { error };
      this.#stopped = true;
      this.#wake();
    });
  }

  #announce(partitions: Record<string, Backlog>): void {
    if (Object.keys(partitions).length > 0) this.#queue.push({ kind: "backlog", partitions });
    this.#wake();
  }

  /** Takes on new leaders and new partitions. */
  #adopt(topic: TopicInfo, from: Positions<KafkaPosition> = {}, lastStable: readonly number[] = []): void {
    if (topic.id !== this.#topicId) throw logChanged(`The topic "${topic.name}" is no longer the one that was read.`);
    const added: Record<string, Backlog> = {};
    this.#partitions.length = Math.max(this.#partitions.length, topic.partitions.length);
    for (const info of topic.partitions) {
      const { index } = info;
      if (!isInShare(index, this.#share)) continue;
      if (this.#partitions[index]) this.#partitions[index].info = info;
      else {
        const position = from[index] ?? { topicId: topic.id, offset: 0, epoch: NO_EPOCH };
        this.#partitions[index] = new Partition(topic.name, info, position, lastStable[index] ?? 0, this.#finite);
        added[index] = "behind";
      }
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

  /** Starts the fetching, then looks for new partitions, and for a leader where there is none. */
  async #watch(): Promise<void> {
    while (!this.#stopped) {
      this.#dispatch();
      const orphans = this.#partitions.filter(({ info, live }) => live && !info.leader);
      for (const orphan of orphans) orphan.endure(leaderless(this.#topic, orphan.info.index));
      await this.#cluster.pause(orphans.length > 0 ? RETRY_MS : WATCH_MS);
      if (!this.#stopped) await this.#refresh();
    }
  }

  /** Sends a fetch to each leader that has none under way, in turn, as far as there is room. */
  #dispatch(): void {
    if (this.#stopped || this.#resting || this.#complete()) return;
    const leaders = new Map<string, Partition[]>();
    for (const partition of this.#partitions.filter(({ live }) => live)) {
      const { leader } = partition;
      if (!leader) continue;
      if (!leaders.has(leader)) leaders.set(leader, []);
      if (!partition.fetching) leaders.get(leader)?.push(partition);
    }
    const maxBytes = Math.max(MIN_FETCH, Math.min(MAX_FETCH, Math.floor(READ_AHEAD / 2 / leaders.size)));
    // Leaders that have nothing hold their room while they wait, so with many of them the wait is shorter.
    const waitMs = Math.floor(WAIT_MS * Math.min(1, READ_AHEAD / 2 / maxBytes / leaders.size));
    const turnOf = (leader: string) => this.#turns.get(leader) ?? 0;
    for (const [leader, led] of [...leaders].sort(([a], [b]) => turnOf(a) - turnOf(b))) {
      if (this.#busy.has(leader) || led.length === 0) continue;
      if (!this.#pool.readAhead.claim(maxBytes, this.#retry)) return;
      this.#guard(this.#fetch(leader, inTurn(led), maxBytes, waitMs));
    }
  }

  async #fetch(leader: string, led: readonly Partition[], maxBytes: number, patience: number): Promise<void> {
    this.#busy.add(leader);
    this.#turns.set(leader, ++this.#clock);
    for (const partition of led) partition.fetching = true;
    // Shares keep the partitions abreast, but each share ends in a batch that is cut short.
    const least = Math.min(maxBytes, Math.max(MIN_SHARE, 8 * this.#wasted));
    const all = led.reduce((sum, { unfetched }) => sum + unfetched + 1, 0);
    const partitions = led.map((partition) =>
      partition.request(Math.max(least, Math.floor((maxBytes * (partition.unfetched + 1)) / all))),
    );
    // A broker answers a connection in order, so a fetch that waited there would hold up the other topics.
    const polls = this.#pool.topics > 1;
    const waitMs = !polls && led.every(({ seen }) => seen) ? patience : 0;
    const link = this.#cluster.link(led[0].info.leader as Address, "fetch");
    const sent = performance.now();
    let throttleMs = 0;
    await fetchRaw(link, { topicId: this.#topicId, partitions, maxBytes, waitMs }, (response) => {
      throttleMs = response.throttleMs;
      this.#take(led, response, sent);
    });
    this.#pool.readAhead.release(maxBytes);

    if (polls && !led.some(({ unfetched }) => unfetched)) {
      await this.#cluster.pause(Math.max(RETRY_MS, POLL_MS * this.#pool.topics));
    }
    if (throttleMs > 0) await this.#cluster.pause(throttleMs);
    if (led.some(({ troubled }) => troubled)) {
      await this.#cluster.pause(RETRY_MS);
      await this.#refresh();
    }
    this.#busy.delete(leader);
    for (const partition of led) partition.fetching = false;
    this.#dispatch();
  }

  /** Queues what a response holds. */
  #take(led: readonly Partition[], response: FetchResponse, sent: number): void {
    if (response.errorCode !== 0) {
      for (const partition of led) partition.endure(refusal(response.errorCode, `topic "${this.#topic}"`));
    }
    const events: KafkaEvent[] = [];
    const sightings: Sighting[] = [];
    const first = response.partitions.find(({ batches }) => batches.length > 0);
    const longest = led.reduce((most, { unfetched }) => Math.max(most, unfetched), 1);
    for (const fetched of response.partitions) {
      const partition = this.#partitions[fetched.index];
      const taken = partition.take(fetched, first);
      if (!taken) continue;
      const bytes = taken.events.reduce(
        (sum, event) => sum + (event.kind === "piece" ? event.piece.bytes.length : 0),
        0,
      );
      partition.pace += taken.brought / Math.max(taken.brought + partition.unfetched, longest / MAX_SLOWDOWN);
      this.#held += bytes;
      if (!this.#resting) this.#pool.readAhead.hold(bytes);
      this.#wasted = Math.max(this.#wasted, taken.wasted);
      events.push(...taken.events);
      sightings.push({ partition: partition.name, hasPieces: bytes > 0, atEnd: partition.atEnd });
    }
    const { before, after } = this.#backlogs.update(sightings, sent, performance.now());
    this.#announce(before);
    this.#queue.push(...events);
    this.#announce(after);
  }
}
