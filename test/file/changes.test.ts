import {
  appendFileSync,
  copyFileSync,
  mkdirSync,
  readFileSync,
  renameSync,
  rmSync,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { gzipSync } from "node:zlib";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import { Digest } from "../../src/sources/file/digest.ts";
import { until } from "../support/poll.ts";
import { scratchFolder } from "../support/scratch.ts";
import { lines, noWaiting, Reader, record, records, scratchFile } from "./reader.ts";

function folderOf(files: Record<string, string | Uint8Array>) {
  const root = scratchFolder();
  const at = (name: string) => join(root, name);
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(join(at(name), ".."), { recursive: true });
    writeFileSync(at(name), content);
  }
  return { root, at };
}

const codes = (conflicts: readonly { code: string }[]) => conflicts.map(({ code }) => code);

describe("a drop folder", () => {
  test("files that were just copied in load in name order; temporary names wait and links do not double", async () => {
    const files = {
      "10.jsonl": lines(2, 2),
      "9.jsonl": lines(1, 1),
      "in/a.gz": gzipSync(lines(3, 3)),
      "z.jsonl.part": lines(4, 4),
      ".hidden": "x",
    };
    const { root, at } = folderOf(files);
    symlinkSync("9.jsonl", at("latest"));
    const reader = new Reader(root);
    await reader.run();
    expect(reader.origins).toEqual(["9.jsonl:1", "10.jsonl:1", "in/a.gz:1"]);
    expect(reader.notices).toContainEqual(expect.stringMatching(/^FILE_TEMPORARY .*z.jsonl.part/));
    const names = ["9.jsonl", "10.jsonl", "in/a.gz"];
    expect(reader.events).toEqual([
      ...names.map((name) => `${name} behind`),
      ...["9.jsonl piece", "10.jsonl piece", "9.jsonl finished", "10.jsonl finished"],
      ...["in/a.gz piece", "in/a.gz finished"],
    ]);
    renameSync(at("z.jsonl.part"), at("z.jsonl"));
    await reader.run();
    expect(reader.texts).toEqual(records(1, 4));
  });

  test("a file that is still being uploaded is waited for, and if it goes on is left out aloud", async () => {
    const { root, at } = folderOf({ a: "", b: lines(0, 0) });
    let written = 0;
    const upload = setInterval(() => appendFileSync(at("a"), lines(++written, written)), 50);
    onTestFinished(() => clearInterval(upload));
    const reader = new Reader(root);
    await reader.run();
    expect(reader.texts).toEqual([record(0)]);
    expect(reader.notices).toContainEqual(expect.stringMatching(/^FILE_LEFT_OUT .*: a\./));
    setTimeout(() => clearInterval(upload), 500);
    await reader.run();
    expect(reader.texts).toEqual(records(0, written));
  });

  test("a renamed file is reported and not loaded again, nor one that is deleted and comes back", async () => {
    noWaiting();
    const { root, at } = folderOf({ a: lines(1, 500), b: lines(501, 502) });
    const reader = new Reader(root);
    await reader.run();
    renameSync(at("a"), at("c"));
    rmSync(at("b"));
    expect(await reader.run()).toEqual([]);
    expect(reader.notices).toEqual([expect.stringMatching(/^FILE_RENAMED .*c \(was a\)/)]);
    writeFileSync(at("d"), lines(501, 503));
    writeFileSync(at("a"), lines(504, 504));
    await reader.run();
    const before = structuredClone(reader.positions);
    await reader.run();
    expect(reader.positions).toEqual(before);
    expect(reader.texts).toEqual(records(1, 504));
  });

  test("equal files are each loaded, and the name of a deleted one can be used again", async () => {
    noWaiting();
    const { root, at } = folderOf({ a: lines(1, 1), b: lines(1, 1) });
    const reader = new Reader(root);
    await reader.run();
    rmSync(at("a"));
    await reader.run();
    writeFileSync(at("a"), lines(2, 2));
    expect(await reader.run()).toEqual([]);
    expect(reader.texts).toEqual([record(1), record(1), record(2)]);
  });

  test("10,000 small files have short positions, and are all known again under other names", async () => {
    noWaiting();
    const { root, at } = folderOf(Object.fromEntries(records(1, 10_000).map((text, i) => [`in/${i}.json`, text])));
    const reader = new Reader(join(root, "**/*.json"));
    await reader.run();
    expect(JSON.stringify(Object.fromEntries(reader.positions)).length).toBeLessThan(10_000 * 90);
    renameSync(at("in"), at("done"));
    await reader.run();
    expect(reader.texts).toEqual(records(1, 10_000));
  });

  test("a path that names nothing is a usage error, but an empty folder is not", async () => {
    const { root, at } = folderOf({ "a [1].json": lines(1, 1) });
    for (const path of ["typo.json", "typo/*.json", "*.jsnol"]) {
      await expect(new Reader(at(path)).run()).rejects.toMatchObject({
        kind: "usage",
        message: expect.stringContaining(root),
      });
    }
    const literal = new Reader(at("a [1].json"));
    await literal.run();
    expect(literal.texts).toEqual([record(1)]);
    expect(await new Reader(scratchFolder()).run()).toEqual([]);
    expect(new Reader(`${root}/x/../`).source.id).toBe(`file:${root}`);
  });
});

