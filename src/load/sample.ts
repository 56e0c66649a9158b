import type { Decoded, Records } from "../data/formats/format.ts";
import { wholeDecoder } from "../data/formats/parts.ts";
import type { Source } from "../sources/source.ts";

export interface Sampled {
  readonly partition: string;
  readonly records: Records;
  readonly decoded: Decoded;
}

/** Decodes a source's first parts from its start point, until they hold `count` records. It stores nothing. */
export async function sample(source: Source, count: number, signal: AbortSignal): Promise<Sampled[]> {
  const context = { pipeline: "sample", until: "end", memo: new Map(), signal, notice: () => undefined } as const;
  const session = await source.connect(context);
  try {
    const { positions, lag } = await session.inspect(undefined);
    if (lag.unit === "records" && Object.values(lag.partitions).every((left) => left === 0)) return [];
    const [unpack, decode] = [await source.unpacker(), wholeDecoder(source.format)];
    const parts: Sampled[] = [];
    let left = count;
    for await (const event of session.read(positions)) {
      if (event.kind !== "piece") continue;
      for (const records of unpack(event.piece)) {
        parts.push({ partition: event.partition, records, decoded: await decode(records) });
        left -= records.count;
        if (left <= 0) return parts;
      }
    }
    return parts;
  } finally {
    await session.close();
  }
}
