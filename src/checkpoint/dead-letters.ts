import type { Batch } from "../data/batch.ts";
import { invariant } from "../data/errors.ts";
import type { Records } from "../data/formats/format.ts";
import { rowJson } from "../data/render.ts";
import type { Schema } from "../data/types.ts";
import { isHidden, visible } from "../plan/fields.ts";
import type { DeadLetter } from "../sinks/ledger.ts";
import type { QueuedLetter } from "../sinks/letters.ts";
import type { Piece, Source } from "../sources/source.ts";
import { contextOf, rowContext, surroundings } from "./letter-context.ts";

/** A row as JSON, and its place in the plan. */
export interface RefusedRow {
  readonly json: string;
  readonly place: string;
}

/** A refused row that stems from a record, which the letter will hold as it was read. */
export interface RecordRefusal {
  readonly step: string;
  /** The record's index in its piece. */
  readonly record: number;
  readonly reason: string;
  /** Set if the record could not go in again, since its other rows or state have had their effect. */
  readonly row?: RefusedRow;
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

/** The letter of a record, made into that of one of its rows. */
function withRow(letter: DeadLetter, row: RefusedRow | undefined, original = letter.payload): DeadLetter {
  if (!row) return letter;
  return { ...letter, original, payload: new TextEncoder().encode(row.json), context: rowContext(row.place, letter) };
}

export function lettersAgain({ letters, refusals }: ReplayedPiece): DeadLetter[] {
  return refusals.map(({ step, record, reason, row }) => {
    const { id, ticket, aside, original, ...letter } = letters[record];
    const wasRow = contextOf(letter).row !== undefined;
    const same = wasRow && step === letter.step;
    return withRow({ ...letter, step, reason, replayOf: id }, same ? undefined : row, wasRow ? original : undefined);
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
      const { step, record, reason, row: refused } = kept.refusals[next];
      const row = record - first;
      const payload = new Uint8Array(records.bytes.subarray(records.starts[row], records.ends[row]));
      const origin = kept.source.origin(kept.partition, records.positions[row]);
      around ??= surroundings(kept.source, kept.partition, records);
      yield withRow({ step, reason, payload, origin, ...around(row) }, refused);
    }
    if (next === kept.refusals.length) return;
    first += records.count;
  }
  invariant(false, "a refused record is not in its piece");
}

const visibles = new WeakMap<Schema, Schema>();
const renderers = new WeakMap<Schema, ReturnType<typeof rowJson>>();

/** A step's row must keep the planner's own fields to go in again. With no `place` it is only to be looked at, or a sink's. */
export function refusedRow(schema: Schema, batch: Batch, row: number, place = ""): RefusedRow {
  const shown = place ? schema : (visibles.get(schema) ?? visible(schema));
  if (!place) visibles.set(schema, shown);
  const render = renderers.get(shown) ?? rowJson(shown);
  renderers.set(shown, render);
  const columns = batch.columns.filter((_, i) => place || !isHidden(schema[i].name));
  return { json: render({ ...batch, columns }, row), place };
}

/** The letter of a row whose record is not at hand, or that has none. It holds the row as JSON. */
export function rowLetter(step: string, { json, place }: RefusedRow, reason: string): DeadLetter {
  const payload = new TextEncoder().encode(json);
  return { step, reason, origin: `a row of ${step}`, context: rowContext(place), payload };
}
