import { isDeepStrictEqual } from "node:util";
import { createTopic, SETTLE_MS } from "../../clients/kafka/admin.ts";
import { Cluster } from "../../clients/kafka/cluster.ts";
import { listOffsets } from "../../clients/kafka/offsets.ts";
import { MARKERS } from "../../clients/kafka/options.ts";
import { REJECTED } from "../../clients/kafka/produce.ts";
import { Producer } from "../../clients/kafka/producer.ts";
import { awaitTopic, unknownTopic } from "../../clients/kafka/topic.ts";
import { release } from "../../data/buffers.ts";
import { type Conflict, invariant, OnceflowError } from "../../data/errors.ts";
import { groupBy } from "../../data/tally.ts";
import { type Checkpoint, followerMoved } from "../ledger.ts";
import type { Held, Opened, SinkContext, SinkInput, SinkSession, SinkTransaction, WriteRefusal } from "../sink.ts";
import { batchesOf, type Chunk, type Rules } from "./encoder.ts";
import { fieldsOf } from "./fields.ts";
import { MARKER_CONFIG, type Marker, markerChunk, readMarker, requireLasting } from "./markers.ts";
import { badTopic, type KafkaSinkOptions, type TopicOptions, TRANSACTION_TIMEOUT } from "./options.ts";
import { describeTopic, type Topic } from "./topics.ts";

type Written = readonly [topic: string, chunk: Chunk];

const MARKER_REPLICAS = 3;

/** For each start, the sink that has each transactional id of a cluster. */
const takers = new WeakMap<AbortSignal, Map<string, string>>();

/**
 * A follower. From the fence on, no other producer can commit under its id without ending this one's epoch, so the
 * marker that it read then, or has written since, is what the cluster holds whenever a transaction succeeds.
 */
class Session implements SinkSession<Chunk, Rules> {
  readonly #settings: KafkaSinkOptions;
  readonly #key: string;
  readonly #context: SinkContext;
  readonly #inputs: readonly SinkInput<TopicOptions>[];
  readonly #targets: readonly string[];
  readonly #markers: string;
  readonly #transactionalId: string;
  readonly #cluster: Cluster;
  /** The targets and the topic of markers. */
  readonly #topics = new Map<string, Topic>();
  /** The topics for which old times have been reported. */
  readonly #aged = new Set<string>();
  readonly #end = () => this.#cluster.close();
  #producer: Producer | undefined;
  #held: Held | undefined;

