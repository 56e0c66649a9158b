import type { RecordFields } from "../sinks/tables.ts";
import type { LoadOptions, TableSettings } from "./options.ts";
import type { Feed } from "./shape.ts";
import { SCHEMES } from "./targets.ts";

/** The metadata that carries a record's other parts beside its value, unless the user has named fields for them. */
const CARRIED = { keyBytes: "$key", headers: "$headers", timestamp: "$timestamp" };

export const keepsRecords = ({ target }: LoadOptions) =>
  typeof target === "string" && SCHEMES.some((scheme) => scheme.keepsRecords && scheme.pattern.test(target));

/** It goes from records with keys and headers to others. */
export const relays = (load: LoadOptions) => load.source.kind === "kafka" && keepsRecords(load);

export function metadataOf(load: LoadOptions): Readonly<Record<string, string>> {
  return { ...(relays(load) && CARRIED), ...load.metadata };
}

function reshapes({ metadata }: LoadOptions, settings: TableSettings): boolean {
  const { key, rename, paths, exclude, newFields } = settings;
  return [metadata, key, rename, paths, exclude, newFields].some((asked) => Object.keys(asked ?? {}).length > 0);
}

/** Whether values pass as bytes when no format is named: nothing asks for their fields. */
export function copiesValues(load: LoadOptions, own: TableSettings): boolean {
  return relays(load) && !reshapes(load, load) && !reshapes(load, own);
}

/** The same before any record has been seen, since a start writes the outbox by it. */
export function recordFields(load: LoadOptions, feed: Feed): RecordFields | undefined {
  if (!keepsRecords(load)) return undefined;
  const raw = feed.format === "bytes" || feed.format === "text";
  const value = raw && !reshapes(load, feed) ? "value" : undefined;
  if (!relays(load)) return { value, hidden: [] };
  const { keyBytes, headers, timestamp } = metadataOf(load);
  const hidden = [keyBytes, headers, timestamp].filter((name) => Object.values(CARRIED).includes(name));
  return { topic: feed.topic, value, key: feed.key ? undefined : keyBytes, headers, timestamp, hidden };
}
