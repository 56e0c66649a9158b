import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { CONTROL, TRANSACTIONAL } from "../../src/clients/kafka/batch.ts";
import { MAX_BATCH_BYTES } from "../../src/clients/kafka/codecs.ts";
import { OnceflowError } from "../../src/data/errors.ts";
import { MAX_RECORD_BYTES } from "../../src/data/types.ts";
import { CODECS, encodeBatch, fetchReader, seal, type TestBatch } from "./batches.ts";

const seed = 20_260_101;
const read = await fetchReader();
const readWithMetadata = await fetchReader({ keyBytes: "key", timestamp: "time", headers: "headers", offset: "at" });
const codecs = Object.keys(CODECS) as (keyof typeof CODECS)[];

const text = fc.string({ unit: "grapheme", maxLength: 60 });
const step = fc.record({
  kind: fc.constantFrom("plain", "write", "write", "commit", "abort"),
  producer: fc.integer({ min: 1, max: 3 }),
  gap: fc.nat(2),
  codec: fc.constantFrom(...codecs),
  records: fc.array(
    fc.record({
      gap: fc.nat(2),
      value: text,
      key: fc.option(text),
      timeDelta: fc.integer({ min: 0, max: 2 ** 42 }),
      headers: fc.array(fc.tuple(text, fc.option(text)), { maxLength: 2 }),
    }),
    { maxLength: 4 },
  ),
});

/** A compacted log with transactions, and the records that a reader should get from it. */
const logs = fc.tuple(fc.constantFrom(0, 2 ** 32 - 5), fc.array(step, { minLength: 1 })).map(([start, steps]) => {
  const batches: (TestBatch & { end: number })[] = [];
  const aborted: { producer: bigint; firstOffset: number; marker: number }[] = [];
  const dropped = new Set<TestBatch>();
  const open = new Map<number, TestBatch[]>();
  let end = start;
  for (const { kind, producer, gap, codec, records: drafts } of steps) {
    const base = end + gap;
    if (kind === "commit" || kind === "abort") {
      const written = open.get(producer) ?? [];
      const key = Buffer.from([0, 0, 0, kind === "commit" ? 1 : 0]);
      end = base + 1;
      batches.push({ base, end, producer, flags: CONTROL | TRANSACTIONAL, records: [{ delta: 0, key, value: "" }] });
      open.delete(producer);
      if (kind === "commit" || written.length === 0) continue;
      aborted.push({ producer: BigInt(producer), firstOffset: written[0].base, marker: base });
      for (const batch of written) dropped.add(batch);
      continue;
    }
    let delta = -1;
    const records = drafts.map((draft) => {
      delta += 1 + draft.gap;
      return { ...draft, delta };
    });
    const lastDelta = Math.max(delta, 0) + gap;
    end = base + lastDelta + 1;
    const flags = kind === "write" ? TRANSACTIONAL : 0;
    batches.push({ base, end, lastDelta, records, producer, flags, codec: records.length > 0 ? codec : "none" });
    if (flags) open.set(producer, [...(open.get(producer) ?? []), batches[batches.length - 1]]);
  }
  const expected = batches
    .filter((batch) => !dropped.has(batch) && !((batch.flags ?? 0) & CONTROL))
    .flatMap(({ base, records }) => records.map((record) => ({ ...record, offset: base + record.delta })));
  return { start, end, batches, aborted, expected };
});

function failureOf(attempt: () => unknown): unknown {
  try {
    attempt();
  } catch (error) {
    return error;
  }
}

