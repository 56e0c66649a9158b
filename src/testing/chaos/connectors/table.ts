import { hash } from "node:crypto";
import { OnceflowError } from "../../../data/errors.ts";
import type { Pipeline } from "../../../plan/plan.ts";
import { duckdb, withLibrary } from "../../../sinks/duckdb/duckdb.ts";
import { folder } from "../../../sinks/files/files.ts";
import { http } from "../../../sinks/http/http.ts";
import type { PluginTable } from "../../../sinks/idempotent/options.ts";
import { kafkaSink } from "../../../sinks/kafka/kafka.ts";
import { postgres } from "../../../sinks/postgres/postgres.ts";
import type { Sink, SinkInput, Target } from "../../../sinks/sink.ts";
import { file } from "../../../sources/file/file.ts";
import { kafka } from "../../../sources/kafka/kafka.ts";
import { type KafkaPosition, NO_EPOCH } from "../../../sources/kafka/position.ts";
import type { Source } from "../../../sources/source.ts";
import type { ScratchFolder } from "./folder.ts";
import type { ScratchCluster, ScratchDatabase, ScratchTopic, SinkKind, SourceKind, StandIns } from "./kinds.ts";

// A source touches the world in `connect` alone. The rest is pure, and keeps its metadata fields and origins.

const KAFKA: SourceKind<ScratchTopic> = {
  name: "kafka",
  fits: ({ id }) => id.startsWith("kafka:"),
  standIn: (source, place) => ({ ...source, connect: (kafka({ ...place, format: source.format }) as Source).connect }),
  rewind: (start) =>
    Object.fromEntries(
      Object.entries(start).map(([name, at]) => [name, { ...(at as KafkaPosition), offset: 0, epoch: NO_EPOCH }]),
    ),
  open: async (ground, source) => (await import("./topic.ts")).openTopic(ground, source.origin),
};

const FILE: SourceKind<string> = {
  name: "file",
  fits: ({ id }) => id.startsWith("file:"),
  standIn: (source, path) => ({ ...source, connect: (file({ path, format: source.format }) as Source).connect }),
  open: async (ground) => (await import("./lines.ts")).openLines(ground),
};

const POSTGRES: SinkKind<ScratchDatabase> = {
  name: "postgres",
  fits: ({ sink }) => sink.kind === "postgres",
  standIn: (target, { url }) => ({ ...target, sink: postgres(url).table(target.name).sink }),
  open: async (ground, options) => (await import("./database.ts")).openDatabase(ground, options),
};

const TOPICS: SinkKind<ScratchCluster> = {
  name: "kafka",
  fits: ({ sink }) => sink.kind === "kafka",
  appends: true,
  standIn(target, { brokers, markers }) {
    const { sink } = kafkaSink({ brokers, markers, name: markers }).topic(target.name);
    // All outputs share one cluster, so each has topics of its own behind the targets' names.
    const scratch = (input: SinkInput) => ({ ...input, name: `${markers}-${input.name}` });
    const connect: Sink["connect"] = (context) => sink.connect({ ...context, inputs: context.inputs.map(scratch) });
    return { ...target, sink: { ...sink, connect } };
  },
  open: async (ground, options) => (await import("./topic-output.ts")).openTopics(ground, options),
};

const FILES: SinkKind<ScratchFolder> = {
  name: "files",
  fits: ({ sink }) => sink.kind === "files",
  // The audit reads each file by itself, so it must hold whole rows.
  standIn: (target, { path }) => ({
    ...target,
    sink: folder(path).jsonl(target.name).sink,
    options: { ...(target.options as object), keepPartitionFields: true },
  }),
  open: async (ground) => (await import("./folder.ts")).openFolder(ground),
};

const REQUESTS: SinkKind<{ readonly url: string }> = {
  name: "http",
  fits: ({ sink }) => sink.kind === "http",
  gradual: true,
  standIn({ name, options, changes }, { url }) {
    const { maxRows, maxBytes, concurrency } = (options as PluginTable).plugin;
    return http({ url, name, key: changes?.key, batch: maxRows > 1 ? maxRows : undefined, maxBytes, concurrency });
  },
  open: async () => (await import("./requests.ts")).openReceiver(),
};

const DUCKDB: SinkKind<string> = {
  name: "duckdb",
  fits: ({ sink }) => sink.kind === "duckdb",
  standIn: (target, path) => ({ ...target, sink: duckdb(path).table(target.name).sink }),
  open: async (ground, options) => (await withLibrary(() => import("./duckdb.ts"))).openFile(ground, options),
};

const SOURCES: readonly SourceKind[] = [KAFKA, FILE];
const SINKS: readonly SinkKind[] = [POSTGRES, DUCKDB, TOPICS, FILES, REQUESTS];

/** For asking a plugin's stand-ins whether they know a connector. What they give for it is never connected. */
const NOWHERE = { brokers: [], topic: "none", group: "none", url: "" };

function standInsOf(pipeline: Pipeline): StandIns {
  return (pipeline as { standIns?: StandIns }).standIns ?? {};
}

function refusal(what: string, known: readonly { name: string }[]): OnceflowError {
  const message =
    `The harness has no scratch version of ${what}, and will not touch the real one. ` +
    `It knows ${known.map(({ name }) => name).join(" and ")}. For a plugin, give the pipeline standIns.`;
  return new OnceflowError("usage", "CHAOS_CANNOT_SWAP", message);
}

export function sourceKindOf(pipeline: Pipeline, source: Source): SourceKind {
  const own = standInsOf(pipeline).source;
  if (own?.(source, NOWHERE)) return { ...KAFKA, standIn: own, rewind: undefined } as SourceKind;
  const kind = SOURCES.find(({ fits }) => fits(source));
  if (kind) return kind;
  throw refusal(`the source ${source.id}`, SOURCES);
}

export function sinkKindOf(pipeline: Pipeline, target: Target): SinkKind {
  const own = standInsOf(pipeline).target;
  if (own?.(target, NOWHERE)) return { ...POSTGRES, standIn: own } as SinkKind;
  const kind = SINKS.find(({ fits }) => fits(target));
  if (kind) return kind;
  throw refusal(`the target ${target.sink.kind}:${target.name}`, SINKS);
}

/** Tells sinks apart without their keys, which may hold secrets. */
export function sinkId({ kind, key }: Sink): string {
  return `${kind} ${hash("sha256", String(key)).slice(0, 12)}`;
}
