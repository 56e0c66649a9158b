import { lz4Compress, lz4Decompress } from "@platformatic/wasm-utils";
import { fromIpc, toIpc } from "../data/arrow.ts";
import type { Batch } from "../data/batch.ts";
import type { Schema } from "../data/types.ts";
import { seal, unseal } from "./seal.ts";

export interface LabelledRows {
  readonly label: string;
  readonly schema: Schema;
  readonly batch: Batch;
}

/** Rows as the outbox and spools store them. Under the seal: the label as a line of JSON, then Arrow IPC as an LZ4 frame. */
export function packRows({ label, schema, batch }: LabelledRows): Uint8Array {
  const ipc = toIpc(schema, batch);
  return seal(
    Buffer.from(`${JSON.stringify(label)}\n`),
    lz4Compress(Buffer.from(ipc.buffer, ipc.byteOffset, ipc.length)),
  );
}

/** `what` starts the sentence about any damage, such as "The outbox". */
export function unpackRows(sealed: Uint8Array, what: string): LabelledRows {
  const { buffer, byteOffset, length } = unseal(sealed, what);
  const bytes = Buffer.from(buffer, byteOffset, length);
  const end = bytes.indexOf(0x0a);
  // The copy aligns the columns in memory.
  const rows = fromIpc(new Uint8Array(lz4Decompress(bytes.subarray(end + 1))));
  return { label: JSON.parse(bytes.toString("utf8", 0, end)), ...rows };
}
