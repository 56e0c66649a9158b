import { OnceflowError } from "../../data/errors.ts";
import { groupBy } from "../../data/tally.ts";
import { REQUEST_MS, SETTLE_MS } from "./admin.ts";
import type { Cluster, TopicInfo } from "./cluster.ts";
import { errorName, producerRefusal, Unsettled } from "./faults.ts";
import { createAPI, produceResponse, stockProduceApi, Writer } from "./library.ts";
import type { Link } from "./link.ts";
import { leaderless, partitionText } from "./offsets.ts";
import { type Address, addressText } from "./options.ts";
import { knownTopic } from "./topic.ts";

/** The record batches for one partition, in order. */
export interface Load {
  readonly topic: TopicInfo;
  readonly partition: number;
  readonly batches: readonly Buffer[];
}

interface Queue extends Load {
  acknowledged: number;
  sent: number;
}

type Entry = readonly [queue: Queue, batch: number];

const ALL_REPLICAS = -1;
/** A broker tells a repeated batch from a new one among a producer's last five. */
const IN_FLIGHT = 5;
const REQUEST_BYTES = 2 * 1024 * 1024;

/** The library's own request takes messages, and would build the batches itself. */
function produceRequest(transactionalId: string, entries: readonly Entry[]): Writer {
  const topics = groupBy(entries, ([queue]) => queue.topic.name);
  const writer = Writer.create().appendString(transactionalId).appendInt16(ALL_REPLICAS).appendInt32(REQUEST_MS);
  writer.appendArray(topics, (w, own) => {
    w.appendString(own[0][0].topic.name);
    w.appendArray(own, (w, [{ partition, batches }, batch]) => w.appendInt32(partition).appendBytes(batches[batch]));
  });
  return writer.appendTaggedFields();
}

const produceApi = createAPI<Parameters<typeof produceRequest>, ReturnType<typeof produceResponse>>(
  stockProduceApi.key,
  stockProduceApi.version,
  produceRequest,
  produceResponse,
);

/** A request takes one batch of a partition at most. The queues take turns, so that none is left for the end. */
function nextEntries(waiting: Queue[]): Entry[] {
  const entries: Entry[] = [];
  for (let left = waiting.length, bytes = 0; left > 0 && bytes < REQUEST_BYTES; left--) {
    const queue = waiting.shift() as Queue;
    bytes += queue.batches[queue.sent].length;
    entries.push([queue, queue.sent++]);
    if (queue.sent < queue.batches.length) waiting.push(queue);
  }
  return entries;
}

/** Sends a leader its batches. After a refusal it sends no more, and hears out what is under way. */
async function drain(cluster: Cluster, link: Link, id: string, queues: readonly Queue[]): Promise<void> {
  const waiting = [...queues];
  let failure: unknown;
  const send = async (entries: readonly Entry[]) => {
    const { responses, throttleTimeMs } = await link.send(produceApi, id, entries);
    const answers = new Map(
      responses.flatMap(({ name, partitionResponses }) =>
        partitionResponses.map((answer) => [partitionText(name, answer.index), answer] as const),
      ),
    );
    for (const [queue, batch] of entries) {
      const subject = partitionText(queue.topic.name, queue.partition);
      const { errorCode = -1, errorMessage } = answers.get(subject) ?? {};
      if (errorCode !== 0) failure ??= rejection(errorCode, subject, errorMessage);
      else if (batch === queue.acknowledged) queue.acknowledged++;
    }
    // A broker that enforces a quota stays silent for this long.
    if (throttleTimeMs > 0) await cluster.pause(throttleTimeMs);
  };
  const lane = async () => {
    while (waiting.length > 0 && !failure) {
      await send(nextEntries(waiting)).catch((error) => {
        failure ??= error;
      });
    }
  };
  await Promise.all(Array.from({ length: IN_FLIGHT }, lane));
  if (failure) throw failure;
}

/** The code of an error for records that the topic's settings rule out. */
export const REJECTED = "KAFKA_RECORDS_REJECTED";

function rejection(code: number, subject: string, detail: string | null | undefined): OnceflowError {
  const name = errorName(code);
  const what = `Kafka rejects records for ${subject} (${name})${detail ? `: ${detail.replace(/\.?$/, ".")}` : "."}`;
  if (name === "INVALID_TIMESTAMP") {
    // Time settles it: a record that has grown too old is refused by the next encoder.
    return new OnceflowError("passing", REJECTED, `${what} Check this machine's clock against the broker's.`);
  }
  if (["MESSAGE_TOO_LARGE", "RECORD_LIST_TOO_LARGE", "INVALID_RECORD"].includes(name)) {
    return new OnceflowError("fatal", REJECTED, what);
  }
  // To a producer this means damage on the way.
  if (name === "CORRUPT_MESSAGE") return new Unsettled(what);
  return producerRefusal(code, subject);
}

/** Writes batches that carry their sequence numbers, and follows leaders that move meanwhile. */
export async function produce(cluster: Cluster, transactionalId: string, loads: readonly Load[]): Promise<void> {
  const queues: Queue[] = loads.map((load) => ({ ...load, acknowledged: 0, sent: 0 }));
  const topics = new Map(loads.map(({ topic }) => [topic.name, topic]));
  let again = false;
  await cluster.settled(SETTLE_MS, async () => {
    for (const { name, id } of again ? [...topics.values()] : []) {
      const topic = await knownTopic(cluster, name, "Write");
      if (topic.id !== id) throw new OnceflowError("passing", "TARGET_CHANGED", `The topic "${name}" was re-created.`);
      topics.set(name, topic);
    }
    again = true;
    const leaderOf = ({ topic: { name }, partition }: Queue): Address => {
      const leader = topics.get(name)?.partitions[partition]?.leader;
      if (!leader) throw leaderless(name, partition);
      return leader;
    };
    const left = queues.filter((queue) => queue.acknowledged < queue.batches.length);
    for (const queue of left) queue.sent = queue.acknowledged;
    const drained = await Promise.allSettled(
      groupBy(left, (queue) => addressText(leaderOf(queue))).map(async (led) =>
        drain(cluster, cluster.link(leaderOf(led[0])), transactionalId, led),
      ),
    );
    const failures = drained.flatMap((result) => (result.status === "rejected" ? [result.reason] : []));
    if (failures.length > 0) throw failures.find((error) => !(error instanceof Unsettled)) ?? failures[0];
  });
}
