import { Cluster } from "../../clients/kafka/cluster.ts";
import { Group } from "../../clients/kafka/group.ts";
import type { KafkaConnection } from "../../clients/kafka/options.ts";
import type { Inspection, Positions, SourceContext, SourceEvent, SourceProgress, SourceSession } from "../source.ts";
import { inspect, type Survey, survey } from "./inspect.ts";
import type { KafkaDetail, KafkaPosition } from "./position.ts";
import { Reader } from "./reader.ts";
import { knownTopic, requireTopic } from "./topic.ts";

export interface SessionOptions extends KafkaConnection {
  readonly topic: string;
  readonly startAt?: "earliest" | "latest";
  readonly group?: string;
}

/** What a run remembers of a topic over its recoveries. That there is one shows that the topic has been seen. */
interface Memory {
  end?: { readonly topicId: string; readonly offsets: readonly number[] };
}

/** How long to wait for leaders before the engine is told. */
const SETTLE_MS = 5000;

class KafkaSession implements SourceSession<KafkaPosition, KafkaDetail> {
  readonly finite: boolean;
  readonly #options: SessionOptions;
  readonly #cluster: Cluster;
  readonly #group: Group;
  readonly #memory: Memory;
  readonly #release: () => void;
  #reader: Reader | undefined;
  #lag = 0;

  constructor(options: SessionOptions, context: SourceContext, cluster: Cluster, memory: Memory, release: () => void) {
    this.finite = context.until === "end";
    this.#options = options;
    this.#cluster = cluster;
    this.#group = new Group(cluster, options.group ?? `onceflow-${context.pipeline}`);
    this.#memory = memory;
    this.#release = release;
  }

  inspect(stored: Positions<KafkaPosition> | undefined): Promise<Inspection<KafkaPosition>> {
    return this.#cluster.settled(SETTLE_MS, async () => {
      const found = await inspect(this.#cluster, await this.#survey(), stored, this.#options.startAt ?? "earliest");
      this.#lag = Object.values(found.lag.partitions).reduce((sum, lag) => sum + lag, 0);
      return found;
    });
  }

  async *read(from: Positions<KafkaPosition>): AsyncGenerator<SourceEvent<KafkaPosition, KafkaDetail>> {
    const { topic, lastStable } = await this.#cluster.settled(SETTLE_MS, () => this.#survey());
    this.#reader = new Reader(this.#cluster, topic, from, this.#memory.end?.offsets ?? lastStable, this.finite);
    yield* this.#reader.events();
  }

  async acknowledge(positions: Positions<KafkaPosition>): Promise<void> {
    const offsets = Object.entries(positions).map(([name, position]) => ({ ...position, index: Number(name) }));
    if (offsets.length > 0) await this.#group.commit(this.#options.topic, offsets);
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
    const offsets = end?.topicId === logs.topic.id ? end.offsets : logs.lastStable;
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
  const cluster = new Cluster(options);
  const release = () => {
    signal.removeEventListener("abort", release);
    cluster.close();
  };
  signal.addEventListener("abort", release);
  const key = `kafka:${options.topic}`;
  try {
    if (!memo.has(key)) {
      await requireTopic(cluster, options.topic);
      memo.set(key, {});
    }
  } catch (error) {
    release();
    throw error;
  }
  return new KafkaSession(options, context, cluster, memo.get(key) as Memory, release);
}
