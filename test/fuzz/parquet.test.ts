import { readdirSync, readFileSync } from "node:fs";
import { isDeepStrictEqual } from "node:util";
import { expect } from "vitest";
import { Table } from "../../src/data/formats/parquet/table.ts";
import { out } from "../../src/data/render.ts";
import { loopProofTest, mutate, oneOf, picker, rounds, tally } from "./fuzzing.ts";

const FOLDER = new URL("../csv/parquet/", import.meta.url);
const CHECKSUMMED = /^(none|snappy|gzip|brotli|zstd|lz4)\./;

/** The source makes `FILE_DAMAGED` of whatever is thrown here. */
function rowsIn(file: Buffer): string[] | undefined {
  try {
    const table = Table.open((at, length) => Uint8Array.from(file.subarray(at, at + length)), file.length);
    out.at = 0;
    return table && Array.from(table.read(0), () => Buffer.from(out.takeBytes()).toString("latin1"));
  } catch {
    return undefined;
  }
}

loopProofTest("Parquet files, damaged", () => {
  const counts = tally("right", "refused", "unjudged");
  const pick = picker();
  const names = readdirSync(FOLDER).filter((name) => name.endsWith(".parquet") && name !== "many.parquet");
  for (const name of names) {
    const file = readFileSync(new URL(name, FOLDER));
    const expected = rowsIn(file);
    expect(expected?.length).toBeGreaterThan(0);
    const footer = file.length - 8 - file.readUInt32LE(file.length - 8);
    const regions = [file.subarray(0, footer), file.subarray(footer, -8)];
    for (let round = 0; round < rounds(120); round++) {
      const region = oneOf(pick, regions);
      const damaged = Buffer.from(file);
      // What follows stays in its place, or hardly any file would be read past its footer.
      mutate(region, pick).copy(damaged, region.byteOffset - file.byteOffset, 0, region.length);
      const rows = rowsIn(damaged);
      // Nothing protects a footer, nor pages with no checksum: changed, they are another valid file.
      const judged = CHECKSUMMED.test(name) && region === regions[0];
      if (rows && judged) expect(rows, `${name} as ${damaged.toString("hex")}`).toEqual(expected);
      counts[!rows ? "refused" : isDeepStrictEqual(rows, expected) ? "right" : "unjudged"]++;
    }
  }
  expect(Math.min(counts.right, counts.refused)).toBeGreaterThan(20);
});
