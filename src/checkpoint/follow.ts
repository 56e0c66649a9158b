import { isDeepStrictEqual } from "node:util";
import { invariant } from "../data/errors.ts";
import { takeRows } from "../data/select.ts";
import { batchOf } from "../data/values.ts";
import type { Checkpoint, DeadLetter } from "../sinks/ledger.ts";
import type { Held, SinkTransaction, WriteRefusal } from "../sinks/sink.ts";
import { refusedRow, rowLetter } from "./dead-letters.ts";
import { encoderOf, keptRows, type OpenDestination } from "./destination.ts";
import { FloodGuard } from "./flood.ts";
import { rowsIn } from "./late.ts";
import type { Parcel } from "./outbox.ts";

/** The rows of one `write`. With no step, it stands in for a write to a target that has since been removed. */
type Written = Pick<Parcel, "schema" | "batch"> & { readonly step?: string };

/** Rows that a follower refused after the decision. They are dead letters of the next checkpoint. */
export function lateLetters(parcels: readonly Written[], refused: readonly WriteRefusal[]): DeadLetter[] {
  return refused.flatMap(({ write, row, reason }) => {
    const { step, schema, batch } = parcels[write] ?? {};
    return step === undefined ? [] : rowLetter(step, refusedRow(schema, batch, row), reason);
  });
}

export interface Decided {
  readonly checkpoint: Checkpoint;
  readonly decidedAt: number;
}

/** When a checkpoint is decided. An idempotent sink's versions are microseconds up to that time, and must rise. */
export function decisionTime(
  now: number,
  before: number | undefined,
  followers: readonly { readonly destination: OpenDestination; readonly rows: number }[],
): number {
  const counted = followers.filter(({ destination }) => destination.receipt);
  return Math.max(now, ...counted.map(({ rows }) => (before ?? 0) + Math.ceil(rows / 1000)));
}

/** Commits a follower's prepared transaction, whose writes are the parcels. */
export function commitParcels(
  { receipt }: OpenDestination,
  transaction: SinkTransaction,
  { checkpoint, decidedAt }: Decided,
  parcels: readonly Pick<Parcel, "batch">[],
): Promise<readonly WriteRefusal[]> {
  if (!receipt) return transaction.commit();
  transaction.decided?.(decidedAt);
  const sizes = parcels.map(({ batch }) => batch.length);
  return sizes.length > 0
    ? receipt.record(checkpoint, decidedAt, sizes, () => transaction.commit())
    : transaction.commit();
}

/**
 * Gives a follower its parcels of a decided checkpoint, one `write` each. If it `held` them already,
 * this only finds again what it refused. A flood of refusals leaves the checkpoint in the outbox.
 */
export async function deliver(
  follower: OpenDestination,
  decided: Decided,
  parcels: readonly Parcel[],
  maxRejected: number,
  held?: Held,
): Promise<DeadLetter[]> {
  if (held && !held.refused?.length && !follower.sink.encoder) return [];
  const encoders = await Promise.all(
    follower.inputs.map((input, i) => encoderOf(follower.sink, input, follower.recipes[i])),
  );
  const transaction = held ? undefined : follower.session.begin(decided.checkpoint);
  const unfit: WriteRefusal[][] = [];
  const written: Written[] = [];
  for (const [write, parcel] of parcels.entries()) {
    // What a follower remembers refusing is numbered by write, and must mean the same under any later plan.
    while (written.length < parcel.write) {
      const { schema } = follower.inputs[0];
      const batch = batchOf(schema, []);
      written.push({ schema, batch });
      await transaction?.write(0, encoders[0](batch).chunk);
    }
    const input = follower.steps.findIndex((step) => step.id === parcel.step);
    // A follower that holds the rows of another plan has no encoder for them.
    if (!isDeepStrictEqual(parcel.schema, follower.inputs[input].schema)) {
      invariant(held, "a follower was given rows of another schema");
      written.push(parcel);
      continue;
    }
    const { chunk, refused } = encoders[input](parcel.batch);
    unfit.push(refused.map((refusal) => ({ ...refusal, write })));
    const batch = refused.length > 0 ? takeRows(parcel.batch, keptRows(parcel.batch.length, refused)) : parcel.batch;
    written.push({ ...parcel, batch });
    await transaction?.write(input, chunk);
  }
  const letters = lateLetters(parcels, unfit.flat());
  if (!transaction) return [...letters, ...lateLetters(written, held?.refused ?? [])];
  const early = await transaction.prepare();
  const uncommitted = [...letters, ...lateLetters(written, early)];
  new FloodGuard(maxRejected).observeUnordered(`the ${follower.sink.kind} sink`, rowsIn(parcels), uncommitted);
  return [...uncommitted, ...lateLetters(written, await commitParcels(follower, transaction, decided, written))];
}
