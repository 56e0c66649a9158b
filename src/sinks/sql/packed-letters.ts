import { deserialize, serialize } from "node:v8";
import { FORMAT, requireFormat } from "../../data/stored.ts";
import type { DeadLetter } from "../ledger.ts";

interface Packed {
  readonly format: number;
  readonly heads: readonly Omit<DeadLetter, "payload">[];
  readonly sizes: readonly number[];
  readonly payloads: Uint8Array;
}

/** Many letters as one value, which is stored far faster than a row for each. */
export function pack(letters: readonly DeadLetter[]): Uint8Array {
  const payloads = letters.map(({ payload }) => payload);
  const heads = letters.map(({ payload, ...head }) => head);
  const sizes = payloads.map(({ length }) => length);
  return serialize({ format: FORMAT, heads, sizes, payloads: Buffer.concat(payloads) } satisfies Packed);
}

export function unpack(bytes: Uint8Array): DeadLetter[] {
  const { format, heads, sizes, payloads }: Packed = deserialize(bytes);
  requireFormat(format, "A shelved record");
  let end = 0;
  return heads.map((head, i) => {
    end += sizes[i];
    return { ...head, payload: payloads.subarray(end - sizes[i], end) };
  });
}
