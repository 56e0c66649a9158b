import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { Cluster, type TopicInfo } from "../../../clients/kafka/cluster.ts";
import { refusal } from "../../../clients/kafka/faults.ts";
import { fetchRaw } from "../../../clients/kafka/fetch.ts";
import { leaderless, listOffsets } from "../../../clients/kafka/offsets.ts";
import { knownTopic } from "../../../clients/kafka/topic.ts";
import { bufferOf } from "../../../data/buffers.ts";
import { type Keys, NO_KEY, type Records, TOMBSTONE } from "../../../data/formats/format.ts";
import { queue } from "../../../data/queue.ts";
import { tally } from "../../../data/tally.ts";
import { MARKER_CONFIG } from "../../../sinks/kafka/markers.ts";
import type { TopicOptions } from "../../../sinks/kafka/options.ts";
import { type Cut, cut } from "../../../sources/kafka/cut.ts";
import { unpacker } from "../../../sources/kafka/unpack.ts";
import { eventually } from "../wait.ts";
import type { Ground, Multiset, Outlet, OutletOptions, ScratchCluster, Snapshot } from "./kinds.ts";

const PARTITIONS = 4;
const FETCH_BYTES = 4 * 1024 * 1024;
/** How often a read looks for a moment between two transactions. */
const TRIES = 20;

/** A topic's committed records, as far as they have been read with the source's own code. */
class Log {
  readonly name: string;
  /** A row that is written as JSON is its value, and any other is its key and value. */
  readonly rows: Multiset = new Map();
  count = 0;
  readonly #whole: boolean;
  readonly #next: number[] = [];
  readonly #unpack = unpacker([], (partition, offset) => `${partition}@${offset}`, true);

  constructor(name: string, whole: boolean) {
    this.name = name;
    this.#whole = whole;
  }

  async readTo(cluster: Cluster, { id, partitions }: TopicInfo, ends: readonly number[]): Promise<void> {
    for (const { index, leader, leaderEpoch } of partitions) {
      if (!leader) throw leaderless(this.name, index);
      for (let from = this.#next[index] ?? 0; from < ends[index]; from = this.#next[index] ?? 0) {
        const wanted = { index, leaderEpoch, offset: from, lastEpoch: -1, maxBytes: FETCH_BYTES };
        const request = { topicId: id, partitions: [wanted], maxBytes: FETCH_BYTES, waitMs: 100 };
        await fetchRaw(cluster.link(leader), request, ({ errorCode, partitions: [fetched] }) => {
          if (errorCode || fetched.errorCode) throw refusal(errorCode || fetched.errorCode, this.name);
          for (const piece of cut({ ...fetched, from, to: ends[index], origin: String }).cuts) this.#take(index, piece);
        });
      }
    }
  }

  #take(partition: number, { bytes, from, to }: Cut): void {
    for (const records of bytes ? this.#unpack({ bytes, detail: { partition, from, to } }) : []) {
      for (let row = 0; row < records.count; row++) tally([this.#textOf(records, row)], this.rows);
      this.count += records.count;
    }
    this.#next[partition] = to;
  }

  #textOf({ bytes, starts, ends, ...records }: Records, row: number): string {
    const keys = records.keys as Keys;
    const buffer = bufferOf(bytes);
    const deleted = keys.flags[row] & TOMBSTONE;
    if (this.#whole && !deleted) return buffer.toString("utf8", starts[row], ends[row]);
    // Latin-1 keeps any two runs of bytes apart.
    const key = keys.flags[row] & NO_KEY ? null : buffer.toString("latin1", keys.starts[row], keys.ends[row]);
    return JSON.stringify({ key, value: deleted ? null : buffer.toString("latin1", starts[row], ends[row]) });
  }
}

/**
 * A commit reaches one partition after another, so a snapshot is taken between transactions: when all stable offsets
 * equal the high watermarks that are read after them.
 */
async function catchUp(cluster: Cluster, logs: readonly Log[]): Promise<boolean> {
  const topics = await Promise.all(logs.map(({ name }) => knownTopic(cluster, name)));
  const bounds = (bound: "lastStable" | "highWatermark") =>
    Promise.all(topics.map((topic) => listOffsets(cluster, topic, bound)));
  for (let tries = 0; tries < TRIES; tries++, await sleep(5)) {
    const ends = await bounds("lastStable");
    if (!isDeepStrictEqual(ends, await bounds("highWatermark"))) continue;
    for (const [index, log] of logs.entries()) await log.readTo(cluster, topics[index], ends[index]);
    return true;
  }
  return false;
}

function snapshotOf(logs: ReadonlyMap<string, Log>): Snapshot {
  const rows = (target: string): Multiset => logs.get(target)?.rows ?? new Map();
  return {
    query: () => Promise.reject(new Error("a topic answers no SQL")),
    count: async (target) => logs.get(target)?.count ?? 0,
    // A topic only grows.
    digest: async (target) => String(logs.get(target)?.count ?? 0),
    standing: async () => undefined,
    rows: async (target) => new Map(rows(target)),
  };
}

/** A new topic for each target, and one for the markers. */
export async function openTopics({ servers }: Ground, { inputs }: OutletOptions): Promise<Outlet<ScratchCluster>> {
  const kafka = await servers.kafka();
  const markers = `onceflow-chaos-${randomBytes(6).toString("hex")}`;
  const optionsOf = (target: string) =>
    inputs.flatMap(({ name, options }) => (name === target ? (options as TopicOptions) : []));
  const isWhole = ({ value, omit }: TopicOptions) => value === undefined && omit === undefined;
  const logs = new Map(inputs.map(({ name }) => [name, new Log(`${markers}-${name}`, optionsOf(name).every(isWhole))]));
  const configEntries = Object.entries(MARKER_CONFIG).map(([name, value]) => ({ name, value: String(value) }));
  const topics = [
    { topic: markers, numPartitions: 1, configEntries },
    ...[...logs].map(([target, { name }]) => {
      const wished = optionsOf(target).map(({ create }) => (typeof create === "object" && create.partitions) || 0);
      return { topic: name, numPartitions: Math.max(...wished) || PARTITIONS };
    }),
  ];
  const names = topics.map(({ topic }) => topic);
  const admin = kafka.client({ retries: 1 }).admin();
  const cluster = new Cluster({ brokers: kafka.direct });
  const inTurn = queue();

  async function close(): Promise<void> {
    cluster.close();
    for (const name of names) kafka.topics.delete(name);
    await Promise.allSettled([admin.deleteTopics({ topics: names })]);
    await admin.disconnect();
  }

  try {
    await admin.connect();
    await admin.createTopics({ topics, waitForLeaders: false });
    for (const name of names) await eventually(() => admin.fetchTopicOffsets(name));
  } catch (error) {
    await close();
    throw error;
  }
  for (const name of names) kafka.topics.add(name);

  return {
    place: (disturbed) => ({ brokers: disturbed ? kafka.proxied : kafka.direct, markers }),
    read: (use) =>
      inTurn(async () => {
        const steady = await catchUp(cluster, [...logs.values()]).catch((error) => {
          if (error.kind !== "passing") throw error;
        });
        return steady ? use(snapshotOf(logs)) : undefined;
      }),
    close,
  };
}
