import { isDeepStrictEqual } from "node:util";
import type { Debt } from "../checkpoint/committer.ts";
import { type Destination, encoderOf, type OpenDestination } from "../checkpoint/destination.ts";
import { deliver } from "../checkpoint/follow.ts";
import { rowsIn } from "../checkpoint/late.ts";
import { feederOf, type Parcel, unpackParcel } from "../checkpoint/outbox.ts";
import { OnceflowError } from "../data/errors.ts";
import type { Plan } from "../plan/plan.ts";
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

const withoutOrder = (step: string) => step.replace(/~\d+$/, "");

/** Two steps of one name write to one place, as those of a load's topics do. Plugins of a kind share a session. */
function alike({ steps, session }: Destination, ...ids: readonly string[]): boolean {
  const [a, b] = ids.map((id) => steps.find((step) => step.id === id)?.target);
  return (
    !!a &&
    !!b &&
    (!session.idempotent || (!!a.receiver && a.receiver === b.receiver) || isDeepStrictEqual(a.options, b.options))
  );
}

/**
 * The fingerprint knows targets, and the outbox knows `to` steps, whose ids also hold their sub-flow and their order
 * among the steps of one name. So a change that the fingerprint allows could drop rows, or hand them to another step.
 */
function requireSameSteps(plan: Plan, standings: readonly Standing<Destination>[], parcels: readonly Parcel[]): void {
  const known = new Set(standings.flatMap(({ follower }) => follower.steps.map(({ id }) => id)));
  const owed = standings.filter(({ move, held }) => move === "apply" || held.refused?.length);
  const targets = owed.flatMap(({ follower: { sink, inputs } }) => inputs.map(({ name }) => `${sink.kind}:${name}`));
  const swapped = ({ step, feeder }: Parcel) => {
    const now = plan.nodes.find(({ id }) => withoutOrder(id) === withoutOrder(step) && feederOf(plan, id) === feeder);
    return !!now && feeder !== feederOf(plan, step) && !standings.some(({ follower }) => alike(follower, step, now.id));
  };
  for (const parcel of parcels) {
    const { step } = parcel;
    if (known.has(step) && !swapped(parcel)) continue;
    const target = targets.find((name) => `/${withoutOrder(step)}`.endsWith(`/${name}`));
    if (!target) continue;
    const what = `Rows for ${target} wait in the outbox, but their step ${step} has been moved, renamed or removed.`;
    const advice = "Run the pipeline as it was until it has delivered them, stop it, and then make the change.";
    throw new OnceflowError("fatal", "OUTBOX_STRANDED", `${what} ${advice}`);
  }
}

/** Only a follower's own refusals can be found again under the new plan, so its encoder's would get no dead letters. */
async function requireFit(
  { sink, steps, inputs, recipes }: OpenDestination,
  parcels: readonly Parcel[],
): Promise<void> {
  const encoders = await Promise.all(inputs.map((input, i) => encoderOf(sink, input, recipes[i])));
  for (const { step, batch } of parcels) {
    const [refusal] = encoders[steps.findIndex(({ id }) => id === step)](batch).refused;
    if (!refusal) continue;
    const what = `Rows for ${step} wait in the outbox, and both the pipeline and that target have changed since.`;
    throw new OnceflowError(
      "fatal",
      "OUTBOX_UNFIT",
      `${what} ${refusal.reason} Put either back until they are delivered.`,
    );
  }
}

/**
 * Gives the last decision's outbox to the followers that lack it. Rows of another plan go through a session of their
 * own, which may fence the follower's first one. It then gives undefined, and the start path must be taken again.
 */
export async function replay(
  ledger: Ledger,
  entry: LedgerEntry,
  standings: readonly Standing<OpenDestination>[],
  { plan, reconnect }: { readonly plan: Plan; readonly reconnect: Reconnect },
  maxRejected: number,
): Promise<Debt | undefined> {
  const { checkpoint, decidedAt = 0 } = entry;
  if (!checkpoint || standings.length === 0) return { followed: [], outbox: false };
  const decided = { checkpoint, decidedAt };
  const parcels: Parcel[] = [];
  for await (const part of ledger.outbox(entry.snapshot)) parcels.push(await unpackParcel(part));
  // A copy that has been replaced leaves the followers to its successor.
  await requireUnmoved(ledger, entry);
  requireSameSteps(plan, standings, parcels);
  for (const { follower, move } of standings) {
    const inputs = inputsFor(follower, parcels);
    if (move !== "apply" || isDeepStrictEqual(inputs, follower.inputs)) continue;
    const earlier = await reconnect(follower, inputs);
    await follower.session.close();
    const { recipes = [] } = await earlier.session.open("follower");
    const opened = { ...earlier, recipes, leads: false };
    await requireFit(opened, ownOf(follower, parcels));
    await deliver(opened, decided, ownOf(follower, parcels), maxRejected);
    return undefined;
  }
  const followed = standings.map(async ({ follower, held, move }) => {
    const own = ownOf(follower, parcels);
    const letters = await deliver(follower, decided, own, maxRejected, move === "skip" ? held : undefined);
    return { follower, rows: rowsIn(own), letters };
  });
  return { followed: await Promise.all(followed), outbox: parcels.length > 0 };
}
