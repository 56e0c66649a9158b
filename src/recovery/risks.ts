import type { LedgerEntry } from "../sinks/ledger.ts";
import type { Blocker } from "../sinks/sink.ts";
import type { Connections } from "./connections.ts";

/** By source id, the earliest that retention may delete a record beyond these positions, in milliseconds since 1970. */
export async function retentionDeadlines(
  { sources }: Pick<Connections, "sources">,
  positions: LedgerEntry["positions"],
): Promise<Record<string, number>> {
  const deadlines: Record<string, number> = {};
  for (const { source, session } of sources) {
    const deadline = await session.deadline?.(positions[source.id] ?? {});
    if (deadline !== undefined) deadlines[source.id] = deadline;
  }
  return deadlines;
}

export async function blockersOf({ destinations }: Pick<Connections, "destinations">): Promise<Blocker[]> {
  return (await Promise.all(destinations.map(({ session }) => session.blockers?.() ?? []))).flat();
}
