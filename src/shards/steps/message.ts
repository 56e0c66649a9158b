import { isDeepStrictEqual } from "node:util";
import { packRows, unpackRows } from "../../checkpoint/packed-rows.ts";
import { sealJson, unsealJson } from "../../checkpoint/seal.ts";
import type { Batch } from "../../data/batch.ts";
import { OnceflowError } from "../../data/errors.ts";
import type { Schema } from "../../data/types.ts";

/** A record of an internal topic: rows as Arrow IPC or, after them, how far their sender's event time has come. */
export type Message = { readonly rows: Batch } | { readonly sender: number; readonly watermark: number };

const ROWS = 0;
const MARK = 1;

export function rowsMessage(schema: Schema, batch: Batch): Uint8Array {
  return Buffer.concat([Uint8Array.of(ROWS), packRows({ label: "", schema, batch })]);
}

export function markMessage(sender: number, watermark: number): Uint8Array {
  return Buffer.concat([Uint8Array.of(MARK), sealJson({ sender, watermark })]);
}

/** The rows come with the fields of `schema`, which may be fewer than were sent. */
export function unpackMessage(bytes: Uint8Array, schema: Schema, step: string): Message {
  const record = `A record of the shuffle before ${step}`;
  if (bytes[0] === MARK) return unsealJson(bytes.subarray(1), record);
  const sent = unpackRows(bytes.subarray(1), record);
  const columns = schema.map((field) => {
    const index = sent.schema.findIndex((other) => isDeepStrictEqual(other, field));
    if (index >= 0) return sent.batch.columns[index];
    const what = `Rows on their way to ${step} were sent by a pipeline in which it took other fields.`;
    const advice =
      "Stop every process, empty the shuffle with onceflow reshard and the earlier pipeline, then start this one.";
    throw new OnceflowError("fatal", "SHUFFLE_SCHEMA", `${what} ${advice}`);
  });
  return { rows: { length: sent.batch.length, columns } };
}
