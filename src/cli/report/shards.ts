import type { RunEvent } from "../../runtime/events.ts";
import type { Totals } from "../../sinks/ledger.ts";

type Of<Kind> = Extract<RunEvent, { kind: Kind }>;

export function standingText({ held, count, member }: Of<"shards">): string {
  if (!member) return "Waiting to be dealt shards.";
  if (held.length === 0) return "Standing by: other processes run all shards.";
  return `Running ${held.length === 1 ? "shard" : "shards"} ${held.join(", ")} of ${count}.`;
}

/** Makes the progress and the checkpoints of a process's shards look like those of one run. */
export function summed(): (event: RunEvent) => RunEvent {
  const latest = new Map<number, Of<"progress">>();
  let run: Totals = { records: 0, rows: 0, deadLetters: 0 };
  return (event) => {
    if (event.kind === "shards")
      for (const shard of latest.keys()) if (!event.held.includes(shard)) latest.delete(shard);
    if (event.shard === undefined) return event;
    if (event.kind === "checkpoint") {
      const { records, rows, deadLetters } = event.added;
      run = { records: run.records + records, rows: run.rows + rows, deadLetters: run.deadLetters + deadLetters };
      return { ...event, run };
    }
    if (event.kind !== "progress") return event;
    const all = [...latest.set(event.shard, event).values()];
    const sum = (of: (progress: Of<"progress">) => number | undefined) =>
      all.reduce((total, one) => total + (of(one) ?? 0), 0);
    const sources = Object.entries(event.sources).map(([id, { unit }]) => [
      id,
      { unit, done: sum(({ sources }) => sources[id]?.done), left: sum(({ sources }) => sources[id]?.left) },
    ]);
    return { ...event, records: sum(({ records }) => records), sources: Object.fromEntries(sources) };
  };
}
