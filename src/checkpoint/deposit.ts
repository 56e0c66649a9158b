import { bufferOf } from "../data/buffers.ts";
import { type Ledger, ledgerMoved, type Segment } from "../sinks/ledger.ts";
import type { Deposit } from "../sources/source.ts";
import { seal, unseal } from "./seal.ts";

/* A source's deposit is stored as state is, under a step of its own: a segment for each checkpoint, of parts with their lengths. */
const STEP = "onceflow:deposit:";
const LENGTH = 4;

export const isDeposit = (step: string) => step.startsWith(STEP);

/** Gives the stored segments of a step. */
export type Stored = (step: string, signal: AbortSignal) => AsyncIterable<Segment>;

/** What the sources have deposited since the last barrier. */
export class Deposits {
  readonly #sources = new Map<string, { readonly full: boolean; readonly parts: Uint8Array[] }>();

  add(source: string, { anew, part }: Deposit): void {
    const held = (!anew && this.#sources.get(source)) || { full: anew, parts: [] };
    this.#sources.set(source, held);
    if (!part) return;
    const length = Buffer.alloc(LENGTH);
    length.writeUInt32LE(part.length);
    held.parts.push(length, part);
  }

  take(epoch: number): Segment[] {
    const taken = [...this.#sources];
    this.#sources.clear();
    return taken.map(([id, { full, parts }]) => ({ step: STEP + id, group: 0, epoch, full, bytes: seal(...parts) }));
  }
}

export async function* depositOf(source: string, stored: Stored, signal: AbortSignal): AsyncIterable<Uint8Array> {
  for await (const segment of stored(STEP + source, signal)) {
    const bytes = bufferOf(unseal(segment.bytes, `The input that is kept for ${source}`));
    for (let at = 0; at < bytes.length; ) {
      const start = at + LENGTH;
      at = start + bytes.readUInt32LE(at);
      yield bytes.subarray(start, at);
    }
  }
}

export async function* storedIn(ledger: Ledger, step: string): AsyncIterable<Segment> {
  const entry = await ledger.read();
  if (!entry) throw ledgerMoved();
  for await (const segment of ledger.segments(entry.snapshot)) if (segment.step === step) yield segment;
}
