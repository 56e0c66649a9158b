import { spawn } from "node:child_process";
import { once } from "node:events";
import { pipeline } from "node:stream/promises";
import kafkajs from "kafkajs";
import { textBlocks } from "./lines.ts";
import type { Bench } from "./work.ts";

export const PARTITIONS = 4;
/** Parts binary records on their way to kcat. */
export const DELIMITER = Buffer.from("<next record>");
const BLOCK = 5000;

export interface Input {
  /** Stands for these very records. With `--keep`, an input that has one is made only once. */
  readonly name?: string;
  readonly records: number;
  /** Records are dealt to the partitions in turn. */
  record(index: number): string | Uint8Array;
  readonly codec?: "zstd";
}

let topics = 0;

export async function withAdmin<Value>(
  { brokers }: Bench,
  use: (admin: kafkajs.Admin) => Promise<Value>,
): Promise<Value> {
  const admin = new kafkajs.Kafka({ brokers, logLevel: kafkajs.logLevel.NOTHING }).admin();
  await admin.connect();
  return use(admin).finally(admin.disconnect);
}

/** A new topic, which is deleted when the work ends unless it is given a name. */
export async function createTopic(bench: Bench, name?: string, numPartitions = PARTITIONS): Promise<string> {
  const topic = name ?? `bench-${process.pid}-${Date.now()}-${++topics}`;
  const wanted = { topics: [{ topic, numPartitions }], waitForLeaders: false };
  await withAdmin(bench, (admin) => admin.createTopics(wanted));
  if (!name) bench.defer(() => withAdmin(bench, (admin) => admin.deleteTopics({ topics: [topic] })));
  return topic;
}

/** Has kcat produce all that `chunks` holds. */
export async function produce(
  { brokers }: Bench,
  topic: string,
  flags: readonly string[],
  chunks: Iterable<string | Buffer> | AsyncIterable<string | Buffer>,
): Promise<void> {
  const args = ["-P", "-b", brokers.join(), "-t", topic, "-X", "enable.idempotence=true", ...flags];
  const kcat = spawn("kcat", args, { stdio: ["pipe", "inherit", "inherit"] });
  await once(kcat, "spawn").catch(() => Promise.reject(new Error("The benchmark produces with kcat. Install it.")));
  const [[code]] = await Promise.all([once(kcat, "exit"), pipeline(chunks, kcat.stdin)]);
  if (code !== 0) throw new Error(`kcat ended with ${code}.`);
}

function* binaryBlocks(count: number, record: (index: number) => Uint8Array): Generator<Buffer> {
  for (let index = 0; index < count; ) {
    const parts: Uint8Array[] = [];
    while (index < count && parts.length < 2 * BLOCK) parts.push(record(index++), DELIMITER);
    yield Buffer.concat(parts);
  }
}

function holds(bench: Bench, topic: string, records: number): Promise<boolean> {
  return withAdmin(bench, async (admin) => {
    if (!(await admin.listTopics()).includes(topic)) return false;
    const held = (await admin.fetchTopicOffsets(topic)).reduce((sum, { high, low }) => sum + +high - +low, 0);
    if (held === records) return true;
    throw new Error(`The kept topic ${topic} holds ${held} records. Unless it is being filled, delete it.`);
  });
}

export async function fillTopic(bench: Bench, { name, records, record, codec }: Input): Promise<string> {
  const kept = bench.keep && name ? `bench-${name}-${records}` : undefined;
  if (kept && (await holds(bench, kept, records))) return kept;
  const topic = await createTopic(bench, kept);
  const binary = typeof record(0) !== "string";
  let size = 0;
  for (let partition = 0; partition < PARTITIONS; partition++) {
    const count = Math.ceil((records - partition) / PARTITIONS);
    const own = (index: number) => {
      const made = record(partition + PARTITIONS * index);
      size += made.length;
      return made as string & Uint8Array;
    };
    const flags = ["-p", `${partition}`, ...(binary ? ["-D", `${DELIMITER}`] : []), ...(codec ? ["-z", codec] : [])];
    await produce(bench, topic, flags, (binary ? binaryBlocks : textBlocks)(count, own));
  }
  const each = (size / records).toFixed(1);
  bench.say(`${records.toLocaleString("en")} records of ${each} bytes in ${PARTITIONS} partitions`);
  return topic;
}
