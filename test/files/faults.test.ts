import { AsyncLocalStorage } from "node:async_hooks";
import { mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { fieldsOf } from "../../src/data/t.ts";
import { folder, t } from "../../src/index.ts";
import { scratchFolder, uniqueName } from "../support/scratch.ts";
import { filesIn, linesIn } from "./read.ts";
import { connect, open } from "./session.ts";

/** What comes before each call to the file system, for the copy that is running. */
const interceptor = new AsyncLocalStorage<() => Promise<void> | undefined>();

vi.mock("node:fs/promises", async (original) => {
  const real = await original<Record<string, (...args: unknown[]) => Promise<unknown>>>();
  const calls = ["open", "mkdir", "rename", "rm", "readdir", "readFile", "stat"].map((name) => [
    name,
    async (...args: unknown[]) => {
      await interceptor.getStore()?.();
      const result = await real[name](...args);
      // No power fails here, and these tests would spend their time waiting for the disk.
      return name === "open" ? Object.assign(result as object, { sync: async () => undefined }) : result;
    },
  ]);
  return { ...real, ...Object.fromEntries(calls) };
});

const SCHEMA = fieldsOf({ id: t.int32(), k: t.int32() });
const rowsOf = (epoch: number) => [0, 1].map((k) => ({ id: 10 * epoch + k, k }));
const targetIn = (root: string) => folder(root).jsonl("t", { partitionBy: ["k"] });
const idsIn = (root: string) =>
  linesIn(join(root, "t"))
    .map((line) => JSON.parse(line).id)
    .sort();
const idsUpTo = (last: number) => [1, 2, 3].slice(0, last).flatMap((epoch) => rowsOf(epoch).map(({ id }) => id));
const ownFiles = (root: string) =>
  filesIn(join(root, "_onceflow"))
    .map((path) => path.split("/").at(-1))
    .sort();

/** Starts as the engine does, and applies the checkpoints that the folder lacks. */
async function catchUp(root: string, last: number) {
  const copy = await open(targetIn(root), SCHEMA);
  const held = Number((await copy.session.holds?.())?.id?.slice(1) ?? 0);
  expect(idsIn(root)).toEqual(idsUpTo(held));
  expect(ownFiles(root).filter((name) => name !== "held" && name !== "t.note")).toEqual([]);
  for (let epoch = held + 1; epoch <= last; epoch++) await copy.commit(epoch, rowsOf(epoch));
  return copy;
}

async function firstTwo(root: string): Promise<void> {
  const copy = await open(targetIn(root), SCHEMA);
  for (const epoch of [1, 2]) await copy.commit(epoch, rowsOf(epoch));
}

/** Tries a fault at the first call, then at the second, and so on until a run is over before it comes. */
async function atEachCall(trial: (root: string, due: () => boolean) => Promise<void>): Promise<void> {
  const scratch = scratchFolder();
  let tried = 0;
  for (let calls = Infinity; calls >= tried; tried++) {
    const root = join(scratch, uniqueName());
    calls = 0;
    await trial(root, () => calls++ >= tried);
    expect([tried, idsIn(root), ownFiles(root)]).toEqual([tried, idsUpTo(3), ["held", "t.note"]]);
  }
  expect(tried).toBeGreaterThan(50);
}

test("a disk that is full from any call on is passing, and the next start completes or drops the rest", () =>
  atEachCall(async (root, due) => {
    const fail = () =>
      due() ? Promise.reject(Object.assign(new Error(), { code: "ENOSPC", syscall: "any" })) : undefined;
    await interceptor.run(fail, () => firstTwo(root)).catch((error) => expect(error.kind).toBe("passing"));
    await catchUp(root, 3);
  }));

test("a copy that freezes at any call, and wakes between a later prepare and commit, does no harm", () =>
  atEachCall(async (root, due) => {
    let [froze, wake] = [() => {}, () => {}];
    const frozen = new Promise<void>((resolve) => (froze = resolve));
    const woken = new Promise<void>((resolve) => (wake = resolve));
    const freeze = () => {
      if (!due()) return undefined;
      froze();
      return woken;
    };
    const passing = (error: { kind: string }) => expect(error).toMatchObject({ kind: "passing" });
    const zombie = interceptor.run(freeze, () => firstTwo(root)).catch(passing);
    await Promise.race([frozen, zombie]);
    const { transaction } = await (await catchUp(root, 2)).prepare(3, rowsOf(3));
    wake();
    await zombie;
    // A copy that froze before it took the folder over does so now, and its successor has to recover.
    await transaction.commit().catch(passing);
    await catchUp(root, 3);
  }));

test("a file that was taken away is not written again by a replay", async () => {
  const root = scratchFolder();
  await firstTwo(root);
  rmSync(join(root, "t", "k=0"), { recursive: true });
  await (await open(targetIn(root), SCHEMA)).commit(2, rowsOf(2));
  expect(idsIn(root)).toEqual([11, 21]);
});

test("two pipelines share a table, even with equal checkpoint ids", async () => {
  const root = scratchFolder();
  const copies = await Promise.all(["a/b", "a:b"].map((pipeline) => open(targetIn(root), SCHEMA, { pipeline })));
  await Promise.all(copies.map((copy) => copy.commit(1, rowsOf(1))));
  expect(idsIn(root)).toEqual([10, 10, 11, 11]);
});

test("a table whose folder was removed is a conflict until it is accepted", async () => {
  const root = scratchFolder();
  const running = await catchUp(root, 2);
  const { session } = await connect(targetIn(root), SCHEMA);
  expect(await session.occupied?.()).toEqual(["t"]);
  rmSync(join(root, "t"), { recursive: true });
  await expect(running.prepare(3, rowsOf(3))).rejects.toMatchObject({ kind: "passing" });
  expect(await session.inspect?.()).toMatchObject([{ code: "TARGET_DROPPED" }]);
  await session.accept?.("c2");
  expect([await session.inspect?.(), await session.occupied?.(), await session.holds?.()]).toEqual([
    [],
    [],
    { id: "c2" },
  ]);
});

test("a table keeps its format and its levels", async () => {
  const root = scratchFolder();
  await firstTwo(root);
  for (const other of [folder(root).jsonl("t"), folder(root).parquet("t", { partitionBy: ["k"] })]) {
    await expect(open(other, SCHEMA)).rejects.toThrow(/it holds jsonl partitioned by k, and cannot also take/);
  }
});

test("a damaged record, or a file in the folder's place, stops the run", async () => {
  const root = scratchFolder();
  await firstTwo(root);
  const held = join(root, filesIn(root).find((path) => path.endsWith("/held")) as string);
  writeFileSync(held, Buffer.alloc(40));
  await expect(open(targetIn(root), SCHEMA)).rejects.toMatchObject({ kind: "fatal", code: "FOLDER_DAMAGED" });
  await expect(open(targetIn(held), SCHEMA)).rejects.toMatchObject({ kind: "fatal", code: "FOLDER_FAILED" });
  mkdirSync(join(root, "other"));
  writeFileSync(join(root, "other", "t"), "");
  await expect(open(targetIn(join(root, "other")), SCHEMA)).rejects.toMatchObject({ kind: "usage" });
});
