import type { Batch } from "../data/batch.ts";
import type { Plan } from "../plan/plan.ts";
import type { SinkInput } from "../sinks/sink.ts";

/** What rows mean and where they stand. The next start may have another plan, or not know its fields yet. */
interface Shape extends Pick<SinkInput, "schema" | "key"> {
  /** See `feederOf`. */
  readonly feeder: string | undefined;
  /** Its number among its follower's writes, by which that remembers what it refused. */
  readonly write: number;
}

/** The output that a `to` step takes its rows from. It tells apart steps whose ids differ only by their order. */
export function feederOf({ declared }: Plan, step: string): string | undefined {
  const port = declared?.find(({ id }) => id === step)?.inputs[0];
  return port && `${port.output} ${port.node}`;
}

/** The rows of one `write` to a follower. */
export interface Parcel extends Shape {
  /** The id of the `to` step. */
  readonly step: string;
  readonly rows: number;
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

export async function packParcel(step: string, { schema, key, feeder, write }: Shape, batch: Batch): Promise<Parcel> {
  const { packRows } = await loadPacking();
  const label = JSON.stringify({ step, key, feeder, write });
  return parcelOf({ step, schema, key, feeder, write, rows: batch.length }, packRows({ label, schema, batch }));
}

export async function unpackParcel(part: Uint8Array): Promise<Parcel> {
  const { label, schema, batch } = (await loadPacking()).unpackRows(part, WHAT);
  const { step, key, feeder, write } = JSON.parse(label);
  return { step, schema, key, feeder, write, rows: batch.length, batch, part };
}

/** A function of its own, so that the getter's scope does not hold on to the rows that were packed. */
async function parcelOf(facts: Omit<Parcel, "batch" | "part">, part: Uint8Array): Promise<Parcel> {
  const { unpackRows } = await loadPacking();
  let batch: Batch | undefined;
  return {
    ...facts,
    part,
    get batch() {
      batch ??= unpackRows(part, WHAT).batch;
      return batch;
    },
  };
}
