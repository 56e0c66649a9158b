import type { Debt } from "../checkpoint/committer.ts";
import type { OpenDestination } from "../checkpoint/destination.ts";
import { deliver } from "../checkpoint/follow.ts";
import { type Parcel, unpackParcel } from "../checkpoint/outbox.ts";
import type { Ledger, LedgerEntry } from "../sinks/ledger.ts";
import { requireUnmoved } from "./restore.ts";
import type { Standing } from "./survey.ts";

/** Gives the last decision's outbox to the followers that lack it. */
export async function replay(
  ledger: Ledger,
  entry: LedgerEntry,
  standings: readonly Standing<OpenDestination>[],
): Promise<Debt> {
  const { checkpoint } = entry;
  if (!checkpoint || standings.length === 0) return { letters: [], outbox: false };
  const parcels: Parcel[] = [];
  for await (const part of ledger.outbox(entry.snapshot)) parcels.push(await unpackParcel(part));
  // A copy that has been replaced leaves the followers to its successor.
  await requireUnmoved(ledger, entry);
  const letters = await Promise.all(
    standings.map(({ follower, held, move }) => {
      const own = parcels.filter((parcel) => follower.steps.some((step) => step.id === parcel.step));
      return deliver(follower, checkpoint, own, move === "skip" ? held : undefined);
    }),
  );
  return { letters: letters.flat(), outbox: parcels.length > 0 };
}
