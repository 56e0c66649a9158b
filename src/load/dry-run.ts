import type { Batch } from "../data/batch.ts";
import type { Refusal } from "../data/errors.ts";
import { widen } from "../data/infer.ts";
import { takeColumn } from "../data/select.ts";
import type { Schema } from "../data/types.ts";
import type { TablePreview } from "../sinks/tables.ts";
import type { Source } from "../sources/source.ts";
import { sourceOf, targetOf } from "./feed.ts";
import type { LoadOptions } from "./options.ts";
import { prepare } from "./prepare.ts";
import { tableKey } from "./routes.ts";
import { type Sampled, sample } from "./sample.ts";
import type { Feed } from "./shape.ts";
import { loadTargetOf } from "./targets.ts";

/** What a load would do to one table. */
export interface Preview {
  readonly source: string;
  readonly table: string;
  /** The statements that would create or change the table. */
  readonly statements: readonly string[];
  /** The records in the sample. */
  readonly records: number;
  /** Those that would be dead letters, each reason with its count and its first origin. */
  readonly refusals: readonly { readonly reason: string; readonly count: number; readonly origin: string }[];
}

const SAMPLE = 1000;

/** What the load's steps make of a source's fields: their indexes, and the schema that the table gets. */
function projectionOf({ format, metadata }: Source, feed: Feed): { indexes: number[]; schema: Schema } {
  const fields = [...format.schema, ...metadata];
  const columns = new Map(feed.columns);
  const indexes = feed.pending ? [] : [...fields.keys()].filter((i) => !feed.dropped.includes(fields[i].name));
  return {
    indexes,
    schema: indexes.map((i) => ({ ...fields[i], name: columns.get(fields[i].name) ?? fields[i].name })),
  };
}

interface Tried {
  readonly feed: Feed;
  readonly source: Source;
  readonly parts: readonly Sampled[];
}

async function tableOf(load: LoadOptions, feed: Feed, schema: Schema, signal: AbortSignal): Promise<TablePreview> {
  const { name, options } = targetOf(load, feed);
  return loadTargetOf(load).preview?.({ name, options, schema }, signal) ?? { statements: [], check: () => [] };
}

async function previewOf(load: LoadOptions, { feed, source, parts }: Tried, signal: AbortSignal): Promise<Preview> {
  const { indexes, schema } = projectionOf(source, feed);
  const { statements, check } = await tableOf(load, feed, schema, signal);
  const reasons = new Map<string, { reason: string; count: number; origin: string }>();
  for (const { partition, records, decoded } of parts) {
    const { length, origins } = decoded.batch;
    const metadata = (records.metadata ?? []).map((column) => takeColumn(column, origins.subarray(0, length)));
    const all = [...decoded.batch.columns, ...metadata];
    const batch: Batch = { length, origins, columns: indexes.map((index) => all[index]) };
    const later = check(batch).map(({ row, reason }): Refusal => ({ row: origins[row], reason }));
    for (const { row, reason } of [...decoded.refused, ...later]) {
      const entry = reasons.get(reason) ?? {
        reason,
        count: 0,
        origin: source.origin(partition, records.positions[row]),
      };
      reasons.set(reason, { ...entry, count: entry.count + 1 });
    }
  }
  const records = parts.reduce((sum, part) => sum + part.records.count, 0);
  const refusals = [...reasons.values()].sort((a, b) => b.count - a.count);
  return { source: source.id, table: feed.table, statements, records, refusals };
}

/** Together the statements are one script: a table that topics share is defined once, for all, and so is a schema. */
async function previewsOf(load: LoadOptions, all: readonly Tried[], signal: AbortSignal): Promise<Preview[]> {
  const previews: Preview[] = [];
  const said = new Set<string>();
  for (const tried of all) {
    const preview = await previewOf(load, tried, signal);
    const sharing = all.filter(({ feed }) => !feed.pending && tableKey(feed.table) === tableKey(tried.feed.table));
    let { statements } = preview;
    if (sharing.length > 1) {
      const schema = sharing.map(({ source, feed }) => projectionOf(source, feed).schema).reduce(widen);
      statements = tried === sharing[0] ? (await tableOf(load, tried.feed, schema, signal)).statements : [];
    }
    previews.push({ ...preview, statements: statements.filter((sql) => !said.has(sql)) });
    for (const sql of statements) said.add(sql);
  }
  return previews;
}

/**
 * Reads a sample of each topic or path from its start point, and tells what a load would do. It writes nothing, so
 * it cannot tell what the database's constraints and triggers would refuse.
 */
export async function dryRun(
  load: LoadOptions,
  signal: AbortSignal = new AbortController().signal,
): Promise<Preview[]> {
  const found: Record<string, Schema[]> = {};
  for (;;) {
    const settled: Tried[] = [];
    const { feeds = [] } = await prepare(load, found, signal);
    for (const feed of feeds) {
      const source = sourceOf(load, feed, undefined);
      const parts = await sample(source, SAMPLE, signal);
      const known = (found[source.id] ?? []).map((schema) => JSON.stringify(schema));
      const asked = parts.flatMap(({ decoded }) => (decoded.found ? [decoded.found] : []));
      const fresh = asked.filter((schema) => !known.includes(JSON.stringify(schema)));
      if (fresh.length === 0) settled.push({ feed, source, parts });
      else found[source.id] = [...(found[source.id] ?? []), ...fresh];
    }
    if (settled.length === feeds.length) return previewsOf(load, settled, signal);
  }
}
