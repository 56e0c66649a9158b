import { isDeepStrictEqual } from "node:util";
import { invariant } from "../data/errors.ts";
import { takeRows } from "../data/select.ts";
import type { Checkpoint, DeadLetter } from "../sinks/ledger.ts";
import type { Held, WriteRefusal } from "../sinks/sink.ts";
import { refusedRow, rowLetter } from "./dead-letters.ts";
import { encoderOf, keptRows, type OpenDestination } from "./destination.ts";
import type { Parcel } from "./outbox.ts";

/** Rows that a follower refused after the decision. They are dead letters of the next checkpoint. */
export function lateLetters(parcels: readonly Omit<Parcel, "part">[], refused: readonly WriteRefusal[]): DeadLetter[] {
  return refused.map(({ write, row, reason }) => {
    const { step, schema, batch } = parcels[write];
    return rowLetter(step, refusedRow(schema, batch, row), reason);
  });
}

/**
 * Gives a follower its parcels of a decided checkpoint, one `write` each. If it `held` them already,
 * this only finds again what it refused.
 */
export async function deliver(
  follower: OpenDestination,
  checkpoint: Checkpoint,
  parcels: readonly Parcel[],
  held?: Held,
): Promise<DeadLetter[]> {
  if (held && !held.refused?.length && !follower.sink.encoder) return [];
  const encoders = await Promise.all(
    follower.inputs.map((input, i) => encoderOf(follower.sink, input, follower.recipes[i])),
  );
  const transaction = held ? undefined : follower.session.begin(checkpoint);
  const unfit: WriteRefusal[][] = [];
  const written: Omit<Parcel, "part">[] = [];
  for (const [write, parcel] of parcels.entries()) {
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
  const refused = transaction ? [...(await transaction.prepare()), ...(await transaction.commit())] : held?.refused;
  return [...lateLetters(parcels, unfit.flat()), ...lateLetters(written, refused ?? [])];
}
