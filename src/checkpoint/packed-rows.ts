import { snappyCompress, snappyDecompress } from "@platformatic/wasm-utils";
import { fromIpc, toIpc } from "../data/arrow.ts";
import type { Batch } from "../data/batch.ts";
import { release } from "../data/buffers.ts";
import type { Schema } from "../data/types.ts";
import { seal, unseal } from "./seal.ts";

export interface LabelledRows {
  readonly label: string;
  readonly schema: Schema;
  readonly batch: Batch;
}

/** A small Buffer is a part of a pool that others share. */
const ownsBuffer = ({ buffer, length }: Uint8Array) => buffer.byteLength === length;

/** Rows as the outbox and spools store them. Under the seal: the label as a line of JSON, then Arrow IPC as a Snappy block. */
export function packRows({ label, schema, batch }: LabelledRows): Uint8Array {
  const ipc = toIpc(schema, batch);
  const compressed = snappyCompress(Buffer.from(ipc.buffer, ipc.byteOffset, ipc.length));
  const sealed = seal(Buffer.from(`${JSON.stringify(label)}\n`), compressed);
  release([ipc, compressed].filter(ownsBuffer).map(({ buffer }) => buffer as ArrayBuffer));
  return sealed;
}

/** `what` starts the sentence about any damage, such as "The outbox". */
export function unpackRows(sealed: Uint8Array, what: string): LabelledRows {
  const { buffer, byteOffset, length } = unseal(sealed, what);
  const bytes = Buffer.from(buffer, byteOffset, length);
  const end = bytes.indexOf(0x0a);
  const ipc = snappyDecompress(bytes.subarray(end + 1));
  // A copy aligns the columns in memory.
  const rows = fromIpc(ownsBuffer(ipc) ? new Uint8Array(ipc.buffer) : new Uint8Array(ipc));
  return { label: JSON.parse(bytes.toString("utf8", 0, end)), ...rows };
}
