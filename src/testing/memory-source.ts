import { checkLimits } from "../clients/calls.ts";
import type { Format } from "../data/formats/format.ts";
import { Bell } from "../runtime/bell.ts";
import { abortable } from "../runtime/clock.ts";
import { type Packed, packRecords, unpackRecords } from "../sources/records.ts";
import type { Backlog, Positions, Source, SourceContext, SourceEvent, SourceSession } from "../sources/source.ts";

export interface MemorySourceOptions<Row> {
  readonly format: Format<Row>;
  /** Tells sources apart. Default: `input`. */
  readonly name?: string;
  /** The records of partition `0`, or of each named partition, as text. */
  readonly records?: readonly string[] | Readonly<Record<string, readonly string[]>>;
  /** The most records in a piece. Default: 1,000. */
  readonly batchSize?: number;
  /** Whether its end closes all windows, as a file's does. Default: true. */
  readonly drains?: boolean;
}

/**
 * A source for tests. It reads records in the order in which they were appended, across partitions too, so
 * a run does not depend on the batch size. It ends with its records unless the run follows.
 */
export class MemorySource<Row> implements Source<Row, number, Packed> {
  readonly id: string;
  readonly format: Format<Row>;
  readonly metadata = [];
  readonly floodScope = "source";
  readonly drains: boolean;
  readonly row?: Row;
  /** What the engine acknowledged last. */
  acknowledged: Positions<number> = {};
  batchSize: number;
  readonly #log: { readonly partition: string; readonly offset: number; readonly text: string }[] = [];
  readonly #ends = new Map<string, number>();
  readonly #appended = new Bell();

  constructor({ format, name = "input", records = {}, batchSize = 1000, drains = true }: MemorySourceOptions<Row>) {
    checkLimits("The memory source", { batchSize });
    this.id = `memory:${name}`;
    this.format = format;
    this.batchSize = batchSize;
    this.drains = drains;
    for (const [partition, texts] of Object.entries(Array.isArray(records) ? { 0: records } : records)) {
      this.append(texts, partition);
    }
  }

  /** With no records this only adds the partition. */
  append(texts: readonly string[], partition = "0"): void {
    const first = this.#ends.get(partition) ?? 0;
    for (const [i, text] of texts.entries()) this.#log.push({ partition, offset: first + i, text });
    this.#ends.set(partition, first + texts.length);
    this.#appended.ring();
  }

  origin(partition: string, position: number): string {
    return `${this.id}[${partition}]@${position}`;
  }

  async unpacker() {
    return unpackRecords;
  }

  async connect({ until, signal }: SourceContext): Promise<SourceSession<number, Packed>> {
    const finite = until !== "follow";
    const read = { done: 0, at: 0 };
    return {
      finite,
      inspect: async (positions = {}) => {
        const left = [...this.#ends].map(([partition, end]) => [partition, end - (positions[partition] ?? 0)]);
        return { conflicts: [], positions, lag: { unit: "records", partitions: Object.fromEntries(left) } };
      },
      read: (from) => this.#read(from, read, finite, signal),
      acknowledge: async (positions) => {
        this.acknowledged = positions;
      },
      progress: () => ({ unit: "records", done: read.done, left: this.#log.length - read.at }),
      close: async () => undefined,
    };
  }

  async *#read(
    from: Positions<number>,
    read: { done: number; at: number },
    finite: boolean,
    signal: AbortSignal,
  ): AsyncIterable<SourceEvent<number, Packed>> {
    const positions = new Map(Object.entries(from));
    const announced = new Map<string, Backlog>();
    const rest = finite && this.drains ? "finished" : "caught-up";
    for (;;) {
      const changes = [...this.#ends]
        .map(([partition, end]) => [partition, (positions.get(partition) ?? 0) < end ? "behind" : rest] as const)
        .filter(([partition, backlog]) => announced.get(partition) !== backlog);
      if (changes.length > 0) {
        for (const [partition, backlog] of changes) announced.set(partition, backlog);
        yield { kind: "backlog", partitions: Object.fromEntries(changes) };
        continue;
      }
      const log = this.#log;
      while (read.at < log.length && log[read.at].offset < (positions.get(log[read.at].partition) ?? 0)) read.at++;
      if (read.at === log.length) {
        if (finite) return;
        await abortable(signal, this.#appended.wait());
        continue;
      }
      const { partition, offset } = log[read.at];
      const texts: string[] = [];
      while (texts.length < this.batchSize && log[read.at]?.partition === partition) texts.push(log[read.at++].text);
      read.done += texts.length;
      positions.set(partition, offset + texts.length);
      yield { kind: "piece", partition, position: offset + texts.length, piece: packRecords(texts, offset) };
    }
  }
}
