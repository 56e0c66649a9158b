import { appendFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import { expect, onTestFinished, test, vi } from "vitest";
import { csv } from "../../src/data/formats/csv/csv.ts";
import { t } from "../../src/data/t.ts";
import { MAX_RECORD_BYTES } from "../../src/data/types.ts";
import { noWaiting, scratchFile } from "../file/reader.ts";
import { scratchFolder } from "../support/scratch.ts";
import { Load } from "./loading.ts";

const loadOf = (path: string) => new Load(path, () => csv(t.record({ id: t.int32(), s: t.string() })));
const seen = (load: Load) => load.rows.map(({ id, s }) => `${id} ${s}`);
const PATIENT = { timeout: 15_000 };

function follow(load: Load): () => Promise<unknown> {
  const abort = new AbortController();
  const ended = load.run({ signal: abort.signal });
  const stop = () => {
    abort.abort();
    return ended;
  };
  onTestFinished(async () => void (await stop()));
  return stop;
}

const note = (id: number) => `é\n${id},"${"x".repeat(id % 90)}"\n`;
const LONG = `Notes\n\nid;s\n${Array.from({ length: 40_000 }, (_, id) => `${id};"${note(id).replaceAll('"', '""')}"\n`).join("")}x\n`;

test.each<[string, () => string | Uint8Array]>([
  ["plain", () => LONG],
  ["gzipped UTF-16", () => gzipSync(Buffer.from(`\ufeff${LONG}`, "utf16le"), { level: 1 })],
])("%s rows with quoted newlines load once, with a stop after every piece", async (_, content) => {
  const load = loadOf(scratchFile(content(), "a.csv"));
  for (let before = -1; before < load.pieces; await load.run({ pieces: 1 })) before = load.pieces;
  expect(load.pieces).toBeGreaterThan(2);
  expect(load.rows.length).toBe(40_000);
  expect(load.rows.every(({ id, s }, i) => id === i && s === note(i))).toBe(true);
  expect(load.letters).toMatchObject([{ origin: "a.csv:120004", payload: "x" }]);
});

test("a quote that is never closed, and a field of several pieces", async () => {
  noWaiting();
  const huge = "y\n".repeat(2_000_000);
  const load = await loadOf(scratchFile(`id,s\n1,"${huge}"\n2,"open\n${"3,a\n".repeat(100_000)}`, "a.csv")).run();
  expect([load.rows.length, load.rows[0].s === huge]).toEqual([100_001, true]);
  expect(load.letters).toMatchObject([{ origin: "a.csv:2000003", payload: '2,"open' }]);
});

test("each file of a folder has its own header and delimiter", async () => {
  noWaiting();
  const folder = scratchFolder();
  writeFileSync(join(folder, "1.csv"), "id,s\n1,a\n");
  writeFileSync(join(folder, "2.csv"), "S;more;ID\nb;;2");
  writeFileSync(join(folder, "3.csv"), "id,s\n");
  writeFileSync(join(folder, "4.csv"), "");
  const load = loadOf(folder);
  follow(load);
  await expect.poll(() => seen(load), PATIENT).toEqual(["1 a", "2 b"]);
});

test("a followed file's last row waits for its newline and its closing quote", async () => {
  const path = scratchFile("id,s\n1,a\n2,b", "a.csv");
  const load = loadOf(path);
  const stop = follow(load);
  await expect.poll(() => load.notices, PATIENT).toContain("FILE_UNFINISHED");
  await stop();
  appendFileSync(path, 'c\n3,"d\n');
  const again = follow(load);
  await expect.poll(() => seen(load), PATIENT).toEqual(["1 a", "2 bc"]);
  appendFileSync(path, 'e"\n4,f');
  await expect.poll(() => seen(load), PATIENT).toEqual(["1 a", "2 bc", "3 d\ne"]);
  await again();
  rmSync(path);
  expect([load.letters, (await load.run()).conflicts]).toEqual([[], ["FILE_DELETED"]]);
});

test("a last row with no newline is never loaded twice, and is reported if it grows", async () => {
  noWaiting();
  const path = scratchFile("id,s\n1,a", "a.csv");
  const load = await loadOf(path).run();
  for (const more of ["\r\n2", ",b\n3,c", "d\n4,e\n"]) {
    appendFileSync(path, more);
    await load.run();
  }
  expect(seen(load)).toEqual(["1 a", "2 b", "3 c", "4 e"]);
  expect(load.letters).toMatchObject([
    { origin: "a.csv:3", payload: "2" },
    { origin: "a.csv:4", payload: "3,cd", reason: expect.stringContaining("cut short") },
  ]);
});

test("a row near the limit loads whole, and is not copied over and over", async () => {
  noWaiting();
  const long = "x".repeat(MAX_RECORD_BYTES - 100);
  const path = scratchFile(`id,s\n1,a\n2,${long}\n3,c\n`, "a.csv");
  const spies = [vi.spyOn(Buffer, "concat"), vi.spyOn(Buffer, "from")];
  onTestFinished(() => void vi.restoreAllMocks());
  const { rows } = await loadOf(path).run();
  expect(rows.map(({ id, s }) => [id, s === long || s])).toEqual([
    [1, "a"],
    [2, true],
    [3, "c"],
  ]);
  // Given an ArrayBuffer, `from` makes a view.
  const copies = spies.flatMap(({ mock }) => mock.results.filter((_, i) => !(mock.calls[i][0] instanceof ArrayBuffer)));
  expect(copies.reduce((sum, { value }) => sum + value.length, 0) / MAX_RECORD_BYTES).toBeLessThan(3.5);
});
