import type { Schema } from "../data/types.ts";

/** By source id, the wider schemas that records have asked for. A spool fits only a plan that was made with its own. */
export type Found = Readonly<Record<string, readonly Schema[]>>;

/** Gives `known` itself if none of the others is new. */
export function withFound(known: Found, others: Found): Found {
  let all = known;
  for (const [source, schemas] of Object.entries(others)) {
    for (const schema of schemas) {
      const listed = all[source] ?? [];
      const isNew = listed.every((other) => JSON.stringify(other) !== JSON.stringify(schema));
      if (isNew) all = { ...all, [source]: [...listed, schema] };
    }
  }
  return all;
}
