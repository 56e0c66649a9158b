import type { Recall } from "../checkpoint/past.ts";
import { upstreamOf } from "../plan/graph.ts";
import type { Plan } from "../plan/plan.ts";
import { witnessesOf } from "../plan/ties.ts";
import type { LedgerEntry, Offsets, Past, Rewound } from "../sinks/ledger.ts";
import type { Log, Source, SourceEvent } from "../sources/source.ts";
import type { Connections } from "./connections.ts";
import type { Lead } from "./lead.ts";

/** For the lead's targets that the past does not know yet, whether they hold rows. Undefined if no past is kept. */
export async function occupiedTargets(
  { sources, lead }: Connections & { readonly lead: Lead },
  entry: LedgerEntry | undefined,
): Promise<Past["occupied"] | undefined> {
  if (!lead.ledger.rewinder || entry?.clocks || !sources.some(({ source }) => source.log)) return undefined;
  const { inputs, session } = lead.destination;
  const names = inputs.map(({ name }) => name).filter((name) => !Object.hasOwn(entry?.past?.occupied ?? {}, name));
  const occupied = names.length > 0 ? ((await session.occupied?.()) ?? names) : [];
  return Object.fromEntries(names.map((name) => [name, occupied.includes(name)]));
}

/** An entry that is being claimed, with its past brought up to this plan. */
export function withPast(entry: LedgerEntry, plan: Plan, occupied: Past["occupied"] | undefined): LedgerEntry {
  if (!occupied) return entry;
  const { past, checkpoint } = entry;
  // A step that came later, or once stood behind a filter, has missed records.
  const witnesses = witnessesOf(plan.declared ?? []).filter((step) => !checkpoint || past?.witnesses.includes(step));
  const blank = { begun: [], newest: null, marked: null, replayed: null, watermarks: {} };
  return { ...entry, past: { ...blank, ...past, witnesses, occupied: { ...occupied, ...past?.occupied } } };
}

/** The entry once the offsets of these sources have lost their meaning. */
export function withoutLogs(entry: LedgerEntry, sources: readonly string[]): LedgerEntry {
  const { past } = entry;
  if (!past?.rewound) return entry;
  const ends = Object.fromEntries(Object.entries(past.rewound.ends).filter(([id]) => !sources.includes(id)));
  return { ...entry, past: { ...past, rewound: { ...past.rewound, ends } } };
}

export function recallOf({ nodes, declared = [] }: Plan, rewound: Rewound | undefined): Recall {
  const logs = nodes.flatMap((node) =>
    node.kind === "source" && node.source.log ? [[node.id, node.source.log] as const] : [],
  );
  const kept = declared.filter(({ kind, id }) => kind === "sink" && rewound && !rewound.rebuilt.includes(id));
  const gates = declared.filter(({ id }) => rewound && Object.hasOwn(rewound.gates, id));
  // A sink refuses only rows that have passed its gate.
  const doubtful = [...upstreamOf(declared, [...kept, ...gates])].filter(({ kind }) => kind !== "sink");
  return { logs: new Map(logs), doubtful: new Set(doubtful.map(({ id }) => id)) };
}

/** For each of a source's events in order: how many of its first records lie before `ends`. */
export async function rereadCounter(source: Source, ends: Offsets[string]): Promise<(event: SourceEvent) => number> {
  const left = new Map(Object.entries(ends));
  const unpack = await source.unpacker();
  return (event) => {
    if (event.kind !== "piece") return 0;
    const end = left.get(event.partition);
    if (end === undefined) return 0;
    if ((source.log as Log).offsetOf(event.position) <= end) return Infinity;
    left.delete(event.partition);
    let count = 0;
    for (const records of unpack(event.piece)) {
      for (let row = 0; row < records.count; row++) if (records.positions[row] < end) count++;
    }
    return count;
  };
}
