import { appendFileSync, writeFileSync } from "node:fs";
import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { MAX_RECORD_BYTES } from "../../src/data/types.ts";
import { Cutter } from "../../src/sources/file/cutter.ts";
import { Digest } from "../../src/sources/file/digest.ts";
import type { FilePosition } from "../../src/sources/file/position.ts";
import { unpacker } from "../../src/sources/file/unpack.ts";
import { lines, noWaiting, Reader, readAll, record, records, scratchFile } from "./reader.ts";

const ROWS = [
  { id: 1, s: 'a"]},{\\' },
  { id: 2, n: [{ x: 1 }, { y: [] }] },
  { id: 3, s: "é\n" },
];
const compact = ROWS.map((row) => JSON.stringify(row));
const pretty = ROWS.map((row) => JSON.stringify(row, null, 2));
const parsed = (texts: string[]) => texts.map((text) => JSON.parse(text));

describe("layouts", () => {
  test.each<[string, string, number[]]>([
    ["JSON Lines", `${compact.join("\n")}\n`, [1, 2, 3]],
    ["no final newline", compact.join("\n"), [1, 2, 3]],
    ["a byte-order mark, CRLF and blank lines", `\ufeff${compact.join("\r\n \r\n")}\r\n\r\n`, [1, 3, 5]],
    ["files with byte-order marks, joined", compact.map((text) => `\ufeff${text}\n`).join(""), [1, 2, 3]],
    ["an array on one line", JSON.stringify(ROWS), [1, 1, 1]],
    ["an array with a record a line", `\ufeff[\r\n${compact.join(",\r\n")},\r\n]\r\n`, [2, 3, 4]],
    ["a pretty array", JSON.stringify(ROWS, null, "\t"), [2, 6, 17]],
    ["several arrays", `[${compact[0]}]\n[]\n[${compact[1]},${compact[2]}]`, [1, 3, 3]],
    ["pretty objects", pretty.join("\n"), [1, 5, 16]],
    ["pretty objects with no indent", `${pretty.join("\n").replace(/^ +/gm, "")}\n`, [1, 5, 16]],
  ])("%s", async (_, text, starts) => {
    for (const content of [text, gzipSync(text)]) {
      const reader = await readAll(content);
      await reader.run();
      expect(parsed(reader.texts)).toEqual(ROWS);
      expect(reader.origins).toEqual(starts.map((line) => `a.json:${line}`));
    }
  });

  test.each(["", "\n \n", "\ufeff", "[]", "[\n]\n"])(
    "%j has no records, and any content may replace it",
    async (text) => {
      const path = scratchFile(text);
      const reader = new Reader(path);
      await reader.run();
      writeFileSync(path, `[${record(1)}]`);
      expect(await reader.run()).toEqual([]);
      expect(reader.texts).toEqual([record(1)]);
    },
  );

  test.each(['{"id":', '{"s":"open', '{"a":[', "{", "[1,2", "[1,2]", "[INFO] start", "}"])(
    "the line %s costs no other",
    async (bad) => {
      const expected = [bad, record(1), bad, record(2)];
      expect((await readAll(`${expected.join("\n")}\n`)).texts).toEqual(expected);
    },
  );

  test.each(['{\n  "a": [', '{\n  "a": "open', '{\n  "a": 1,', "{", "A title"])(
    "nor does the pretty object %j",
    async (bad) => {
      const expected = [bad, pretty[0], bad, pretty[1]];
      expect((await readAll(expected.join("\n"))).texts).toEqual(expected);
    },
  );

  test("chunks of any size, resumed at any cut, give the same records, lines and hash", () => {
    const row = fc.dictionary(fc.string({ unit: "grapheme" }), fc.jsonValue({ maxDepth: 2 }), { minKeys: 1 });
    const input = [
      fc.array(row, { minLength: 1 }),
      fc.nat(3),
      fc.array(fc.integer({ min: 1, max: 90 }), { minLength: 1 }),
    ] as const;
    const property = fc.property(...input, (rows, style, sizes) => {
      const texts = [{ id: 0 }, ...rows].map((value) => JSON.stringify(value, null, style % 2));
      const [open, separator, close] = style < 2 ? ["", "\n", "\n"] : ["[", ",\n", "]"];
      const bytes = Buffer.from(open + texts.join(separator) + close);
      const got: [string, number][] = [];
      let position: FilePosition | undefined;
      let cutter = new Cutter("a", undefined);
      for (let i = 0; cutter.offset < bytes.length; i++) {
        const size = sizes[i % sizes.length] + (i === 0 ? 10 : 0);
        const stretch = cutter.push(bytes.subarray(cutter.offset, cutter.offset + size));
        for (const { bytes, starts, ends, positions } of stretch?.piece ? unpacker([])(stretch.piece) : []) {
          for (const [i, start] of starts.entries())
            got.push([Buffer.from(bytes).toString("utf8", start, ends[i]), positions[i]]);
        }
        position = stretch?.position ?? position;
        if (stretch && size % 2 === 0) cutter = new Cutter("a", position);
      }
      const lineOf = (i: number) => 1 + texts.slice(0, i).reduce((sum, text) => sum + text.split("\n").length, 0);
      expect(got).toEqual(texts.map((text, i) => [text, lineOf(i)]));
      const whole = new Digest().take(bytes);
      expect([position?.bytes, position?.hash, position?.head]).toEqual([bytes.length, whole.hash, whole.head]);
    });
    fc.assert(property, { seed: 1, numRuns: 500 });
  });
});

