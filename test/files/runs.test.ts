import { appendFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { nextSize } from "../../src/checkpoint/coordinator.ts";
import {
  debezium,
  folder,
  json,
  type LoadOptions,
  load,
  pipeline,
  postgres,
  type RunEvent,
  run,
  t,
} from "../../src/index.ts";
import { rhythmOf } from "../../src/runtime/rhythm.ts";
import { SmallDisk } from "../../src/testing/chaos/servers/small-disk.ts";
import { MemorySource } from "../../src/testing/memory-source.ts";
import { runCli } from "../support/cli.ts";
import { releaseAfterTest, scratchFolder } from "../support/scratch.ts";
import { duck, filesIn, linesIn } from "./read.ts";

const MiB = 2 ** 20;
const Note = t.record({ id: t.int32(), text: t.string() });
const notes = (count: number, size: number) =>
  Array.from({ length: count }, (_, id) => `{"id":${id},"text":"${"x".repeat(size)}"}`);

test("files set the rhythm of checkpoints, unless the user does", () => {
  const sinks = [postgres("").table("t").sink, folder("lake").parquet("t").sink];
  expect(rhythmOf({}, sinks.slice(0, 1))).toEqual({ checkpointEvery: 1000, checkpointBytes: 32 * MiB, leisure: 0 });
  expect(rhythmOf({ checkpointEvery: 200 }, sinks).checkpointEvery).toBe(200);
  expect(rhythmOf({}, sinks.slice(0, 1), 16 * MiB).checkpointBytes).toBe(16 * MiB);
  expect(rhythmOf({ checkpointBytes: 64 * MiB }, sinks.slice(0, 1), 16 * MiB).checkpointBytes).toBe(64 * MiB);
  const rhythm = rhythmOf({}, sinks);
  expect(rhythm.checkpointEvery).toBe(60_000);
  const after = (took: number) => nextSize(rhythm, { size: 128 * MiB, took });
  expect([nextSize(rhythm), after(30_000), after(61_000)]).toEqual([128 * MiB, 128 * MiB, 64 * MiB]);
});

test("by default, more than the usual checkpoint's size makes one file", async () => {
  const root = scratchFolder();
  const source = new MemorySource({ format: json(Note), records: notes(20_000, 1000) });
  const copy = pipeline("copy", (p) => p.from(source).to(folder(root).parquet("notes")));
  expect(await run(copy, { state: scratchFolder() })).toMatchObject({ kind: "done" });
  expect(await duck("SELECT count(*), count(DISTINCT filename) FROM read_parquet($1)", `${root}/**/*.parquet`)).toEqual(
    [["20000", "1"]],
  );
});

test.skipIf(SmallDisk.unavailable())(
  "a disk that fills within a file shows no part of it, and the run goes on",
  async () => {
    const disk = await SmallDisk.mount(3 * MiB);
    releaseAfterTest(() => disk.close());
    writeFileSync(join(disk.path, "ballast"), Buffer.alloc(2 * MiB));
    const records = notes(2000, 1000);
    const source = new MemorySource({ format: json(Note), records, batchSize: 300 });
    const copy = pipeline("copy", (p) => p.from(source).to(folder(disk.path).jsonl("notes")));
    const setbacks: unknown[] = [];
    const onEvent = (event: RunEvent) => {
      if (event.kind !== "recovering") return;
      setbacks.push([event.error.code, filesIn(disk.path)]);
      rmSync(join(disk.path, "ballast"));
    };
    expect(await run(copy, { state: scratchFolder(), onEvent })).toMatchObject({ kind: "done" });
    expect(setbacks).toEqual([["FOLDER_FULL", ["ballast"]]]);
    expect(linesIn(join(disk.path, "notes")).join() === records.join()).toBe(true);
  },
);

test("a folder is one sink by any of its names, and refuses rows with no fields", async () => {
  const [root, link] = [scratchFolder(), join(scratchFolder(), "link")];
  symlinkSync(root, link);
  const copy = pipeline("copy", (p) => {
    const rows = p.from(new MemorySource({ format: json(Note), records: notes(2, 1) }));
    rows.to(folder(root).jsonl("notes"));
    rows.select("id").to(folder(link).jsonl("notes"));
    rows
      .filter(["id"], ({ id }) => id === 0)
      .select()
      .to(folder(root).parquet("none"));
  });
  const reasons = [{ reason: "The row has no fields to write to a file.", count: 1 }];
  expect(await run(copy, { state: scratchFolder() })).toMatchObject({ kind: "done", reasons });
  expect(linesIn(join(root, "notes"))).toEqual([...notes(2, 1), '{"id":0}', '{"id":1}']);
});

test("a stream of changes is refused, with the way to drop its deletes", async () => {
  const source = new MemorySource({ format: debezium(json(Note), { key: ["id"] }) });
  const changes = pipeline("changes", (p) => p.from(source).to(folder(scratchFolder()).parquet("notes")));
  const error = { kind: "usage", message: expect.stringMatching(/files:notes would store deletes.*withoutDeletes/) };
  expect(await run(changes, { state: scratchFolder() })).toMatchObject({ kind: "failed", error });
});

test("load goes on with the types that its files have, and stops if its state is lost", async () => {
  const cwd = scratchFolder();
  const input = join(cwd, "in.jsonl");
  const args = [
    "load",
    "in.jsonl",
    "parquet:lake",
    "--table",
    "sales",
    "--partition-by",
    "shop,at:date",
    "--decimals",
    "6,2",
  ];
  writeFileSync(input, '{"shop":"a/b","at":"2024-05-01T10:00:00Z","price":1.25}\n');
  expect((await runCli(args, { cwd })).code).toBe(0);
  appendFileSync(input, '{"at":"2024-05-02T10:00:00Z","price":2,"new":true}\n{"shop":"c","price":0.125}\n');
  const { code, stderr } = await runCli(args, { cwd });
  expect([code, stderr]).toEqual([3, expect.stringMatching(/differ from older ones in \\"new.*--round/s)]);
  const sql =
    "SELECT shop, at_date, price, typeof(price), new FROM read_parquet($1, union_by_name = true) ORDER BY price";
  const rows = [
    ["a/b", "2024-05-01", "1.25", "DECIMAL(6,2)", null],
    [null, "2024-05-02", "2.00", "DECIMAL(6,2)", true],
  ];
  expect(await duck(sql, `${cwd}/lake/**/*.parquet`)).toEqual(rows);
  rmSync(join(cwd, ".onceflow"), { recursive: true });
  expect((await runCli(args, { cwd })).code).toBe(1);
  expect(await duck(sql, `${cwd}/lake/**/*.parquet`)).toEqual(rows);
});

test.each<[Partial<LoadOptions>, RegExp]>([
  [{ mode: "upsert", key: ["id"] }, /--mode upsert needs a database/],
  [{ mode: "replace" }, /--mode replace needs a database/],
  [{ format: "debezium" }, /Debezium's changes need a database/],
  [{ target: "parquet:s3://bucket" }, /local folder/],
  [{ target: "parquet:" }, /local folder/],
  [{ table: "../up" }, /that of one folder/],
  [{ files: { decimals: [39, 2] } }, /precision from 1 to 38/],
  [{ files: { partitionBy: ["ib"] } }, /its fields are "id"/],
  [{ target: "postgres://", files: { partitionBy: ["id"] } }, /--partition-by.* are for parquet:/],
])("a load with %j is a usage error", async (options, message) => {
  const root = scratchFolder();
  const path = join(root, "in.jsonl");
  writeFileSync(path, '{"id":1}\n');
  const wrong = load("wrong", {
    source: { kind: "file", path },
    target: `parquet:${root}/lake`,
    table: "t",
    ...options,
  });
  const error = { kind: "usage", message: expect.stringMatching(message) };
  expect(await run(wrong, { state: join(root, "state") })).toMatchObject({ kind: "failed", error });
});
