import type { Batch } from "../data/batch.ts";
import type { Schema } from "../data/types.ts";
import { seal, unseal } from "./seal.ts";

/** The rows of one `write` to a follower. */
export interface Parcel {
  /** The id of the `to` step. */
  readonly step: string;
  readonly schema: Schema;
  readonly batch: Batch;
}

let arrow: Promise<typeof import("../data/arrow.ts")> | undefined;

/** Arrow is slow to load, and only a pipeline with followers needs it. */
export function loadArrow(): NonNullable<typeof arrow> {
  arrow ??= import("../data/arrow.ts");
  return arrow;
}

/** A sealed part holds the step's id as a line of JSON, then the rows as Arrow IPC. */
export async function packParcel({ step, schema, batch }: Parcel): Promise<Uint8Array> {
  const { toIpc } = await loadArrow();
  return seal(Buffer.from(`${JSON.stringify(step)}\n`), toIpc(schema, batch));
}

export async function unpackParcel(part: Uint8Array): Promise<Parcel> {
  const { fromIpc } = await loadArrow();
  const bytes = unseal(part, "The outbox");
  const end = bytes.indexOf(0x0a);
  // The copy aligns the columns in memory.
  const rows = fromIpc(new Uint8Array(bytes.subarray(end + 1)));
  return { step: JSON.parse(new TextDecoder().decode(bytes.subarray(0, end))), ...rows };
}
