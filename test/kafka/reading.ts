import type { Format, Records } from "../../src/data/formats/format.ts";
import { valueReader } from "../../src/data/values.ts";
import { type KafkaOptions, kafka } from "../../src/sources/kafka/kafka.ts";
import type { KafkaPosition } from "../../src/sources/kafka/position.ts";
import type { Backlog, Positions, Source } from "../../src/sources/source.ts";
import { until } from "../support/poll.ts";
import { releaseAfterTest, uniqueName } from "../support/scratch.ts";

/** These tests look at records before they are decoded. */
export const undecoded: Format = {
  schema: [],
  decoder() {
    throw new Error("Not decoded here.");
  },
};

export interface Seen {
  readonly offset: number;
  readonly value: string;
  readonly refused?: string;
  readonly [field: string]: unknown;
}

export function listRecords(source: Pick<Source, "metadata">, groups: Iterable<Records>): Seen[] {
  const readers = source.metadata.map(valueReader);
  return [...groups].flatMap(({ count, bytes, starts, ends, positions, refused, metadata = [] }) =>
    Array.from({ length: count }, (_, row) => ({
      ...Object.fromEntries(source.metadata.map(({ name }, i) => [name, readers[i](metadata[i], row)])),
      offset: positions[row],
      value: Buffer.from(bytes.buffer, bytes.byteOffset + starts[row], ends[row] - starts[row]).toString(),
      refused: refused?.find((refusal) => refusal.row === row)?.reason,
    })),
  );
}

export interface OpenOptions extends Partial<KafkaOptions<unknown>> {
  readonly until?: "end" | "follow";
  readonly memo?: Map<string, unknown>;
}

/** Connects as the engine does, and collects what is read. */
export async function open(topic: { name: string; brokers: string[] }, options: OpenOptions = {}) {
  const source = kafka({ brokers: topic.brokers, topic: topic.name, format: undecoded, ...options });
  const abort = new AbortController();
  const pipeline = uniqueName();
  releaseAfterTest(() => abort.abort());
  const { until: stop = "end", memo = new Map() } = options;
  const notices: string[] = [];
  const notice = (code: string) => void notices.push(code);
  const session = await source.connect({ pipeline, until: stop, memo, signal: abort.signal, notice });
  const unpack = await source.unpacker();
  const records: (Seen & { readonly partition: number })[] = [];
  const positions: Record<string, KafkaPosition> = {};
  const backlog: Record<string, Backlog> = {};
  /** Each piece's partition and size, and how the partitions stood when it came. */
  const pieces: { partition: string; bytes: number; backlog: Record<string, Backlog> }[] = [];

  async function read(from?: Positions<KafkaPosition>): Promise<void> {
    Object.assign(positions, from ?? (await session.inspect(undefined)).positions);
    for await (const event of session.read({ ...positions })) {
      if (event.kind === "backlog") Object.assign(backlog, event.partitions);
      else positions[event.partition] = event.position as KafkaPosition;
      if (event.kind !== "piece") continue;
      pieces.push({ partition: event.partition, bytes: event.piece.bytes.length, backlog: { ...backlog } });
      const piece = structuredClone(event.piece, { transfer: [event.piece.bytes.buffer as ArrayBuffer] });
      for (const seen of listRecords(source, unpack(piece))) records.push({ partition: +event.partition, ...seen });
    }
  }

  /** Reads in the background. `failure` is what ended it, and `until` fails as soon as there is one. */
  function follow(from?: Positions<KafkaPosition>) {
    let failed: unknown;
    const failure = read(from).catch((error) => {
      failed = error;
      return error;
    });
    const ask = (holds: () => unknown) => () => (failed ? Promise.reject(failed) : holds());
    return { failure, until: (holds: () => unknown) => until(String(holds), ask(holds)) };
  }

  const values = () => records.map(({ value }) => value);
  return { session, pipeline, abort, notices, records, values, positions, backlog, pieces, read, follow };
}

/** Reads to the end, and closes. */
export async function readAll(
  topic: { name: string; brokers: string[] },
  from?: Positions<KafkaPosition>,
  options?: OpenOptions,
) {
  const reading = await open(topic, options);
  await reading.read(from);
  await reading.session.close();
  return reading;
}

/** The position at an offset of a topic's only partition. */
export async function positionAt(topic: { name: string; brokers: string[] }) {
  const { session } = await open(topic);
  const { positions } = await session.inspect(undefined);
  await session.close();
  return (offset: number) => ({ 0: { ...positions[0], offset } });
}

/** JSON records with the ids `from` up to `to`. */
export function numbered(from: number, to: number, pad = ""): string[] {
  return Array.from({ length: to - from }, (_, i) => JSON.stringify(pad ? { id: from + i, pad } : { id: from + i }));
}
