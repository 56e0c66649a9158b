import { deepStrictEqual } from "node:assert";
import { expect } from "vitest";
import { OnceflowError } from "../../src/data/errors.ts";
import { CODECS, encodeBatch, fetchReader, seal, type TestBatch } from "../kafka/batches.ts";
import { loopProofTest, mutate, oneOf, type Pick, picker, rounds, tally } from "./fuzzing.ts";

const HEADER = 61;
const read = await fetchReader({ keyBytes: "key" });
const codecs = Object.keys(CODECS) as (keyof typeof CODECS)[];

function batchAt(base: number, pick: Pick, codec = oneOf(pick, codecs)): TestBatch {
  const text = () => "a few words ".repeat(20).slice(pick(12), 12 + pick(2) * pick(200));
  const records = Array.from({ length: 1 + pick(4) }, (_, delta) => ({
    ...{ delta, value: text(), key: pick(2) ? text() : null, timeDelta: pick(10 ** pick(9)) },
    headers: pick(3) ? [] : [[text(), text()] as const],
  }));
  return { base, codec, records, lastDelta: 9 };
}

/** Undefined if the source refuses the bytes, which must be with an error of its own. */
function fetched(log: Buffer) {
  try {
    const { records, next } = read(log, { highWatermark: 30 });
    const text = (key: unknown) => key && Buffer.from(key as Uint8Array).toString();
    return { next, records: records.map(({ offset, key, value }) => ({ offset, key: text(key), value })) };
  } catch (error) {
    if (error instanceof OnceflowError && /^KAFKA_(CORRUPT|UNSUPPORTED)$/.test(error.code)) return undefined;
    throw error;
  }
}

/** The records of a batch's body as the protocol's grammar gives them, with none of the walker's code. */
function reference(body: Buffer, count: number) {
  let at = 0;
  const number = () => {
    let raw = 0n;
    for (let shift = 0n; shift === 0n || body[at - 1] > 127; shift += 7n) {
      if (shift > 63n) throw new Error("an endless number");
      raw |= BigInt(body.readUInt8(at++) & 127) << shift;
    }
    return Number((raw >> 1n) ^ -(raw & 1n));
  };
  const text = (nullable = true) => {
    const length = number();
    if (length < (nullable ? -1 : 0) || at + length > body.length) throw new Error("a wrong length");
    at += Math.max(length, 0);
    return length < 0 ? null : body.toString("utf8", at - length, at);
  };
  try {
    const records = Array.from({ length: count }, () => {
      const end = number() + at++;
      const [, offset, key, value, headers] = [number(), number(), text(), text() ?? "", number()];
      for (let i = 0; i < headers; i++) void [text(false), text()];
      if (headers < 0 || at !== end) throw new Error("a wrong length");
      return { offset, key, value };
    });
    const ordered = records.every(({ offset }, i) => offset > (records[i - 1]?.offset ?? -1) && offset <= 9);
    return ordered && at === body.length ? records : undefined;
  } catch {
    return undefined;
  }
}

loopProofTest("Kafka batches, damaged on the way", () => {
  const counts = tally("right", "refused");
  const pick = picker();
  for (let round = 0; round < rounds(40); round++) {
    const log = [0, 10, 20].map((base) => encodeBatch(batchAt(base, pick)));
    const sound = fetched(Buffer.concat(log))?.records ?? [];
    for (let i = 0; i < 25; i++) {
      const victim = oneOf(pick, log);
      // Kafka's checksum leaves the base offset out.
      const parts = log.flatMap((batch) =>
        batch === victim ? [batch.subarray(0, 8), mutate(batch.subarray(8), pick)] : [batch],
      );
      const got = fetched(Buffer.concat(parts));
      if (got) expect(got.records).toEqual(sound.filter(({ offset }) => offset < got.next));
      counts[got ? "right" : "refused"]++;
    }
  }
  expect(Math.min(counts.right, counts.refused)).toBeGreaterThan(50);
});

loopProofTest("Kafka records, damaged under a valid checksum", () => {
  const counts = tally("right", "refused");
  const pick = picker();
  for (let round = 0; round < rounds(1500); round++) {
    const batch = batchAt(0, pick);
    const body = mutate(encodeBatch({ ...batch, codec: "none" }).subarray(HEADER), pick);
    const [id, compress] = CODECS[batch.codec ?? "none"];
    const header = encodeBatch({ ...batch, codec: "none", flags: id }).subarray(0, HEADER);
    const got = fetched(seal(Buffer.concat([header, compress(body)])));
    const hex = body.toString("hex");
    deepStrictEqual([hex, got?.records], [hex, reference(body, batch.records.length)]);
    counts[got ? "right" : "refused"]++;
  }
  expect(Math.min(counts.right, counts.refused)).toBeGreaterThan(100);
});

function damageCompressed(codec: keyof typeof CODECS): void {
  const counts = tally("right", "refused", "unjudged");
  const pick = picker();
  for (let round = 0; round < rounds(10); round++) {
    const sound = encodeBatch(batchAt(0, pick, codec));
    const expected = JSON.stringify(fetched(sound));
    for (let i = 0; i < 20; i++) {
      const got = fetched(seal(Buffer.concat([sound.subarray(0, HEADER), mutate(sound.subarray(HEADER), pick)])));
      // Only gzip has a checksum of its own.
      if (got && codec === "gzip") expect(JSON.stringify(got)).toBe(expected);
      counts[!got ? "refused" : JSON.stringify(got) === expected ? "right" : "unjudged"]++;
    }
    // The damage has done the codec no lasting harm.
    expect([JSON.stringify(fetched(sound)), typeof expected]).toEqual([expected, "string"]);
  }
  expect(counts.refused).toBeGreaterThan(50);
}

for (const codec of codecs.slice(1)) {
  loopProofTest(`${codec} data, damaged under a valid checksum`, () => damageCompressed(codec));
}
