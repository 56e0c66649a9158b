import { badOption } from "../../clients/kafka/options.ts";
import { fromIso } from "../../data/time.ts";

/** Where a new pipeline starts in a topic. It is looked up once, and stored before anything is read. */
export type StartAt =
  | "earliest"
  | "latest"
  /** At each partition's first record whose Kafka timestamp is this or later. Text is ISO 8601 with an offset. */
  | { readonly time: Date | string }
  /** The first offset to read, for every partition. */
  | { readonly offsets: Readonly<Record<number, number>> }
  /** Where this consumer group stopped. It must have no members. */
  | { readonly group: string };

/** The code of the error for a start point that the topic does not have. */
export const BAD_START = "KAFKA_START_POINT";

/** In Kafka's whole milliseconds. */
export function millisecondsOf(time: Date | string): number {
  try {
    const milliseconds = time instanceof Date ? time.getTime() : Math.ceil(Number(fromIso(time)) / 1000);
    // Kafka reads a negative time as a request for one of the log's ends.
    if (milliseconds >= 0) return milliseconds;
  } catch {}
  throw badOption("A start time must be from 1970 on and have an offset, as in 2024-05-01T00:00:00Z.");
}

export function checkStartAt(startAt: StartAt, inSet = false): void {
  if (startAt === "earliest" || startAt === "latest") return;
  const [kind, ...more] = typeof startAt === "object" ? Object.keys(startAt ?? {}) : [];
  if (!["time", "offsets", "group"].includes(kind) || more.length > 0) {
    throw badOption('`startAt` must be "earliest" or "latest", or one of { time }, { offsets } and { group }.');
  }
  if ("time" in startAt) millisecondsOf(startAt.time);
  else if ("group" in startAt) {
    if (typeof startAt.group !== "string" || startAt.group === "")
      throw badOption("The group to start at needs a name.");
  } else {
    if (inSet) throw badOption("Offsets belong to one topic. Start many topics at a time or at a group.");
    const entries = Object.entries(startAt.offsets ?? {});
    const sound = entries.every(([name, at]) => /^(0|[1-9]\d*)$/.test(name) && Number.isSafeInteger(at) && at >= 0);
    if (!sound || entries.length === 0)
      throw badOption("Start offsets give each partition's number a whole number from 0 up.");
  }
}