describe("half a line", () => {
  test("when followed over a restart, loads once it is whole", async () => {
    const path = scratchFile('{"id":1}\n{"id":');
    const reader = new Reader(path);
    const first = reader.follow();
    await until("the notice", () => reader.notices.some((notice) => notice.startsWith("FILE_UNFINISHED")));
    await first.stop();
    reader.follow();
    appendFileSync(path, '2}\n{"id":3}');
    await until("the last record", () => reader.texts.length === 3);
    appendFileSync(path, `\n${lines(4, 4)}`);
    await until("the next record", () => reader.texts.length >= 4 && reader.events.at(-1) === "a.json caught-up");
    expect(reader.texts).toEqual(records(1, 4));
    expect(reader.origins).toEqual([1, 2, 3, 4].map((line) => `a.json:${line}`));
  });

  test.each([
    ["2}\n", [record(2)]],
    [`\n${lines(3, 3)}`, [record(3)]],
  ])("at the end of a finite run is refused once, and read whole after %j", async (growth, later) => {
    noWaiting();
    const path = scratchFile('{"id":1}\n{"id":');
    const reader = new Reader(path);
    await reader.run();
    utimesSync(path, 1, 1);
    await reader.run();
    appendFileSync(path, growth);
    await reader.run();
    utimesSync(path, 2, 2);
    expect(await reader.run()).toEqual([]);
    expect(reader.texts).toEqual([record(1), '{"id":', ...later]);
    expect(reader.origins.at(-1)).toBe(`a.json:${JSON.parse(later[0]).id}`);
  });
});

