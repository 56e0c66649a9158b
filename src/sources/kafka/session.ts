import type { Cluster } from "../../clients/kafka/cluster.ts";
import { Group } from "../../clients/kafka/group.ts";
import { listOffsets } from "../../clients/kafka/offsets.ts";
import type { KafkaConnection } from "../../clients/kafka/options.ts";
import { knownTopic, requireTopic } from "../../clients/kafka/topic.ts";
import type {
  Inspection,
  Positions,
  Share,
  SourceContext,
  SourceEvent,
  SourceProgress,
  SourceSession,
} from "../source.ts";
import { inspect, type Survey, survey } from "./inspect.ts";
import { joinPool, type Pool } from "./pool.ts";
import type { KafkaDetail, KafkaPosition } from "./position.ts";
import { Reader } from "./reader.ts";
import { retentionDeadline } from "./retention.ts";
import { startOffsets } from "./start.ts";
import type { StartAt } from "./start-at.ts";

export interface SessionOptions extends KafkaConnection {
  readonly topic: string;
  readonly startAt?: StartAt;
  readonly group?: string;
  readonly set?: string;
  readonly format?: { readonly keyed?: boolean };
}

/** What a run remembers of a topic over its recoveries. That there is one shows that the topic has been seen. */
interface Memory {
  inspected?: boolean;
  end?: { readonly topicId: string; readonly offsets: readonly number[] };
}

/** How long to wait for leaders before the engine is told. */
const SETTLE_MS = 5000;

class KafkaSession implements SourceSession<KafkaPosition, KafkaDetail> {
  readonly finite: boolean;
  readonly #options: SessionOptions;
  readonly #pool: Pool;
  readonly #cluster: Cluster;
  readonly #group: Group;
  readonly #memory: Memory;
  readonly #release: () => void;
  readonly #notice: SourceContext["notice"];
  readonly #share: Share | undefined;
  #reader: Reader | undefined;
  #lag = 0;

  constructor(options: SessionOptions, context: SourceContext, pool: Pool, memory: Memory, release: () => void) {
    const { cluster } = pool;
    this.#pool = pool;
    this.finite = context.until === "end";
    this.#options = options;
    this.#cluster = cluster;
    this.#group = new Group(cluster, options.group ?? `onceflow-${context.pipeline}`);
    this.#memory = memory;
    this.#release = release;
    this.#notice = context.notice;
    this.#share = context.share;
  }

  inspect(stored: Positions<KafkaPosition> | undefined): Promise<Inspection<KafkaPosition>> {
    // A shard has its start point from the ledger even in its first run.
    if (this.#options.startAt && stored?.[0] && !this.#share && !this.#memory.inspected && !this.#pool.saidResumed) {
      this.#pool.saidResumed = true;
      this.#notice("KAFKA_RESUMED", "The pipeline has run before, so it resumes. A start point is for a first run.");
    }
    this.#memory.inspected = true;
    return this.#cluster.settled(SETTLE_MS, async () => {
      const joining = stored && this.#options.set !== undefined;
      const startAt = joining ? "earliest" : (this.#options.startAt ?? "earliest");
      const logs = await this.#survey();
      const startPoint = () => startOffsets(this.#cluster, logs, startAt, this.#notice);
      // A shard may have begun with no partition of its own, and is still owed those that were added since.
      const begun = Object.keys(stored ?? {}).length > 0 || (this.#share && !joining);
      const found = await inspect(this.#cluster, logs, begun ? stored : undefined, startPoint, this.#share);
      this.#lag = Object.values(found.lag.partitions).reduce((sum, lag) => sum + lag, 0);
      return found;
    });
  }

  async *read(from: Positions<KafkaPosition>): AsyncGenerator<SourceEvent<KafkaPosition, KafkaDetail>> {
    const { topic, lastStable } = await this.#cluster.settled(SETTLE_MS, () => this.#survey());
    const reader = new Reader(
      this.#pool,
      topic,
      from,
      this.#memory.end?.offsets ?? lastStable,
      this.finite,
      this.#share,
    );
    this.#reader = reader;
    if (!this.#options.format?.keyed) return yield* reader.events();
    for await (const event of reader.events()) {
      if (event.kind !== "piece" || !reader.partitioned) yield event;
      else yield { ...event, piece: { ...event.piece, detail: { ...event.piece.detail, partitioned: true } } };
    }
  }

  rest(resting: boolean): void {
    this.#reader?.rest(resting);
  }

  async acknowledge(positions: Positions<KafkaPosition>): Promise<void> {
    const offsets = Object.entries(positions).map(([name, position]) => ({ ...position, index: Number(name) }));
    if (offsets.length > 0) await this.#group.commit(this.#options.topic, offsets);
  }

  deadline(positions: Positions<KafkaPosition>): Promise<number | undefined> {
    const cluster = this.#cluster;
    return cluster.settled(SETTLE_MS, async () =>
      retentionDeadline(cluster, await knownTopic(cluster, this.#options.topic), positions),
    );
  }

  async measure(): Promise<void> {
    // A reader with nothing left has room to fetch, and each answer tells it where the logs end.
    if (!this.#reader?.progress().left) return;
    const topic = await knownTopic(this.#cluster, this.#options.topic);
    this.#reader.reaches(await listOffsets(this.#cluster, topic, "lastStable"));
  }

  progress(): SourceProgress {
    return this.#reader?.progress() ?? { unit: "records", done: 0, left: this.#lag };
  }

  async close(): Promise<void> {
    this.#release();
  }

  /** The first survey of a run fixes its end. Only a log that has shrunk since can bring the end nearer. */
  async #survey(): Promise<Survey> {
    const logs = await survey(this.#cluster, await knownTopic(this.#cluster, this.#options.topic));
    if (!this.finite) return logs;
    const { end } = this.#memory;
    const offsets = end?.topicId === logs.topic.id ? end.offsets : (this.#share?.ends ?? logs.lastStable);
    this.#memory.end = {
      topicId: logs.topic.id,
      offsets: offsets.map((offset, index) => Math.min(offset, logs.highWatermarks[index] ?? offset)),
    };
    return logs;
  }
}

export async function connect(
  options: SessionOptions,
  context: SourceContext,
): Promise<SourceSession<KafkaPosition, KafkaDetail>> {
  const { memo, signal } = context;
  signal.throwIfAborted();
  const { pool, leave: release } = joinPool(options, options.set, signal);
  const key = `kafka:${options.topic}`;
  try {
    if (!memo.has(key)) {
      await requireTopic(pool.cluster, options.topic);
      memo.set(key, {});
    }
  } catch (error) {
    release();
    throw error;
  }
  return new KafkaSession(options, context, pool, memo.get(key) as Memory, release);
}
