import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { ClassicLevel } from "classic-level";
import { expect, it } from "vitest";
import { Books } from "../../src/checkpoint/local/books.ts";
import { LocalLedger } from "../../src/checkpoint/local/ledger.ts";
import {
  discardDeadLetters,
  pipeline,
  postgres,
  replayDeadLetters,
  reset,
  resolve,
  run,
  status,
} from "../../src/index.ts";
import { MemorySink } from "../../src/testing/memory-sink.ts";
import { lettersOf } from "../dead-letters/running.ts";
import { scratchDatabase } from "../support/database.ts";
import { releaseAfterTest, scratchFolder } from "../support/scratch.ts";
import { crashAt, POINTS, records, sourceOf } from "./setting.ts";

function setUp(...first) {
  const source = sourceOf(...first);
  const sink = new MemorySink({ role: "follower" });
  const build = (more = (_) => {}) =>
    pipeline("p", (p) => {
      const rows = p.from(source).dedupe("seen", ["id"]);
      rows.to(sink.table("out"));
      more(rows);
    });
  const program = build();
  const state = scratchFolder();
  return {
    ...{ source, sink, build, program, state },
    go: (options = {}, what = program) => run(what, { state, maxRejected: 1, ...options }),
    ids: () => sink.rows("out").map((row) => row.id),
    folder: (...names) => join(state, readdirSync(state)[0], ...names),
  };
}

/** Another process that holds the store, and writes whatever it is sent as the head. */
async function holdElsewhere(store) {
  const holding = `const level = new (require("classic-level").ClassicLevel)(process.argv[1], { valueEncoding: "hex" });
    const tell = () => process.stdout.write("done");
    process.stdin.on("data", (head) => level.put("head", String(head)).then(tell));
    level.open().then(tell);`;
  const other = spawn(process.execPath, ["-e", holding, store]);
  releaseAfterTest(() => other.kill("SIGKILL"));
  await once(other.stdout, "data");
  return other;
}

it.each(POINTS)("is exact after a crash %s %s", async (edge, phase) => {
  const { source, go, ids, program, state, folder } = setUp(1, 2);
  await go();
  source.append(records(2, 3, '"x"', 4));
  expect(await go(crashAt(edge, phase))).toMatchObject({ kind: "failed" });
  rmSync(folder("snapshots-0"), { recursive: true });
  source.append(records(1, 4, 5));
  expect(await go()).toMatchObject({ kind: "done" });
  expect(ids()).toEqual([1, 2, 3, 4, 5]);
  expect(await status(program, { state })).toMatchObject({
    entry: { totals: { records: 9 } },
    deadLetters: { count: 1 },
  });
  expect(readdirSync(folder("ledger"))).toEqual(["store"]);
});

it("stops and explains when the folder is lost while a follower holds output", async () => {
  const { go, ids, program, state, folder } = setUp(1, 2);
  await go();
  rmSync(state, { recursive: true });
  const outcome = await go();
  expect(outcome).toMatchObject({ kind: "conflict", conflicts: [{ code: "FOLLOWER_DIVERGED" }] });
  expect(outcome.conflicts[0].what).toContain("The state folder or the database that kept it was lost");
  expect(ids()).toEqual([1, 2]);
  await resolve(program, { state, confirm: true });
  expect(readFileSync(folder("ledger", "history.jsonl"), "utf8")).toContain("FOLLOWER_DIVERGED");
  await go();
  expect(ids()).toEqual([1, 2, 1, 2]);
});

it.each([
  ["zeroed", (path) => writeFileSync(path, Buffer.alloc(readFileSync(path).length))],
  ["emptied", (path) => writeFileSync(path, "")],
])("never takes a ledger whose files were %s for a new one", async (_, harm) => {
  const { go, ids, folder } = setUp(1, 2);
  await go();
  for (const name of readdirSync(folder("ledger", "store"))) harm(folder("ledger", "store", name));
  expect(await go()).toMatchObject({ kind: "failed", error: { code: "LEDGER_DAMAGED" } });
  expect(ids()).toEqual([1, 2]);
});

