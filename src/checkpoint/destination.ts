import type { Batch } from "../data/batch.ts";
import type { Refusal } from "../data/errors.ts";
import type { SinkNode } from "../plan/plan.ts";
import type { Encoded, Sink, SinkInput, SinkSession } from "../sinks/sink.ts";
import type { Receipt } from "./receipt.ts";

/** A connected sink, with the `to` steps that write to it. */
export interface Destination {
  readonly sink: Sink;
  readonly session: SinkSession;
  readonly steps: readonly SinkNode[];
  /** One for each step. */
  readonly inputs: readonly SinkInput[];
  /** An idempotent sink has this in place of `holds` and `accept`. */
  readonly receipt?: Receipt;
}

/** A destination that has been opened. */
export interface OpenDestination extends Destination {
  readonly leads: boolean;
  readonly recipes: readonly unknown[];
  readonly ample?: number;
}

export async function encoderOf(sink: Sink, input: SinkInput, recipe: unknown): Promise<(batch: Batch) => Encoded> {
  return sink.encoder?.(input, recipe) ?? ((batch) => ({ chunk: batch, buffers: [], refused: [] }));
}

/** The numbers of the rows that were not refused. */
export function keptRows(length: number, refused: readonly Refusal[]): Uint32Array {
  const dropped = new Set(refused.map((refusal) => refusal.row));
  const rows = new Uint32Array(length - dropped.size);
  for (let row = 0, kept = 0; row < length; row++) if (!dropped.has(row)) rows[kept++] = row;
  return rows;
}
