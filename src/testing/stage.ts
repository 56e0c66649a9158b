import { OnceflowError } from "../data/errors.ts";
import { json } from "../data/formats/json/json.ts";
import { rowJson } from "../data/render.ts";
import { batchOf } from "../data/values.ts";
import type { Pipeline } from "../plan/plan.ts";
import type { Sink } from "../sinks/sink.ts";
import type { Source } from "../sources/source.ts";
import { MemorySink, type MemorySinkOptions } from "./memory-sink.ts";
import { MemorySource, type MemorySourceOptions } from "./memory-source.ts";
import { withConnectors } from "./swap.ts";

/** Records as text in the source's format, or as rows of the values that user functions see. */
export type TestRecords = readonly (string | object)[];

export interface StageOptions extends Pick<MemorySinkOptions, "refuse" | "refuseLate"> {
  /** The records of the only source, or of each by its id or the id's end, such as the topic. */
  readonly input: TestRecords | Readonly<Record<string, TestRecords>>;
  readonly params?: unknown;
  /** Records are dealt to this many partitions in turn. Default: 1. */
  readonly partitions?: number;
  /** The most records in a batch. */
  readonly batchSize?: number;
}

export interface Output {
  /** By the target's name. */
  readonly tables: Readonly<Record<string, Record<string, unknown>[]>>;
  readonly deadLetters: readonly { step: string; origin: string; reason: string; payload: string }[];
}

/** How the stand-ins are made. */
export interface Props {
  source(options: MemorySourceOptions<unknown>): MemorySource<unknown>;
  sink(options: MemorySinkOptions): MemorySink;
}

export const MEMORY: Props = {
  source: (options) => new MemorySource(options),
  sink: (options) => new MemorySink(options),
};

/** Runs of this many records share a partition, so that batches can hold more than one. */
const RUN = 4;

function recordsFor({ id }: Source, input: StageOptions["input"], only: boolean): TestRecords {
  const named = Object.entries(input).find(
    ([name]) => id === name || id.endsWith(`:${name}`) || id.endsWith(`/${name}`),
  );
  const records = Array.isArray(input) ? only && input : (named?.[1] as TestRecords);
  if (records) return records;
  throw new OnceflowError("usage", "NO_INPUT", `No input is given for ${id}. Pass input: { "${id}": [ … ] }.`);
}

function sinkKey({ kind, key }: Sink): string {
  return `${kind} ${key}`;
}

/** Stand-ins in memory for all of a pipeline's connectors. The first sink leads, and the others follow. */
export class Stage {
  readonly sources = new Map<string, MemorySource<unknown>>();
  readonly sinks: MemorySink[];
  readonly #pipeline: Pipeline;
  readonly #sinkKeys: string[];
  readonly #tables: [string, MemorySink][];

  constructor(pipeline: Pipeline, options: StageOptions, props: Props = MEMORY) {
    const { refuse, refuseLate } = options;
    const { nodes } = pipeline.plan(options.params, { workers: 1, optimize: false });
    const sources = nodes.flatMap((node) => (node.kind === "source" ? node.source : []));
    const targets = nodes.flatMap((node) => (node.kind === "sink" ? node.target : []));
    this.#pipeline = pipeline;
    for (const source of sources)
      this.sources.set(
        source.id,
        standIn(source, recordsFor(source, options.input, sources.length === 1), options, props),
      );
    this.#sinkKeys = [...new Set(targets.map(({ sink }) => sinkKey(sink)))];
    this.sinks = this.#sinkKeys.map((_, i) =>
      props.sink({ name: `${i}`, role: i === 0 ? "lead" : "follower", refuse, refuseLate }),
    );
    this.#tables = targets.map(({ name, sink }) => [name, this.#sinkFor(sink)]);
  }

  /** The pipeline on these stand-ins, each reached through `via`. */
  pipeline(via = { source: (source: Source) => source, sink: (sink: Sink) => sink }): Pipeline {
    const sinks = new Map(this.sinks.map((sink) => [sink, via.sink(sink as Sink)]));
    return withConnectors(this.#pipeline, {
      source: ({ id }) => via.source(this.sources.get(id) as Source),
      target: ({ name, sink }) => ({ name, options: undefined, sink: sinks.get(this.#sinkFor(sink)) as Sink }),
    });
  }

  /** A name that several sinks use is followed by the number of the sink, from the second on: `orders#1`. */
  get output(): Output {
    const tables = this.#tables.map(([name, sink]) => {
      const first = this.#tables.find(([other]) => other === name)?.[1] === sink;
      return [first ? name : `${name}#${sink.key}`, sink.rows(name)];
    });
    const deadLetters = this.sinks[0].deadLetters.map((letter) => ({
      ...letter,
      payload: new TextDecoder().decode(letter.payload),
    }));
    return { tables: Object.fromEntries(tables), deadLetters };
  }

  #sinkFor(sink: Sink): MemorySink {
    return this.sinks[this.#sinkKeys.indexOf(sinkKey(sink))];
  }
}

function standIn(source: Source, records: TestRecords, { partitions = 1, batchSize }: StageOptions, props: Props) {
  const fields = [...source.format.schema, ...source.metadata];
  const asSent = source.metadata.length === 0 && records.every((record) => typeof record === "string");
  const memory = props.source({ name: source.id, format: asSent ? source.format : json(fields), batchSize });
  const render = asSent ? undefined : rowJson(fields);
  for (const [i, record] of records.entries()) {
    const text = typeof record === "string" ? record : (render?.(batchOf(fields, [record]), 0) as string);
    memory.append([text], `${Math.floor(i / RUN) % partitions}`);
  }
  return memory;
}
