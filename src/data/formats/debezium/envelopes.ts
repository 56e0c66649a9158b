import type { Refusal } from "../../errors.ts";
import type { Schema } from "../../types.ts";
import { type ConnectOptions, ConnectRows } from "../connect/rows.ts";
import { AFTER, BEFORE, ConnectScanner, OP, PAYLOAD, type Scanned } from "../connect/scanner.ts";
import type { Family, Records } from "../format.ts";
import { decodeRows, merged, type PartDecoder, refusing, wholeDecoder } from "../parts.ts";

/** In `Envelopes.open`, beside the letters of the operations. */
export const NULL_PAYLOAD = 1;
const UNKNOWN_OP = 2;

/** Debezium's envelopes in one encoding. */
export interface Envelopes {
  /** Notes the operation of each of these records in `ops`, or refuses it. */
  open(records: Records, rows: Uint32Array, ops: Uint8Array): Promise<readonly Refusal[]>;
  /** A decoder for one side of the records that were opened last. */
  rows(side: "before" | "after", schema: Schema, options: ConnectOptions): PartDecoder;
}

const NO_ENVELOPE = 'The record is no change event from Debezium, since it has no "op".';
const UNWRAPPED = `${NO_ENVELOPE} If a transform has taken the envelope off, read it as plain records with --mode upsert.`;

export function jsonEnvelopes(): Envelopes {
  const scanner = new ConnectScanner(true);
  let scanned: Scanned;
  return {
    async open(records, rows, ops) {
      const { bytes } = records;
      scanned = scanner.scan(bytes, records, rows, records.count);
      const refused = [...scanned.refused];
      const [payloads, { starts, ends }] = [scanned.spans[PAYLOAD], scanned.spans[OP]];
      for (const row of rows) {
        const size = ends[row] - starts[row];
        if (payloads.ends[row] === 0) continue;
        // Older converters write a tombstone as a null payload.
        if (bytes[payloads.starts[row]] === 0x6e) ops[row] = NULL_PAYLOAD;
        else if (size === 0) refused.push({ row, reason: UNWRAPPED });
        else ops[row] = size === 3 && bytes[starts[row]] === 0x22 ? bytes[starts[row] + 1] : UNKNOWN_OP;
      }
      return refused;
    },
    rows(side, schema, options) {
      const objects = new ConnectRows(schema, options, side);
      const reason = `The change event has no row in "${side}".`;
      return async (records, rows) => {
        const spans = scanned.spans[side === "after" ? AFTER : BEFORE];
        const hasRow = (row: number) =>
          spans.ends[row] > spans.starts[row] && records.bytes[spans.starts[row]] === 0x7b;
        const read = await objects.read(records, rows.filter(hasRow), spans, scanned.schemas);
        const refused = Array.from(
          rows.filter((row) => !hasRow(row)),
          (row) => ({ row, reason }),
        );
        return refused.length > 0 ? merged([read, refusing(schema, refused)], records.count) : read;
      };
    },
  };
}

export function avroEnvelopes({ make, options: given }: Family): Envelopes {
  const op = { name: "op", type: { kind: "string" }, nullable: false, optional: true } as const;
  const readOps = wholeDecoder(make([op], { ...given, newFields: "ignore", widen: false, reserved: undefined }));
  return {
    async open(records, rows, ops) {
      const { batch, refused: unread } = await decodeRows(readOps, records, rows);
      const { gaps, values, offsets } = batch.columns[0] as {
        gaps?: Uint8Array;
        values: Uint8Array;
        offsets: Int32Array;
      };
      const refused = [...unread];
      for (let i = 0; i < batch.length; i++) {
        const row = batch.origins[i];
        const isLetter = offsets[i + 1] - offsets[i] === 1 && values[offsets[i]] > UNKNOWN_OP;
        if (gaps?.[i]) refused.push({ row, reason: UNWRAPPED });
        else ops[row] = isLetter ? values[offsets[i]] : UNKNOWN_OP;
      }
      return refused;
    },
    rows(side, schema, options) {
      const nested = { ...options, path: [side] };
      const decode = wholeDecoder(make(schema, nested));
      return (records, rows) => decodeRows(decode, records, rows);
    },
  };
}
