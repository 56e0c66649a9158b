import type { Batch } from "../data/batch.ts";
import { invariant } from "../data/errors.ts";
import type { Records } from "../data/formats/format.ts";
import { rowJson } from "../data/render.ts";
import type { Schema } from "../data/types.ts";
import { isHidden, visible } from "../plan/fields.ts";
import type { DeadLetter, QueuedLetter } from "../sinks/ledger.ts";
import type { Piece, Source } from "../sources/source.ts";
import { ROW_CONTEXT, surroundings } from "./letter-context.ts";

/** A refused row that stems from a record, which the letter will hold as it was read. */
export interface RecordRefusal {
  readonly step: string;
  /** The record's index in its piece. */
  readonly record: number;
  readonly reason: string;
}

/** A piece is kept for as long as a step or a sink can refuse one of its records, which they do by index. */
export interface KeptPiece {
  readonly source: Source;
  readonly partition: string;
  piece: Piece | undefined;
  readonly records: number;
  readonly refusals: RecordRefusal[];
}

/** Stored letters that were sent in again as one turn's piece. */
export interface ReplayedPiece {
  readonly letters: readonly QueuedLetter[];
  readonly refusals: RecordRefusal[];
}

export function lettersAgain({ letters, refusals }: ReplayedPiece): DeadLetter[] {
  return refusals.map(({ step, record, reason }) => {
    const { id, ticket, ...letter } = letters[record];
    return { ...letter, step, reason, replayOf: id };
  });
}

export type Unpack = (piece: Piece) => Iterable<Records>;

/** The letters of a piece whose refusals are sorted by record. */
export function* lettersOf(kept: KeptPiece, unpack: Unpack): Iterable<DeadLetter> {
  let next = 0;
  let first = 0;
  for (const records of kept.piece ? unpack(kept.piece) : []) {
    let around: ReturnType<typeof surroundings> | undefined;
    for (; next < kept.refusals.length && kept.refusals[next].record < first + records.count; next++) {
      const { step, record, reason } = kept.refusals[next];
      const row = record - first;
      const payload = new Uint8Array(records.bytes.subarray(records.starts[row], records.ends[row]));
      const origin = kept.source.origin(kept.partition, records.positions[row]);
      around ??= surroundings(kept.source, kept.partition, records);
      yield { step, reason, payload, origin, ...around(row) };
    }
    if (next === kept.refusals.length) return;
    first += records.count;
  }
  invariant(false, "a refused record is not in its piece");
}

const renderers = new WeakMap<Schema, ReturnType<typeof rowJson>>();

/** The letter of a row whose record is not at hand, or that has none. It holds the row as JSON. */
export function rowLetter(step: string, schema: Schema, batch: Batch, row: number, reason: string): DeadLetter {
  const render = renderers.get(schema) ?? rowJson(visible(schema));
  const columns = batch.columns.filter((_, i) => !isHidden(schema[i].name));
  renderers.set(schema, render);
  return {
    step,
    reason,
    origin: `a row of ${step}`,
    context: ROW_CONTEXT,
    payload: new TextEncoder().encode(render({ ...batch, columns }, row)),
  };
}
