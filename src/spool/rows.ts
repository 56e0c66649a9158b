import { packRows, unpackRows } from "../checkpoint/packed-rows.ts";
import type { ClockReading } from "../checkpoint/past.ts";
import type { Batch } from "../data/batch.ts";
import { t } from "../data/t.ts";
import type { Schema } from "../data/types.ts";
import { HIDDEN } from "../plan/fields.ts";
import type { TurnReport } from "../runtime/messages.ts";

/** A segment in a spool's file of rows. */
export type RowsHead =
  | { readonly kind: "batch"; readonly output: number }
  /** The step's watermark before its first turn. */
  | { readonly kind: "opening"; readonly watermark: number }
  /** Ends a turn. Its body, if it has one, holds the `Effects`. */
  | {
      readonly kind: "turn";
      readonly author: string;
      readonly index: number;
      readonly watermark: number;
      readonly clocks: readonly ClockReading[];
    };

/** What a step did in a turn besides giving rows. */
export type Effects = Pick<TurnReport, "refusals" | "letters" | "segments">;

const ORIGINS = t.int32().field(`${HIDDEN}origins`);
const WATERMARKS = t.float64().field(`${HIDDEN}watermarks`);

/** Origins and watermarks travel as two more columns. */
export function packBatch(schema: Schema, { length, columns, origins, watermarks }: Batch): Uint8Array {
  const extras = [
    ...(origins ? [[ORIGINS, new Int32Array(origins.buffer, origins.byteOffset, length)] as const] : []),
    ...(watermarks ? [[WATERMARKS, watermarks] as const] : []),
  ];
  return packRows({
    label: "",
    schema: [...schema, ...extras.map(([field]) => field)],
    batch: { length, columns: [...columns, ...extras.map(([, values]) => ({ values }))] },
  });
}

export function unpackBatch(body: Uint8Array): Batch {
  const { schema, batch } = unpackRows(body, "A segment");
  const { length } = batch;
  const columns = [...batch.columns];
  const extra = ({ name }: Schema[number]) =>
    schema[columns.length - 1]?.name === name ? columns.pop()?.values : undefined;
  const watermarks = extra(WATERMARKS)?.subarray(0, length) as Float64Array | undefined;
  const origins = extra(ORIGINS);
  return {
    length,
    columns,
    watermarks,
    origins: origins && new Uint32Array(origins.buffer, origins.byteOffset, length),
  };
}
