import { snappyCompress, snappyDecompress } from "@platformatic/wasm-utils";
import type { Batch } from "../data/batch.ts";
import { bufferOf, release } from "../data/buffers.ts";
import { ALIGNMENT, fromIpc, ipcParts } from "../data/ipc.ts";
import type { Schema } from "../data/types.ts";
import { seal, unseal } from "./seal.ts";

export interface LabelledRows {
  readonly label: string;
  readonly schema: Schema;
  readonly batch: Batch;
}

/** An IPC stream starts with it. Its size is even, so a Snappy block of it, which starts with that, cannot. */
const IPC_MARK = 0xff;
const SEAL_BYTES = seal().length;

/**
 * Rows as the outbox and spools store them. Under the seal: the label as a line of JSON, then Arrow IPC, as a Snappy
 * block unless it is to stay `plain`.
 */
export function packRows({ label, schema, batch }: LabelledRows, plain = false): Uint8Array {
  const line = Buffer.from(`${JSON.stringify(label)}\n`);
  const parts = ipcParts(schema, batch);
  // Spaces align the columns, so that they can be read in place.
  if (plain) return seal(Buffer.alloc(-(SEAL_BYTES + line.length) & (ALIGNMENT - 1), " "), line, ...parts);
  const ipc = Buffer.concat(parts);
  const compressed = snappyCompress(ipc);
  const sealed = seal(line, compressed);
  // A small Buffer is a part of a pool that others share.
  release(
    [ipc, compressed].flatMap(({ buffer, length }) => (buffer.byteLength === length ? (buffer as ArrayBuffer) : [])),
  );
  return sealed;
}

/** `what` starts the sentence about any damage, such as "The outbox". The columns may share memory with `sealed`. */
export function unpackRows(sealed: Uint8Array, what: string): LabelledRows {
  const bytes = bufferOf(unseal(sealed, what));
  const end = bytes.indexOf(0x0a);
  const block = bytes.subarray(end + 1);
  const ipc = block[0] === IPC_MARK ? block : snappyDecompress(block);
  // Columns must not lie in the pool that small Buffers share.
  const rows = fromIpc(ipc.length < Buffer.poolSize ? new Uint8Array(ipc) : ipc);
  return { label: JSON.parse(bytes.toString("utf8", 0, end)), ...rows };
}