  constructor(settings: KafkaSinkOptions, key: string, context: SinkContext) {
    const { pipeline, shard, signal } = context;
    this.#settings = settings;
    this.#key = key;
    this.#context = context;
    this.#inputs = context.inputs as readonly SinkInput<TopicOptions>[];
    for (const input of this.#inputs) fieldsOf(input);
    this.#targets = [...new Set(this.#inputs.map(({ name }) => name))];
    this.#markers = settings.markers ?? MARKERS;
    this.#transactionalId = `onceflow-${pipeline}/${shard}${settings.name ? `/${encodeURIComponent(settings.name)}` : ""}`;
    signal.throwIfAborted();
    this.#cluster = new Cluster(settings);
    signal.addEventListener("abort", this.#end);
  }

  async holds(): Promise<Held> {
    const { id, refused, unsettled } = (await this.#marker()) ?? {};
    return { id, ...(refused && { refused }), ...(unsettled && { unsettled }) };
  }

  async inspect(): Promise<Conflict[]> {
    const [marker] = await Promise.all([this.#marker(), this.#requireOwnId()]);
    const conflicts = this.#inputs.map(async ({ name, options }): Promise<Conflict[]> => {
      const written = marker && Object.hasOwn(marker.topics, name) ? marker.topics[name] : undefined;
      const wish = this.#wishFor(name);
      const topic = await (wish && !written
        ? this.#cluster.topic(name, "Write")
        : awaitTopic(this.#cluster, name, "Write"));
      if (topic && (await describeTopic(this.#cluster, name)).rules.compacted && options.key === undefined) {
        throw badTopic(name, "it is compacted, so its records need a key");
      }
      if (written && written !== topic?.id) {
        const what = `The topic "${name}" was deleted${topic ? " and created again" : ""} after rows were written to it.`;
        const code = topic ? "TARGET_REPLACED" : "TARGET_DROPPED";
        return [{ code, what, consequence: "It gets only the rows from the last checkpoint on." }];
      }
      if (topic || wish) return [];
      throw await unknownTopic(
        this.#cluster,
        name,
        " Onceflow creates it given `create`, or ?partitions=N in its URL.",
      );
    });
    return groupBy((await Promise.all(conflicts)).flat(), ({ what }) => what).map(([conflict]) => conflict);
  }

  async accept(wanted: string | undefined): Promise<void> {
    const seen = await this.holds();
    const found = await Promise.all(this.#targets.map((name) => this.#cluster.topic(name, "Write")));
    const topics = Object.fromEntries(found.flatMap((topic) => (topic ? [[topic.name, topic.id]] : [])));
    await this.#fence(Object.keys(topics));
    // Who asks to stay at the checkpoint that showed must not undo a commit that only the fence brought to light.
    const id = wanted === seen.id ? this.#held?.id : wanted;
    await this.#transact([], { id, refused: id === this.#held?.id ? this.#held?.refused : undefined, topics });
  }

  async occupied(): Promise<string[]> {
    const cluster = this.#cluster;
    const filled = this.#targets.map((name) =>
      cluster.settled(SETTLE_MS, async () => {
        const topic = await cluster.topic(name, "Write");
        if (!topic) return [];
        const starts = await listOffsets(cluster, topic, "start");
        return isDeepStrictEqual(starts, await listOffsets(cluster, topic, "highWatermark")) ? [] : [name];
      }),
    );
    return (await Promise.all(filled)).flat();
  }

  async open(): Promise<Opened<Rules>> {
    const ready = async (name: string) => {
      const wish = this.#wishFor(name);
      if (wish && !(await this.#cluster.topic(name, "Write"))) {
        await createTopic(this.#cluster, name, typeof wish === "function" ? await wish(this.#context.signal) : wish);
      }
      this.#topics.set(name, await describeTopic(this.#cluster, name));
    };
    await Promise.all(this.#targets.map(ready));
    await this.#fence(this.#targets);
    return { recipes: this.#inputs.map(({ name }) => this.#topic(name).rules) };
  }

  begin({ id, parent }: Checkpoint): SinkTransaction<Chunk> {
    const writes: Written[] = [];
    const unfit = (): WriteRefusal[] =>
      writes.flatMap(([, chunk], write) => chunk.unfit.map((refusal) => ({ write, ...refusal })));
    const free = () => release(writes.splice(0).map(([, { bytes }]) => bytes.buffer));
    return {
      write: async (input, chunk) => void writes.push([this.#inputs[input].name, chunk]),
      prepare: async () => {
        await this.#refresh([this.#markers, ...writes.map(([name]) => name)]);
        for (const [name, { oldest }] of writes) this.#noteAge(name, oldest);
        return unfit();
      },
      commit: async () => {
        const held = this.#held?.id;
        if (held !== id && held !== parent) throw followerMoved();
        const refused = unfit();
        const topics = Object.fromEntries(this.#targets.map((name) => [name, this.#topic(name).info.id]));
        if (held !== id)
          await this.#transact(writes, { id, refused: refused.length > 0 ? refused : undefined, topics });
        free();
        return [];
      },
      // After a failed commit a socket may still be writing the buffers, so they are left to the collector.
      abort: async () => void writes.splice(0),
    };
  }

  async close(): Promise<void> {
    this.#context.signal.removeEventListener("abort", this.#end);
    this.#end();
  }

  #topic(name: string): Topic {
    return this.#topics.get(name) as Topic;
  }

  #wishFor(name: string) {
    const create = this.#inputs.find((input) => input.name === name && input.options.create)?.options.create;
    return create === true ? {} : create || undefined;
  }

  #noteAge(name: string, oldest: number): void {
    if (Date.now() - oldest <= this.#topic(name).retention || this.#aged.has(name)) return;
    this.#aged.add(name);
    const what = `Records for the topic "${name}" have times older than its retention.ms, so Kafka may soon delete them.`;
    this.#context.notice("KAFKA_RETENTION", `${what} Raise that, or give them the time of writing.`);
  }

  async #marker(): Promise<Marker | undefined> {
    const exists = this.#topics.has(this.#markers) || (await this.#cluster.topic(this.#markers));
    return exists ? readMarker(this.#cluster, this.#markers, this.#transactionalId) : undefined;
  }

  /** Two sinks with one id would fence each other for ever, and each take the other's marker for its own. */
  async #requireOwnId(): Promise<void> {
    const { signal } = this.#context;
    const place = JSON.stringify([(await this.#cluster.describe()).id, this.#transactionalId]);
    const taken = takers.get(signal) ?? new Map<string, string>();
    takers.set(signal, taken);
    if ((taken.get(place) ?? this.#key) !== this.#key) {
      const what = "The pipeline has two Kafka sinks with different settings for one cluster.";
      throw new OnceflowError(
        "usage",
        "KAFKA_BAD_OPTION",
        `${what} Use one for all its topics, or give one a \`name\`.`,
      );
    }
    taken.set(place, this.#key);
  }

  async #fence(targets: readonly string[]): Promise<void> {
    const cluster = this.#cluster;
    const name = this.#markers;
    if (!(await cluster.topic(name))) {
      const replicas = Math.min(MARKER_REPLICAS, (await cluster.describe()).brokers);
      await createTopic(cluster, name, { partitions: 1, replicas, config: MARKER_CONFIG });
    }
    this.#topics.set(name, requireLasting(await describeTopic(cluster, name)));
    const timeout = this.#settings.transactionTimeout ?? TRANSACTION_TIMEOUT;
    const producer = await Producer.fence(cluster, this.#transactionalId, timeout, [name, ...targets]);
    this.#held = await this.holds();
    this.#producer = producer;
  }

  /** Notes where the leaders are now. Encoders keep their rules, so new ones take a new start. */
  async #refresh(names: readonly string[]): Promise<void> {
    const refresh = async (name: string) => {
      const [before, now] = [this.#topic(name), await describeTopic(this.#cluster, name)];
      if (before.info.id !== now.info.id || !isDeepStrictEqual(before.rules, now.rules)) {
        const { partitions } = now.rules;
        const grown = before.info.id === now.info.id && partitions !== before.rules.partitions;
        const what = grown ? `now has ${partitions} partitions` : "was re-created or has new settings";
        throw new OnceflowError("passing", "TARGET_CHANGED", `The topic "${name}" ${what}.`);
      }
      this.#topics.set(name, name === this.#markers ? requireLasting(now) : now);
    };
    await Promise.all([...new Set(names)].map(refresh));
  }

  async #transact(writes: readonly Written[], marker: Marker): Promise<void> {
    const producer = this.#producer;
    invariant(producer, "a Kafka transaction began with no producer");
    this.#producer = undefined;
    const marked: Written = [
      this.#markers,
      await markerChunk(this.#topic(this.#markers), this.#transactionalId, marker),
    ];
    const batches = [...writes, marked].flatMap(([name, chunk]) =>
      Array.from(batchesOf(chunk), ([partition, batch]) => ({ name, partition, batch })),
    );
    const loads = groupBy(batches, ({ name, partition }) => `${name} ${partition}`).map((own) => ({
      topic: this.#topic(own[0].name).info,
      partition: own[0].partition,
      batches: own.map(({ batch }) => batch),
    }));
    try {
      await producer.transact(loads);
    } catch (error) {
      // A setting that changed since `prepare` explains it, and then the rows can be encoded anew.
      if ((error as OnceflowError).code === REJECTED) await this.#refresh(writes.map(([name]) => name));
      throw error;
    }
    this.#held = marker;
    this.#producer = producer;
  }
}

export function connect(settings: KafkaSinkOptions, key: string, context: SinkContext): SinkSession<Chunk, Rules> {
  return new Session(settings, key, context);
}