describe("record batches", () => {
  test("give the committed records of any range, however fetches cut them", () => {
    const sizes = fc.integer({ min: 1, max: 400 });
    const property = fc.property(logs, fc.nat(), fc.nat(), sizes, (log, a, b, fetchSize) => {
      const [from, to] = [a, b].map((n) => log.start + (n % (log.end - log.start + 1))).sort((x, y) => x - y);
      const got = [];
      for (let next = from; next < to; ) {
        const encoded = log.batches.filter(({ end }) => end > next).map(encodeBatch);
        const bytes = Buffer.concat(encoded).subarray(0, Math.max(fetchSize, encoded[0].length));
        const aborted = log.aborted.filter(({ marker }) => marker >= next);
        const fetched = readWithMetadata(bytes, { from: next, to, aborted });
        expect(fetched.next).toBeGreaterThan(next);
        got.push(...fetched.records);
        next = fetched.next;
      }
      expect(got.map((record) => ({ ...record, headers: JSON.parse(record.headers as string) }))).toEqual(
        log.expected
          .filter(({ offset }) => offset >= from && offset < to)
          .map(({ offset, value, key, timeDelta = 0, headers = [] }) => ({
            offset,
            at: BigInt(offset),
            value,
            key: typeof key === "string" ? new TextEncoder().encode(key) : null,
            time: BigInt(timeDelta) * 1000n,
            headers: headers.map(([key, value]) => ({ key, value })),
          })),
      );
    });
    fc.assert(property, { seed, numRuns: 400 });
  });

  test("with a flipped bit give an error or a sound beginning, and never pass over a record", () => {
    const property = fc.property(logs, fc.nat(), fc.nat(), fc.nat(7), (log, pick, place, bit) => {
      const encoded = log.batches.map(encodeBatch);
      const victim = encoded[pick % encoded.length];
      // Kafka's checksum leaves the base offset out, so a small change there cannot be noticed.
      victim[8 + (place % (victim.length - 8))] ^= 1 << bit;
      const error = failureOf(() => {
        const { records, next } = read(Buffer.concat(encoded), { aborted: log.aborted, from: log.start });
        const due = log.expected.filter(({ offset }) => offset < next);
        expect(records.map(({ offset, value }) => [offset, value])).toEqual(due.map((r) => [r.offset, r.value]));
      });
      if (error && !(error instanceof OnceflowError)) throw error;
      if (error) expect(error).toMatchObject({ kind: "fatal", message: expect.stringContaining("orders[2]@") });
    });
    fc.assert(property, { seed, numRuns: 1500 });
  });

  test("that are damaged under a valid checksum give an error or records within bounds", () => {
    const edits = fc.array(fc.tuple(fc.nat(), fc.nat(255)), { minLength: 1, maxLength: 3 });
    let errors = 0;
    const property = fc.property(logs, edits, fc.nat(3), (log, edits, shorter) => {
      const whole = encodeBatch(log.batches[0]);
      const batch = whole.subarray(0, Math.max(61, whole.length - shorter));
      for (const [place, byte] of edits) batch[21 + (place % (batch.length - 21))] = byte;
      const error = failureOf(() => {
        for (const { count, bytes, starts, ends, positions } of readWithMetadata(seal(batch)).groups) {
          for (let i = 0; i < count; i++) {
            expect(starts[i] <= ends[i] && ends[i] <= bytes.length).toBe(true);
            expect(positions[i]).toBeGreaterThan(positions[i - 1] ?? -1);
          }
        }
      });
      if (error && (error as OnceflowError).code !== "KAFKA_CORRUPT") throw error;
      if (error) errors++;
    });
    fc.assert(property, { seed, numRuns: 1500 });
    expect(errors).toBeGreaterThan(500);
  });

  test("that overlap, or lie past the log's end, are corrupt", () => {
    const batch = (base: number) => encodeBatch({ base, records: [0, 1].map((delta) => ({ delta, value: "a" })) });
    expect(() => read(Buffer.concat([batch(0), batch(1)]))).toThrow("orders[2]@2 is corrupt");
    expect(() => read(batch(64), { highWatermark: 2 })).toThrow("offsets 64-65 are out of place");
  });

  test("past the high watermark that the broker noted before it read wait for the next fetch", () => {
    const batch = (base: number) => encodeBatch({ base, records: [0, 1].map((delta) => ({ delta, value: "a" })) });
    expect(read(Buffer.concat([batch(0), batch(2)]), { highWatermark: 2 }).next).toBe(2);
  });

  test("of an older message format are named as such", () => {
    const batch = encodeBatch({ base: 0, records: [{ delta: 0, value: "a" }] }).fill(1, 16, 17);
    expect(() => read(batch)).toThrow("message format 1");
  });

  test("that expand a lot are given out a few MiB at a time", () => {
    const records = [{ delta: 0, value: "x".repeat(500_000) }];
    const log = Array.from({ length: 40 }, (_, base) => encodeBatch({ base, records, codec: "zstd" }));
    const { groups, cuts } = read(Buffer.concat(log));
    expect([cuts.length, groups.length]).toEqual([1, 8]);
    expect(groups.flatMap(({ positions }) => [...positions])).toEqual(log.map((_, i) => i));
  });
});

describe("refused records", () => {
  test("include one past the size limit, but not its neighbours or an empty value", () => {
    const values = ["", Buffer.alloc(MAX_RECORD_BYTES + 1), "b"];
    const { groups } = read(encodeBatch({ base: 0, records: values.map((value, delta) => ({ delta, value })) }));
    expect(groups.map(({ count, refused }) => ({ count, refused }))).toEqual([
      { count: 3, refused: [{ row: 1, reason: "The record is larger than the limit of 64 MiB." }] },
    ]);
  });

  test.each(codecs.slice(1))("include a %s batch that expands past the limit, which is kept whole", (codec) => {
    const records = [0, 1].map((delta) => ({ delta, value: Buffer.alloc(MAX_BATCH_BYTES / 2) }));
    const bomb = encodeBatch({ base: 5, records, codec });
    const after = encodeBatch({ base: 7, records: [{ delta: 0, value: "a" }], codec });
    const { records: got, groups } = readWithMetadata(Buffer.concat([bomb, after]));
    expect(got.map(({ offset, refused }) => [offset, refused])).toEqual([
      [5, "The compressed batch of offsets 5-6 expands past the limit of 128 MiB."],
      [7, undefined],
    ]);
    expect(bomb.equals(groups[0].bytes.subarray(groups[0].starts[0], groups[0].ends[0]))).toBe(true);
  });

  test("include a zstd batch that does not declare its size", () => {
    // Each block repeats one byte 128 Ki times.
    const blocks = Array.from({ length: 1025 }, (_, i) => Buffer.from([i < 1024 ? 2 : 3, 0, 0x10, 0]));
    const header = encodeBatch({ base: 0, records: [{ delta: 0, value: "a" }], codec: "zstd" }).subarray(0, 61);
    const { records } = read(seal(Buffer.concat([header, Buffer.from("28b52ffd0058", "hex"), ...blocks])));
    expect(records).toMatchObject([{ refused: expect.stringContaining("128 MiB") }]);
  });

  test("include a time that is no date, while a missing one is null", () => {
    const batch = (base: number, time: bigint) => encodeBatch({ base, time, records: [{ delta: 0, value: "a" }] });
    const log = [batch(0, -1n), batch(1, 1_700_000_000_000_000_000n), batch(2, 253_402_300_799_999n)];
    expect(readWithMetadata(Buffer.concat(log)).records).toMatchObject([
      { time: null, refused: undefined },
      { refused: expect.stringContaining("years 1 to 9999") },
      { time: 253_402_300_799_999_000n, refused: undefined },
    ]);
  });
});