describe("large input", () => {
  const all = records(1, 250_000);
  test.each([
    ["lines", () => all.join("\n")],
    ["an array", () => `[${all.join(",")}]`],
    ["gzip", () => gzipSync(all.join("\n"), { level: 1 })],
  ])("%s: in pieces of about 1 MiB, resumed after each", async (_, content) => {
    const reader = new Reader(scratchFile(content()));
    for (let run = 0; run < 12; run++) expect(await reader.run({ moves: 1 })).toEqual([]);
    expect(reader.texts.join() === all.join()).toBe(true);
    expect(Math.max(...reader.pieceSizes)).toBeLessThan(2 * 2 ** 20);
  });

  test.each([
    ["", "\n", "\n"],
    ["[", ",\n", "]"],
  ])("a record past the limit is refused without being held (%j)", async (open, separator, close) => {
    const path = scratchFile(`${open}${record(1)}${separator}{"s":"`);
    appendFileSync(path, Buffer.alloc(MAX_RECORD_BYTES + 5_000_000, "x"));
    appendFileSync(path, `"}${separator}${record(3)}${close}`);
    const reader = new Reader(path);
    await reader.run();
    appendFileSync(path, "\n");
    expect(await reader.run()).toEqual([]);
    expect(reader.texts.map((text) => text.slice(0, 8))).toEqual([record(1), '{"s":"xx', record(3)]);
    expect(reader.origins).toEqual(["a.json:1", "a.json:2", "a.json:3"]);
    expect(reader.refused).toEqual([expect.stringContaining("64 MiB")]);
    expect(Math.max(...reader.pieceSizes)).toBeLessThan(2 * 2 ** 20);
  });
});

test("UTF-16 with a byte-order mark is read as UTF-8 is", async () => {
  const reader = new Reader(scratchFile(Buffer.from(`\ufeff${lines(1, 2)}`, "utf16le")));
  await reader.run();
  expect(reader.texts).toEqual(records(1, 2));
});

describe("files that cannot be read say why", () => {
  const zipped = gzipSync(lines(1, 300_000), { level: 1 });
  test.each<[string, string | Uint8Array, RegExp]>([
    ["UTF-32", Buffer.from("fffe00007b0000007d000000", "hex"), /a.json is encoded in UTF-32/],
    ["UTF-16 with no mark", Buffer.from(lines(1, 2), "utf16le").swap16(), /UTF-16/],
    ["CR alone", records(1, 3).join("\r"), /ends its lines with CR alone/],
    ["zip", "PK\x03\x04…", /zip/],
    ["a truncated gzip", zipped.subarray(0, -20), /a.json is a truncated gzip/],
    ["a gzip whose checksum fails", Buffer.from(zipped).fill(0, zipped.length - 8, zipped.length - 4), /damaged gzip/],
    ["a truncated array", `[\n${record(1)},\n{"id":`, /ends inside its JSON array.* line 3/],
  ])("%s", async (_, content, message) => {
    noWaiting();
    const reader = new Reader(scratchFile(content));
    await expect(reader.run()).rejects.toThrow(message);
    expect(reader.texts.length).toBeLessThan(2);
  });

  test("CSV that is read as JSON", async () => {
    await expect(new Reader(scratchFile("id\n1\n", "a.CSV")).run()).rejects.toThrow("Pass --format csv");
  });
});