it("lists, corrects, replays and discards its dead letters", async () => {
  const { go, ids, program, state } = setUp(1, '"two"', '"three"', '"four"');
  await go();
  const letters = await lettersOf(program, { state });
  expect(letters.map(({ payload }) => String(payload))).toEqual(records('"two"', '"three"', '"four"'));
  const corrections = [
    { id: letters[0].id, payload: Buffer.from('{"id":2}') },
    { id: letters[1].id, payload: Buffer.from('{"id":"3 still"}') },
    { id: "99" },
  ];
  const replayed = await replayDeadLetters(program, { state, patience: 0, corrections });
  expect(replayed).toMatchObject({ replayed: 1, refused: 1, missing: 1 });
  expect(ids()).toEqual([1, 2]);
  const [again] = await lettersOf(program, { state, limit: 1 });
  expect([again.id, String(again.payload), String(again.original)]).toEqual([
    letters[1].id,
    '{"id":"3 still"}',
    '{"id":"three"}',
  ]);
  expect(await discardDeadLetters(program, { state, ids: [again.id], confirm: true })).toMatchObject({ count: 1 });
  await reset(program, { state, confirm: true });
  expect(await replayDeadLetters(program, { state, patience: 0 })).toMatchObject({ replayed: 0, held: 1 });
});

it("is read while another process holds it, and a second copy waits for the lock", async () => {
  const { source, go, ids, program, state, folder } = setUp(1, '"x"');
  await go();
  const other = await holdElsewhere(folder("ledger", "store"));
  expect(await status(program, { state })).toMatchObject({ entry: { totals: { rows: 1 } }, deadLetters: { count: 1 } });
  await expect(reset(program, { state, confirm: true })).rejects.toMatchObject({ code: "LEDGER_LOCKED" });
  source.append(records(2));
  const seen = [];
  const onEvent = ({ kind, error }) => kind === "recovering" && seen.push([error.code, ids()]) && other.kill("SIGKILL");
  expect(await go({ onEvent })).toMatchObject({ kind: "done" });
  expect(seen[0]).toEqual(["LEDGER_LOCKED", [1]]);
  expect(ids()).toEqual([1, 2]);
  expect(readdirSync(folder("ledger"))).toEqual(["store"]);
});

it("shows each time what its holder has decided since, or a follower would seem to be ahead", async () => {
  const { source, go, folder } = setUp(1);
  await go();
  const store = new ClassicLevel(folder("ledger", "store"), { valueEncoding: "hex" });
  const otherHead = await store.get("head");
  await store.close();
  source.append(records(2, 3));
  await go();
  const other = await holdElsewhere(store.location);
  const books = new Books(folder("ledger"));
  const ledger = new LocalLedger(books);
  const rows = async () => (await ledger.read()).totals.rows;
  expect(await rows()).toBe(3);
  other.stdin.write(otherHead);
  await once(other.stdout, "data");
  expect(await Promise.all([rows(), ledger.letters.count({}), rows()])).toEqual([1, 0, 1]);
  await books.close();
  expect(readdirSync(folder("ledger"))).toEqual(["store"]);
});

it("stays the lead when a database joins the pipeline", async () => {
  const db = await scratchDatabase();
  const { source, go, ids, build, state } = setUp(1);
  await go();
  const wider = build((rows) => rows.to(postgres(db.url).table("copy")));
  await resolve(wider, { state, confirm: true });
  source.append(records(1, 2));
  expect(await go({}, wider)).toMatchObject({ kind: "done" });
  expect([ids(), await db.query("SELECT id FROM copy"), await db.count("onceflow.ledger")]).toEqual([
    [1, 2],
    [{ id: 2 }],
    0,
  ]);
  expect(await go({ ledger: postgres(db.url) }, wider)).toMatchObject({ error: { code: "LEDGER_ELSEWHERE" } });
});

it("keeps the ledger and the dead letters in a named database, and then needs no folder", async () => {
  const db = await scratchDatabase();
  const { source, go, ids, state } = setUp(1, 2, '"x"');
  const ledger = postgres(db.url);
  await go({ ledger, ...crashAt("after", "decide") });
  rmSync(state, { recursive: true });
  source.append(records(2, 3));
  expect(await go({ ledger })).toMatchObject({ kind: "done" });
  expect(await go()).toMatchObject({ kind: "conflict" });
  expect(await go({ ledger })).toMatchObject({ kind: "done" });
  expect([ids(), await db.count("onceflow.dead_letters")]).toEqual([[1, 2, 3], 1]);
});
