import type { Batch } from "../data/batch.ts";
import type { SinkInput } from "../sinks/sink.ts";

/** What rows mean. A load that infers its fields knows neither at its next start. */
type Shape = Pick<SinkInput, "schema" | "key">;

/** The rows of one `write` to a follower. */
export interface Parcel extends Shape {
  /** The id of the `to` step. */
  readonly step: string;
  /** Unpacked when it is first read, which few are. */
  readonly batch: Batch;
  /** As a part of the outbox. */
  readonly part: Uint8Array;
}

const WHAT = "The outbox";

let packing: Promise<typeof import("./packed-rows.ts")> | undefined;

/** Arrow is slow to load, and only a pipeline with followers needs it. */
export function loadPacking(): NonNullable<typeof packing> {
  packing ??= import("./packed-rows.ts");
  return packing;
}

export async function packParcel(step: string, { schema, key }: Shape, rows: Batch): Promise<Parcel> {
  const { packRows } = await loadPacking();
  return parcelOf(step, { schema, key }, packRows({ label: JSON.stringify({ step, key }), schema, batch: rows }));
}

export async function unpackParcel(part: Uint8Array): Promise<Parcel> {
  const { label, schema, batch } = (await loadPacking()).unpackRows(part, WHAT);
  const { step, key } = JSON.parse(label);
  return { step, schema, key, batch, part };
}

/** A function of its own, so that the getter's scope does not hold on to the rows that were packed. */
async function parcelOf(step: string, shape: Shape, part: Uint8Array): Promise<Parcel> {
  const { unpackRows } = await loadPacking();
  let batch: Batch | undefined;
  return {
    step,
    ...shape,
    part,
    get batch() {
      batch ??= unpackRows(part, WHAT).batch;
      return batch;
    },
  };
}
