import { json, t } from "../../src/index.ts";
import { MemorySource } from "../../src/testing/memory-source.ts";

const format = json(t.record({ id: t.int32(), tag: t.string().optional() }));

export const records = (...ids) => ids.map((id) => `{"id":${id}}`);

export const sourceOf = (...ids) => new MemorySource({ format, batchSize: 3, records: records(...ids) });

/** Options that end a run at a named point, as a crash there would. */
export const crashAt = (edge, phase) => ({
  onEvent(event) {
    if (event.kind === "phase" && event.phase === phase && event.edge === edge) throw new Error("crash");
  },
});

export const POINTS = ["prepare", "snapshot", "decide", "follow"].flatMap((phase) => [
  ["before", phase],
  ["after", phase],
]);
