import type { Schema } from "../data/types.ts";
import type { Remember } from "../plan/plan.ts";
import { BAD_START } from "../sources/kafka/start-at.ts";
import { matchingTopics } from "../sources/kafka/topics.ts";
import type { Source } from "../sources/source.ts";
import { sourceOf } from "./feed.ts";
import { badLoad, type LoadOptions } from "./options.ts";
import { routesOf } from "./routes.ts";
import { sample } from "./sample.ts";
import { type Feed, feedOf } from "./shape.ts";
import { loadTargetOf } from "./targets.ts";

/** A load, and what was found before a start. */
export interface LoadParams extends LoadOptions {
  readonly feeds?: readonly Feed[];
}

export type Found = Readonly<Record<string, readonly Schema[]>>;

/** The topics that are sampled at once, each on connections of its own. */
const SAMPLED_AT_ONCE = 8;

async function topicsOf({ source }: LoadOptions, signal: AbortSignal): Promise<string[]> {
  if (source.kind !== "kafka" || source.topics === undefined) return [];
  for await (const topics of matchingTopics(source, source.topics, signal))
    if (topics.length > 0) return topics;
    else break;
  throw badLoad(
    `Kafka has no topic whose whole name matches ${source.topics}. Correct --topics, or create a topic first.`,
    "KAFKA_UNKNOWN_TOPIC",
  );
}

async function firstSchema(source: Source, signal: AbortSignal): Promise<Schema | undefined> {
  const [first] = await sample(source, 1, signal).catch((error) => {
    // A topic that joins later has no use for the start point. Where it is needed, the start reports it.
    if (error.code === BAD_START) return [];
    throw error;
  });
  return first?.decoded.found;
}

export async function prepare(
  load: LoadParams,
  found: Found,
  signal: AbortSignal,
  remember: Remember = (_, ask) => ask(),
): Promise<LoadParams> {
  const { source } = load;
  const routes = routesOf(
    load,
    await remember(`topics ${source.kind === "kafka" && source.topics}`, () => topicsOf(load, signal)),
  );
  const names = routes.map(({ table }) => table);
  const tables = await remember(
    `tables ${names}`,
    async () => (await loadTargetOf(load).describe?.(names, signal)) ?? [],
  );
  const declared =
    source.kind === "postgres" && tables[0]?.owned !== false
      ? [
          await remember(`columns ${source.name ?? source.table}`, async () =>
            (await import("../sources/postgres/relation.ts")).describeInput(source, signal),
          ),
        ]
      : [];
  const shaped = (index: number, schemas: readonly Schema[]) =>
    feedOf(routes[index], tables[index], [...declared, ...schemas], load);
  const feeds = routes.map(({ topic }, index) =>
    shaped(
      index,
      routes.length === 1 && topic === undefined ? Object.values(found).flat() : (found[`kafka:${topic}`] ?? []),
    ),
  );
  // Each schema that is found costs a start, and a start costs something for each table. Samples save all but one.
  const pending = feeds.length > 1 ? [...feeds.keys()].filter((index) => feeds[index].pending) : [];
  const sampleNext = async () => {
    for (let index = pending.pop(); index !== undefined; index = pending.pop()) {
      const records = sourceOf(load, feeds[index], undefined);
      const schema = await remember(`sample ${records.id}`, () => firstSchema(records, signal));
      if (schema) feeds[index] = shaped(index, [schema]);
    }
  };
  await Promise.all(Array.from({ length: SAMPLED_AT_ONCE }, sampleNext));
  return { ...load, feeds };
}

/** Resolves when other topics match than those that are being loaded. */
export async function topicsChanged({ source, feeds = [] }: LoadParams, signal: AbortSignal): Promise<void> {
  if (source.kind !== "kafka" || source.topics === undefined) return new Promise(() => undefined);
  const loaded = feeds.map(({ topic }) => topic).join();
  for await (const topics of matchingTopics(source, source.topics, signal)) if (topics.join() !== loaded) return;
}
