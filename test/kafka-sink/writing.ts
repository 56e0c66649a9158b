import { execFile } from "node:child_process";
import { promisify } from "node:util";
import type { Schema } from "../../src/data/types.ts";
import { batchOf } from "../../src/data/values.ts";
import type { Checkpoint } from "../../src/sinks/ledger.ts";
import type { Encoded, SinkSession, Target } from "../../src/sinks/sink.ts";
import { releaseAfterTest } from "../support/scratch.ts";

export interface Stored {
  readonly partition: number;
  readonly timestamp: number;
  /** As `name=value,name=NULL`. */
  readonly headers: string;
  readonly key: string | null;
  readonly value: string | null;
}

interface Readable {
  readonly name: string;
  readonly brokers: readonly string[];
}

/** A topic's records as librdkafka reads them, partition by partition. */
export async function kcat(topic: Readable, isolation = "read_committed", encoding: BufferEncoding = "utf8") {
  const settings = [`isolation.level=${isolation}`, "fetch.wait.max.ms=5", "check.crcs=true"].flatMap((s) => ["-X", s]);
  const args = ["-C", "-e", "-q", "-b", topic.brokers.join(), "-t", topic.name, "-f", "%p %T %K %S %h\\n%k%s"];
  const options = { encoding: "buffer", maxBuffer: 2 ** 28, timeout: 45_000 } as const;
  const { stdout } = await promisify(execFile)("kcat", [...args, ...settings], options);
  const records: Stored[] = [];
  for (let at = 0; at < stdout.length; ) {
    const end = stdout.indexOf("\n", at);
    const [partition, timestamp, keySize, valueSize, ...headers] = stdout.toString(encoding, at, end).split(" ");
    at = end + 1;
    const [key, value] = [Number(keySize), Number(valueSize)].map((size) => {
      at += Math.max(0, size);
      return size < 0 ? null : stdout.toString(encoding, at - size, at);
    });
    records.push({
      partition: Number(partition),
      timestamp: Number(timestamp),
      headers: headers.join(" "),
      key,
      value,
    });
  }
  return records.sort((a, b) => a.partition - b.partition);
}

export const valuesIn = async (topic: Readable, isolation?: string) =>
  (await kcat(topic, isolation)).map(({ value }) => value);

/** Checkpoint n, whose parent is n - 1. */
export const checkpoint = (n: number): Checkpoint => ({
  id: `c${n}`,
  parent: n > 1 ? `c${n - 1}` : undefined,
  epoch: n,
});

/** A session that has been connected, as by `status`. */
export async function connected(target: Target, schema: Schema, pipeline: string, shard = 0) {
  const inputs = [{ name: target.name, options: target.options, schema }];
  const { signal } = new AbortController();
  const session = await target.sink.connect({ pipeline, shard, inputs, signal, notice() {} });
  releaseAfterTest(() => session.close());
  return session as Required<SinkSession>;
}

/** A session that has been opened, as by a run. */
export async function opened(target: Target, schema: Schema, pipeline: string, shard = 0) {
  const session = await connected(target, schema, pipeline, shard);
  await session.inspect();
  const { recipes = [] } = await session.open("follower");
  const encode = await target.sink.encoder?.({ name: target.name, options: target.options, schema }, recipes[0]);
  /** Stages and prepares. `refused` has the reasons of both the encoder and the session. */
  async function stage(n: number, ...writes: (readonly object[])[]) {
    const transaction = session.begin(checkpoint(n));
    const encoded = writes.map((rows) => encode?.(batchOf(schema, rows)) as Encoded);
    for (const { chunk } of encoded) await transaction.write(0, chunk);
    const refused = [...encoded.flatMap((one) => one.refused), ...(await transaction.prepare())];
    return { refused, commit: () => transaction.commit() };
  }
  async function write(n: number, ...writes: (readonly object[])[]) {
    const { refused, commit } = await stage(n, ...writes);
    await commit();
    return refused;
  }
  return { session, stage, write };
}

export const ID: Schema = [{ name: "id", type: { kind: "int32" }, nullable: false, optional: false }];
export const ids = (from: number, to: number) => Array.from({ length: to - from }, (_, i) => ({ id: from + i }));
export const texts = (from: number, to: number) => ids(from, to).map((row) => JSON.stringify(row));
