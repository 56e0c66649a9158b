import { cpSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { OnceflowError } from "../../src/data/errors.ts";
import { json } from "../../src/data/formats/json/json.ts";
import { t } from "../../src/data/t.ts";
import { pipeline } from "../../src/plan/pipeline.ts";
import { reset, resolve, status } from "../../src/runtime/commands.ts";
import { run } from "../../src/runtime/run.ts";
import { MemorySink } from "../../src/testing/memory-sink.ts";
import { MemorySource } from "../../src/testing/memory-source.ts";
import { scratchFolder } from "../support/scratch.ts";

const format = json(t.record({ id: t.int64(), tag: t.string().optional() }));
const records = (...ids) => ids.map((id) => `{"id":${id}}`);
const range = (from, to) => Array.from({ length: to - from }, (_, i) => from + i);

function setUp({ follower: followerOptions = undefined, key = ["id"] } = {}) {
  const source = new MemorySource({ format, batchSize: 3 });
  const lead = new MemorySink();
  const follower = new MemorySink({ role: "follower", ...followerOptions });
  const build = (fields) =>
    pipeline("p", (p) => {
      const unique = p.from(source).dedupe("seen", fields);
      if (followerOptions) unique.to(follower.table("copy"));
      unique.to(lead.table("out"));
    });
  const state = scratchFolder();
  const events = [];
  const go = (options = {}, program = build(key)) =>
    run(program, { state, ...options, onEvent: (event) => events.push(event) && options.onEvent?.(event) });
  const ids = (sink = lead, table = "out") => sink.rows(table).map((row) => Number(row.id));
  const restoredFrom = () => events.findLast((event) => event.kind === "started").state;
  return { source, lead, follower, state, events, go, ids, build, restoredFrom };
}

/** Fails the run once, at a named point, as a crash there would. */
function crashAt(edge, phase) {
  return (event) => {
    if (event.kind === "phase" && event.phase === phase && event.edge === edge) throw new Error("crash");
  };
}

describe("state", () => {
  const files = (state) =>
    readdirSync(state, { recursive: true, withFileTypes: true })
      .filter((entry) => entry.isFile())
      .map((entry) => join(entry.parentPath, entry.name));

  it.each([
    ["intact", "local", () => {}],
    ["deleted", "rebuilt", (state) => rmSync(state, { recursive: true })],
    [
      "zeroed",
      "rebuilt",
      (state) => files(state).map((path) => writeFileSync(path, Buffer.alloc(readFileSync(path).length))),
    ],
    ["stale", "rebuilt", (state, old) => [rmSync(state, { recursive: true }), cpSync(old, state, { recursive: true })]],
  ])("is exact when the folder is %s", async (_, from, harm) => {
    const { source, state, go, ids, restoredFrom } = setUp();
    const old = scratchFolder();
    source.append(records(1, 2));
    await go();
    cpSync(state, old, { recursive: true });
    source.append(records(3, "9007199254740993"));
    await go();
    harm(state, old);
    source.append(records(1, 3, 4, "9007199254740993", "9007199254740992"));
    expect(await go()).toMatchObject({ kind: "done", committed: { records: 5, rows: 2 } });
    expect(ids().slice(0, 5)).toEqual([1, 2, 3, 2 ** 53, 4]);
    expect(restoredFrom()).toBe(from);
  });

  it("drops a pending snapshot that was not decided, and keeps one that was", async () => {
    for (const [phase, committed] of [
      ["snapshot", []],
      ["decide", [1, 2]],
    ]) {
      const { source, go, ids, restoredFrom } = setUp();
      source.append(records(0));
      await go();
      source.append(records(1, 2));
      expect((await go({ onEvent: crashAt("after", phase) })).kind).toBe("failed");
      expect(ids()).toEqual([0, ...committed]);
      source.append(records(2, 3));
      await go();
      expect([ids(), restoredFrom()]).toEqual([[0, 1, 2, 3], "local"]);
    }
  });

  it.each([
    ["missing", (segments) => segments.slice(1)],
    ["changed", ([first, ...rest]) => [{ ...first, bytes: first.bytes.with(-1, first.bytes.at(-1) ^ 1) }, ...rest]],
  ])("is not read as empty when a segment in the lead is %s", async (_, harm) => {
    const { source, lead, state, go, ids } = setUp();
    source.append(records(1, 2));
    await go();
    rmSync(state, { recursive: true });
    const { books } = lead.contents;
    lead.contents = { ...lead.contents, books: { ...books, segments: harm(books.segments) } };
    source.append(records(1, 2));
    expect(await go()).toMatchObject({ kind: "failed", error: { code: "STORED_DATA_DAMAGED" } });
    expect(ids()).toEqual([1, 2]);
  });
});

describe("a follower", () => {
  it("gets from the outbox what a crash after the decision kept from it", async () => {
    const { source, lead, follower, state, go, ids } = setUp({ follower: {} });
    source.append(records(1, 2));
    await go({ onEvent: crashAt("before", "follow") });
    expect([ids(), ids(follower, "copy")]).toEqual([[1, 2], []]);
    rmSync(state, { recursive: true });
    await go();
    expect([ids(), ids(follower, "copy"), lead.contents.books.outbox]).toEqual([[1, 2], [1, 2], []]);
  });

  it.each([undefined, "before", "after"])(
    "makes each refusal one dead letter, with a crash %s it follows",
    async (edge) => {
      const refusing = (id, reason) => (row) => (row.id === id ? reason : undefined);
      const { source, lead, follower, go, ids } = setUp({
        follower: { refuse: refusing(1n, "early"), refuseLate: refusing(2n, "late") },
      });
      source.append(records(1, 2, 3));
      await go({ onEvent: crashAt(edge, "follow") });
      await go();
      expect(ids(follower, "copy")).toEqual([3]);
      expect(lead.deadLetters.map(({ reason, payload }) => [reason, Buffer.from(payload).toString()])).toEqual([
        ["early", '{"id":1}'],
        ["late", '{"id":2}'],
      ]);
    },
  );

  it("stops the run when it is ahead of a restored lead, until that is resolved", async () => {
    const { source, lead, follower, go, ids, build } = setUp({ follower: {} });
    source.append(records(1));
    await go();
    const backup = lead.contents;
    source.append(records(2));
    await go();
    lead.contents = backup;
    expect(await go()).toMatchObject({ kind: "conflict", conflicts: [{ code: "FOLLOWER_DIVERGED" }] });
    expect((await resolve(build(["id"]))).applied).toBe(false);
    expect((await resolve(build(["id"]), { confirm: true })).applied).toBe(true);
    expect((await go()).kind).toBe("done");
    expect([ids(), ids(follower, "copy")]).toEqual([
      [1, 2],
      [1, 2, 2],
    ]);
    expect(lead.contents.books.history).toMatchObject([{ command: "resolve" }]);
  });
});

describe("two copies", () => {
  async function following(go) {
    const stop = new AbortController();
    let outcome: Promise<unknown>;
    await new Promise((committed) => {
      const onEvent = (event) => event.kind === "checkpoint" && committed();
      outcome = go({ until: "follow", checkpointEvery: 20, signal: stop.signal, onEvent });
    });
    return { outcome, stop: () => stop.abort() };
  }

  it("end with the older one replaced, though it is idle and holds the state folder's lock", async () => {
    const { source, go, ids } = setUp();
    source.append(records(1));
    const older = await following(go);
    expect((await go()).kind).toBe("done");
    expect((await older.outcome).kind).toBe("replaced");
    expect(ids()).toEqual([1]);
  });

  it("leave the right one running when the newer does not fit the ledger", async () => {
    const { source, lead, go, ids, build } = setUp();
    source.append(records(1));
    const right = await following(go);
    const { claim } = lead.contents.books.entry;
    expect((await go({}, build(["tag"]))).kind).toBe("conflict");
    expect(lead.contents.books.entry.claim).toEqual(claim);
    source.append(records(2));
    await expect.poll(ids).toEqual([1, 2]);
    right.stop();
    expect((await right.outcome).kind).toBe("stopped");
  });

  it("reload what a failover lost, with no new input to prompt it", async () => {
    const { source, lead, go, ids } = setUp();
    source.append(records(1));
    const copy = await following(go);
    const backup = lead.contents;
    source.append(records(2));
    await expect.poll(ids).toEqual([1, 2]);
    lead.contents = backup;
    await expect.poll(ids, { timeout: 20_000 }).toEqual([1, 2]);
    copy.stop();
    await copy.outcome;
  });
});

describe("bad records", () => {
  it("become dead letters with their origin and bytes, and the rest load", async () => {
    const { source, lead, go, ids } = setUp();
    source.append([...records(1, 2, 3, 4), '{"id":"x"}', ...records(5)]);
    expect(await go()).toMatchObject({ kind: "done", committed: { rows: 5, deadLetters: 1 }, reasons: [{ count: 1 }] });
    expect(ids()).toEqual([1, 2, 3, 4, 5]);
    expect(lead.deadLetters).toMatchObject([
      { origin: "memory:input[0]@4", payload: new TextEncoder().encode('{"id":"x"}') },
    ]);
  });

  it.each([
    ["a flood", [...records(...range(0, 400)), ...Array(601).fill("{")]],
    ["a load with no good record", ["{", "["]],
  ])("stop %s before it commits", async (_, input) => {
    const { source, lead, go } = setUp();
    source.append(input);
    expect(await go({ checkpointEvery: 60_000 })).toMatchObject({ kind: "failed", error: { code: "FLOOD" } });
    expect(lead.contents.books.entry.checkpoint).toBeUndefined();
    expect((await go({ maxRejected: 1 })).committed.records).toBe(input.length);
  });
});

describe("the commands", () => {
  it("report lag, drop a changed step's state, and refuse a reset that would double rows", async () => {
    const { source, go, ids, build } = setUp();
    source.append(records(1, 2));
    await go();
    source.append(records(1));
    expect(await status(build(["id"]))).toMatchObject({
      lag: { "memory:input": { partitions: { 0: 1 } } },
      conflicts: [],
    });

    const changed = build(["id", "tag"]);
    expect(await resolve(changed, { confirm: true })).toMatchObject({
      applied: true,
      conflicts: [{ code: "PIPELINE_CHANGED" }],
    });
    await go({}, changed);
    expect(ids()).toEqual([1, 2, 1]);

    expect(await reset(changed)).toMatchObject({ applied: false, occupied: ["out"] });
    await reset(changed, { confirm: true });
    await go({}, changed);
    expect(ids()).toEqual([1, 2, 1, 1, 2]);
  });
});

it("commits what a source gave before it failed, and then recovers", async () => {
  const { source, go, ids, events } = setUp();
  source.append(records(...range(0, 9)));
  const connect = source.connect.bind(source);
  source.connect = async (context) => {
    const session = await connect(context);
    async function* read(from) {
      for await (const event of session.read(from)) {
        yield event;
        if (event.kind === "piece") throw new OnceflowError("passing", "DOWN", "Down.");
      }
    }
    return { ...session, read };
  };
  expect((await go()).kind).toBe("done");
  expect(ids()).toEqual(range(0, 9));
  expect(events.filter((event) => event.kind === "recovering")).toHaveLength(3);
});

it("a stream that resumes commits what gathered in every partition without waiting for the interval", async () => {
  const { source, go, ids } = setUp();
  source.append(records(1));
  await go();
  for (const id of [2, 3, 4]) source.append(records(id), `p${id}`);
  const stop = new AbortController();
  const outcome = go({ until: "follow", checkpointEvery: 3_600_000, signal: stop.signal });
  try {
    await expect.poll(ids, { timeout: 10_000 }).toEqual([1, 2, 3, 4]);
  } finally {
    stop.abort();
    await outcome;
  }
});
