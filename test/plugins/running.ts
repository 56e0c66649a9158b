import { json, type Pipeline, pipeline, type RunEvent, type RunOptions, run, type Target, t } from "../../src/index.ts";
import { MemorySink, MemorySource } from "../../src/testing/index.ts";
import { scratchFolder } from "../support/scratch.ts";

const Item = t.record({ id: t.int32().nullable(), op: t.int32().optional(), note: t.string().optional() });

export const items = (count: number, first = 0) => Array.from({ length: count }, (_, i) => ({ id: first + i }));

/** A pipeline from memory to these targets, with its ledger in memory. With `changes`, `op` is the kind of a change. */
export function bench(targets: readonly Target[], records: readonly object[], { changes = false } = {}) {
  const source = new MemorySource({ format: json(Item), batchSize: 100 });
  const lead = new MemorySink();
  const append = (more: readonly object[]) => source.append(more.map((record) => JSON.stringify(record)));
  append(records);
  const program: Pipeline = pipeline("items", (p) => {
    const read = p.from(source);
    const rows = changes
      ? read.derive(["op"], { $change: t.int32() }, ({ op = 0 }) => ({ $change: op })).drop("op")
      : read;
    for (const target of targets) rows.to(target);
  });
  const options = { state: scratchFolder(), ledger: { sink: lead }, workers: 1 };
  const events: RunEvent[] = [];
  const start = (more: RunOptions = {}) =>
    run(program, { ...options, onEvent: (event) => events.push(event), ...more });

  /** Stops dead at a point of the first checkpoint, as a kill would. */
  const crash = (point: string, more: RunOptions = {}) =>
    start({
      ...more,
      onEvent(event) {
        if (event.kind === "phase" && `${event.edge}-${event.phase}` === point) throw new Error("Crashed.");
      },
    });
  return { program, options, lead, events, append, run: start, crash };
}
