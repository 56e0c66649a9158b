import { dateText, timestampText, timeText } from "../../data/calendar.ts";
import { CHANGE } from "../../data/change.ts";
import { OnceflowError } from "../../data/errors.ts";
import type { Field, Schema } from "../../data/types.ts";
import type { Source } from "../../sources/source.ts";
import type { Payload, SourceKind } from "./connectors/kinds.ts";
import type { RecordMaker } from "./options.ts";

/** 2024-01-01, in microseconds. From then on each record is a tenth of a second later, so windows close. */
const FIRST_TIME = 1_704_067_200_000_000n;
const WORDS = ["anvil", "kettle", "lantern", "rope", "saddle", "crème brûlée", "望遠鏡", 'a "quoted" word'];
const NAMES_AN_ID = /^id$|^uuid$|_id$|[a-z]Id$/;

const SAMPLE_RECORDS = 100_000;
const SAMPLE_BYTES = 64 * 1024 * 1024;

/** Whole numbers of 64 bits and fields named like an id count the records. Other values are few, so keys recur. */
function madeUp({ name, type }: Field, index: number, random: () => number): unknown {
  const below = (bound: number) => Math.floor(random() * bound);
  const unique = NAMES_AN_ID.test(name);
  switch (type.kind) {
    case "null":
      return null;
    case "bool":
      return random() < 0.5;
    case "int32":
      return unique ? index + 1 : 1 + below(100);
    case "int64":
      return index + 1;
    case "float32":
    case "float64":
    case "decimal":
      return below(4000) / 4;
    case "string":
      return unique ? `00000000-0000-4000-8000-${String(index + 1).padStart(12, "0")}` : WORDS[below(WORDS.length)];
    case "json":
      return { n: below(100) };
    case "bytes":
      return Buffer.from(String(index)).toString("base64");
    case "date":
      return dateText(19_723 + below(366));
    case "time":
      return timeText(below(86_400) * 1e6);
    case "timestamp":
    case "localTimestamp":
      return timestampText(FIRST_TIME + BigInt(index) * 100_000n) + (type.kind === "timestamp" ? "Z" : "");
    case "list":
      return Array.from({ length: below(4) }, () => madeUp(type.item, index, random));
    case "record":
      return recordOf(type.fields, index, random);
  }
}

function recordOf(schema: Schema, index: number, random: () => number): object {
  const valueOrGap = (field: Field) => {
    if (field.optional && random() < 0.1) return undefined;
    return field.nullable && random() < 0.1 ? null : madeUp(field, index, random);
  };
  return Object.fromEntries(schema.map((field) => [field.name, valueOrGap(field)]));
}

/** Why the source's format would refuse a record, or undefined. */
export async function refusalOf({ format }: Source, text: string): Promise<string | undefined> {
  const bytes = Buffer.from(text);
  const bounds = { starts: Uint32Array.of(0), ends: Uint32Array.of(bytes.length), positions: Float64Array.of(0) };
  const { refused } = await format.decoder(format.schema.map(({ name }) => name))({ count: 1, bytes, ...bounds });
  return refused[0]?.reason;
}

export async function generated(source: Source): Promise<RecordMaker> {
  const schema = source.format.schema.filter(({ name }) => name !== CHANGE.name);
  const make = (index: number, random: () => number) => recordOf(schema, index, random);
  const reason = await refusalOf(source, JSON.stringify(make(0, () => 0.5)));
  if (reason === undefined) return make;
  const message = `The source ${source.id} refuses JSON made from its schema, so use --sample or give the input. ${reason}`;
  throw new OnceflowError("usage", "CHAOS_NO_INPUT", message);
}

/** The first records of a real source, round and round. It is read, and never acknowledged. */
export async function sampled(source: Source, { rewind }: SourceKind): Promise<RecordMaker> {
  const sample: Payload[] = [];
  const done = new AbortController();
  const context = { pipeline: "chaos", until: "end", memo: new Map(), signal: done.signal, notice() {} } as const;
  const session = await source.connect(context);
  try {
    const unpack = await source.unpacker();
    const start = await session.inspect(undefined);
    const { positions } = rewind ? await session.inspect(rewind(start.positions)) : start;
    let size = 0;
    for await (const event of session.read(positions)) {
      for (const { count, bytes, starts, ends, refused } of event.kind === "piece" ? unpack(event.piece) : []) {
        const unread = new Set(refused?.map(({ row }) => row));
        for (let i = 0; i < count; i++)
          if (!unread.has(i)) sample.push(Buffer.from(bytes.subarray(starts[i], ends[i])));
        size += bytes.length;
      }
      if (sample.length >= SAMPLE_RECORDS || size >= SAMPLE_BYTES) break;
    }
  } finally {
    done.abort();
    await session.close();
  }
  if (sample.length > 0) return (index) => sample[index % sample.length];
  const message = `The source ${source.id} has no records to sample. Without --sample they are made from its schema.`;
  throw new OnceflowError("usage", "CHAOS_NO_SAMPLE", message);
}
