import { type DeclaredPipeline, pipeline, type Sources } from "../plan/pipeline.ts";
import type { Stream } from "../plan/stream.ts";
import { sourceOf, targetOf } from "./feed.ts";
import type { LoadOptions } from "./options.ts";
import { type LoadParams, prepare, topicsChanged } from "./prepare.ts";
import { metadataOf, relays } from "./records.ts";
import { checkLoad, routesOf } from "./routes.ts";
import { feedOf } from "./shape.ts";

function declare(p: Sources, params: LoadParams): void {
  const { source } = params;
  const set = source.kind === "kafka" ? source.topics : undefined;
  const feeds = params.feeds ?? routesOf(params, []).map((route) => feedOf(route, undefined, [], params));
  const carried = relays(params) ? Object.values(metadataOf(params)) : [];
  for (const feed of feeds) {
    const records = sourceOf(params, feed, set);
    // The fields are known only now, so the stream has no type that could check their names.
    let rows = p.from(records) as Stream<object>;
    // A table is made from its first records, together with its key. Until then there is no row to delete.
    if (feed.pending) rows = (records.format.changes ? rows.withoutDeletes() : rows).select(...(carried as never[]));
    else if (feed.dropped.length > 0) rows = rows.drop(...(feed.dropped as never[]));
    if (!feed.pending && feed.columns.length > 0)
      rows = rows.rename(Object.fromEntries(feed.columns) as Record<never, never>);
    rows.to(targetOf(params, feed));
  }
}

/** What `onceflow load` runs, with its arguments as the parameters. */
export const loader: DeclaredPipeline<LoadParams> = pipeline("load", declare, { prepare, outdated: topicsChanged });

/**
 * The pipeline of `onceflow load`: it takes its schemas from the tables, and creates those that are missing.
 *
 * @example
 * export default load("shop", {
 *   source: { kind: "kafka", brokers: ["localhost:9092"], topics: "shop\\.public\\.(.+)" },
 *   target: process.env.DATABASE_URL,
 *   table: "{1}",
 *   format: "debezium",
 * });
 */
export function load(name: string, options: LoadOptions): DeclaredPipeline<Pick<LoadParams, "feeds"> | undefined> {
  checkLoad(options);
  type Prepared = Pick<LoadParams, "feeds"> | undefined;
  // Only the feeds go to the workers, since options may hold functions.
  return pipeline<Prepared>(name, (p, prepared) => declare(p, { ...options, feeds: prepared?.feeds }), {
    prepare: async (_, found, signal, remember) => ({ feeds: (await prepare(options, found, signal, remember)).feeds }),
    outdated: (prepared, signal) => topicsChanged({ ...options, feeds: prepared?.feeds }, signal),
  });
}
