import { isDeepStrictEqual } from "node:util";
import type { Debt } from "../checkpoint/committer.ts";
import type { Destination, OpenDestination } from "../checkpoint/destination.ts";
import { deliver } from "../checkpoint/follow.ts";
import { type Parcel, unpackParcel } from "../checkpoint/outbox.ts";
import type { Ledger, LedgerEntry } from "../sinks/ledger.ts";
import type { SinkInput } from "../sinks/sink.ts";
import { requireUnmoved } from "./restore.ts";
import type { Standing } from "./survey.ts";

type Reconnect = (destination: Destination, inputs: readonly SinkInput[]) => Promise<Destination>;

const ownOf = ({ steps }: Destination, parcels: readonly Parcel[]) =>
  parcels.filter((parcel) => steps.some((step) => step.id === parcel.step));

/** The follower's inputs as they were when the parcels were made, which was under another plan if they differ. */
function inputsFor({ steps, inputs }: Destination, parcels: readonly Parcel[]): SinkInput[] {
  return inputs.map((input, i) => {
    const { schema, key } = parcels.find(({ step }) => step === steps[i].id) ?? input;
    return { ...input, schema, key };
  });
}

/**
 * Gives the last decision's outbox to the followers that lack it. Rows of another plan go through a session of their
 * own, which may fence the follower's first one. It then gives undefined, and the start path must be taken again.
 */
export async function replay(
  ledger: Ledger,
  entry: LedgerEntry,
  standings: readonly Standing<OpenDestination>[],
  reconnect: Reconnect,
): Promise<Debt | undefined> {
  const { checkpoint, decidedAt = 0 } = entry;
  if (!checkpoint || standings.length === 0) return { letters: [], outbox: false };
  const decided = { checkpoint, decidedAt };
  const parcels: Parcel[] = [];
  for await (const part of ledger.outbox(entry.snapshot)) parcels.push(await unpackParcel(part));
  // A copy that has been replaced leaves the followers to its successor.
  await requireUnmoved(ledger, entry);
  for (const { follower, move } of standings) {
    const inputs = inputsFor(follower, parcels);
    if (move !== "apply" || isDeepStrictEqual(inputs, follower.inputs)) continue;
    const earlier = await reconnect(follower, inputs);
    await follower.session.close();
    const { recipes = [] } = await earlier.session.open("follower");
    await deliver({ ...earlier, recipes, leads: false }, decided, ownOf(follower, parcels));
    return undefined;
  }
  const letters = await Promise.all(
    standings.map(({ follower, held, move }) =>
      deliver(follower, decided, ownOf(follower, parcels), move === "skip" ? held : undefined),
    ),
  );
  return { letters: letters.flat(), outbox: parcels.length > 0 };
}