describe("conflicts", () => {
  test.each([
    ["FILE_REWRITTEN", lines(4, 6)],
    ["FILE_TRUNCATED", lines(1, 1)],
  ])("%s stops the run, and once accepted the file is read from its start", async (code, content) => {
    noWaiting();
    const path = scratchFile(lines(1, 3));
    const reader = new Reader(path);
    await reader.run();
    copyFileSync(path, `${path}.bak`);
    await sleep(20);
    writeFileSync(path, content);
    expect(codes(await reader.run())).toEqual([code]);
    await reader.accept();
    await reader.run();
    expect(`${reader.texts.join("\n")}\n`).toBe(lines(1, 3) + content);
  });

  test("a rewrite is found while following", async () => {
    const path = scratchFile(lines(1, 3));
    const reader = new Reader(path);
    const { ended } = reader.follow();
    await until("the records", () => reader.texts.length === 3);
    writeFileSync(path, lines(4, 9));
    expect(codes(await ended)).toEqual(["FILE_REWRITTEN"]);
    expect(reader.texts).toEqual(records(1, 3));
  });

  test("so is a file that was deleted half loaded", async () => {
    noWaiting();
    const { root, at } = folderOf({ a: lines(1, 200_000) });
    const reader = new Reader(root);
    await reader.run({ moves: 1 });
    rmSync(at("a"));
    expect(codes(await reader.run())).toEqual(["FILE_DELETED"]);
  });

  test("a rewrite in the middle of reading is not mixed with what came before", async () => {
    const path = scratchFile(lines(1, 400_000));
    const reader = new Reader(path);
    const take = Digest.prototype.take;
    const spy = vi.spyOn(Digest.prototype, "take").mockImplementation(function (this: Digest, ...args) {
      if (reader.texts.length > 0) {
        spy.mockRestore();
        writeFileSync(path, lines(500_001, 900_000));
      }
      return take.apply(this, args);
    });
    await expect(reader.run()).rejects.toMatchObject({ kind: "passing", code: "FILE_CHANGED" });
    expect(reader.texts.at(-1)).toBe(record(reader.texts.length));
    expect(codes(await reader.run())).toEqual(["FILE_REWRITTEN"]);
  });

  test("a recovery hashes only what is new, and the next run checks all of it", async () => {
    noWaiting();
    const path = scratchFile(lines(1, 200_000));
    const reader = new Reader(path);
    reader.memo = new Map();
    await reader.run();
    appendFileSync(path, lines(1, 1));
    const take = vi.spyOn(Digest.prototype, "take");
    onTestFinished(() => take.mockRestore());
    const hashed = () => take.mock.calls.splice(0).reduce((sum, [bytes]) => sum + bytes.length, 0);
    await reader.run();
    expect(hashed()).toBeLessThan(1000);
    reader.memo = undefined;
    await reader.run();
    expect(hashed()).toBeGreaterThan(2_000_000);
    await reader.run();
    expect(hashed()).toBeLessThan(1000);
    expect(reader.texts.length).toBe(200_001);
  });
});

describe.each(["app.log", "app.log*"])("rotation, reading %s", (pattern) => {
  test("twice while stopped, with compression and a crash after every step", async () => {
    noWaiting();
    const { at } = folderOf({ "app.log": lines(1, 2) });
    const reader = new Reader(at(pattern));
    await reader.run();
    writeFileSync(at("app.log.2.gz"), gzipSync(readFileSync(at("app.log")) + lines(3, 3)));
    writeFileSync(at("app.log.1"), lines(4, 5));
    writeFileSync(at("app.log"), lines(6, 6));
    for (let run = 0; run < 6; run++) expect(await reader.run({ moves: 1 })).toEqual([]);
    expect(reader.texts).toEqual(records(1, 6));
  });

  test("while followed, by renaming and by copying", async () => {
    const { at } = folderOf({ "app.log": lines(1, 1) });
    const reader = new Reader(at(pattern));
    reader.follow();
    await until("the first record", () => reader.texts.length === 1);
    renameSync(at("app.log"), at("app.log.1"));
    writeFileSync(at("app.log"), lines(2, 2));
    await until("the new log", () => reader.texts.length === 2);
    appendFileSync(at("app.log.1"), lines(3, 3));
    appendFileSync(at("app.log"), lines(4, 4));
    renameSync(at("app.log.1"), at("app.log.2"));
    copyFileSync(at("app.log"), at("app.log.1"));
    writeFileSync(at("app.log"), lines(5, 5));
    await until("the last record", () => reader.texts.includes(record(5)));
    expect(reader.texts).toEqual(records(1, 5));
  });
});

test("a log that had no record yet is followed through its rotations, also between runs", async () => {
  const path = scratchFile("", "app.log");
  writeFileSync(`${path}.9`, lines(90, 91));
  utimesSync(`${path}.9`, 1, 1);
  const reader = new Reader(path);
  await reader.run();
  appendFileSync(path, lines(1, 2));
  renameSync(path, `${path}.1`);
  writeFileSync(path, lines(3, 4));
  await reader.run();
  appendFileSync(path, lines(5, 5));
  renameSync(`${path}.1`, `${path}.2`);
  renameSync(path, `${path}.1`);
  writeFileSync(path, lines(6, 6));
  await reader.run();
  expect(reader.texts).toEqual(records(1, 6));
});
