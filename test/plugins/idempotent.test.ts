import { readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, onTestFinished, test, vi } from "vitest";
import {
  type Change,
  idempotentSink,
  load,
  OnceflowError,
  RetryLater,
  reset,
  resolve,
  run,
  status,
} from "../../src/index.ts";
import { scratchFolder } from "../support/scratch.ts";
import { bench, items } from "./running.ts";

function recorder(options = {}) {
  const calls: Change[][] = [];
  const sink = idempotentSink({ ...options, write: (changes) => void calls.push([...changes]) });
  return { sink, calls, all: () => calls.flat() };
}

const rises = (changes: Change[]) => changes.every(({ version }, i) => i === 0 || version > changes[i - 1].version);
const keysOf = (changes: Change[]) => new Set(changes.map(({ key }) => key));

describe("keys and versions", () => {
  test("no row is sent before its decision, and a replay is the same, also with the state folder lost", async () => {
    const { sink, calls, all } = recorder();
    const job = bench([sink], items(250));
    await job.crash("before-decide");
    expect(calls).toEqual([]);
    await job.crash("after-follow");
    const first = calls.splice(0).flat();
    rmSync(job.options.state, { recursive: true });
    expect(await job.run()).toMatchObject({ kind: "done" });
    expect(all().slice(0, first.length)).toEqual(first);
    expect(all().map(({ row }) => row)).toEqual(items(250));
    expect(first[7]).toMatchObject({ op: "insert", id: undefined, json: '{"id":7}' });
    expect(first[7].key).toMatch(/^[\da-f]{8}-[\da-f]{4}-8[\da-f]{3}-a[\da-f]{3}-[\da-f]{12}$/);
  });

  test("keys are never used again and versions rise, through a reset and a clock that goes back", async () => {
    let now = Date.now();
    const clock = vi.spyOn(Date, "now").mockImplementation(() => (now -= 1000));
    onTestFinished(() => clock.mockRestore());
    const { sink, all } = recorder();
    const job = bench([sink], items(2500));
    await job.run();
    job.append(items(1500, 2500));
    await job.run();
    expect(await reset(job.program, { ...job.options, confirm: true })).toMatchObject({ applied: true });
    expect(await job.run()).toMatchObject({ kind: "done" });
    expect(all()).toHaveLength(8000);
    expect(keysOf(all()).size).toBe(8000);
    expect(rises(all()) && all().every(({ version }) => Number.isSafeInteger(version))).toBe(true);
  });

  test("a load, which knows no fields and no key when it starts, replays changes as they were", async () => {
    const path = join(scratchFolder(), "in.jsonl");
    writeFileSync(path, '{"id":1,"note":"a"}\n');
    const calls: (readonly Change[])[] = [];
    const target = idempotentSink({
      write(changes) {
        if (calls.push(changes) === 1) throw new Error("Crashed.");
      },
    });
    const program = load("p", { source: { kind: "file", path }, target, table: "t", mode: "upsert", key: ["id"] });
    const options = { state: scratchFolder() };
    expect([await run(program, options), await run(program, options)]).toMatchObject([
      { kind: "failed" },
      { kind: "done" },
    ]);
    expect(calls[0]).toMatchObject([{ op: "upsert", id: "[1]" }]);
    expect(calls).toEqual([calls[0], calls[0]]);
  });

  test("sinks and tables that get the same rows each have keys of their own", async () => {
    const [a, b, c] = [recorder(), recorder(), recorder({ kind: "other" })];
    await bench([a.sink, a.sink.table("second"), b.sink, c.sink], items(10)).run();
    expect([a, b, c].map(({ all }) => all().length)).toEqual([20, 10, 10]);
    expect(keysOf([a, b, c].flatMap(({ all }) => all())).size).toBe(40);
  });
});

describe("the state folder's note", () => {
  async function wentBack() {
    const { sink, all } = recorder();
    const job = bench([sink], items(5));
    await job.run();
    const backup = job.lead.contents;
    job.append(items(5, 5));
    await job.run();
    job.lead.contents = backup;
    return { job, all };
  }

  test("stops every run after the lead went back, until that is resolved", async () => {
    const { job, all } = await wentBack();
    const conflicts = [{ code: "FOLLOWER_DIVERGED", what: expect.stringContaining("plugin:rows was sent checkpoint") }];
    for (const _ of [1, 2]) expect(await job.run()).toMatchObject({ kind: "conflict", conflicts });
    expect(await status(job.program, job.options)).toMatchObject({ conflicts });
    expect(all()).toHaveLength(10);
    await resolve(job.program, { ...job.options, confirm: true });
    expect(await job.run()).toMatchObject({ kind: "done" });
    expect(keysOf(all()).size).toBe(15);
    expect(rises(all())).toBe(true);
  });

  test("is written before the first row is sent", async () => {
    const job = bench([idempotentSink({ write: () => Promise.reject(new Error("Half done")) })], items(5));
    const empty = job.lead.contents;
    expect(await job.run()).toMatchObject({ kind: "failed", error: { message: "The plugin sink failed: Half done." } });
    job.lead.contents = empty;
    expect(await job.run()).toMatchObject({ kind: "conflict" });
  });

  test("stops nothing if it is stale, damaged, or from before a reset elsewhere", async () => {
    const { sink, all } = recorder();
    const job = bench([sink], items(5));
    const elsewhere = { state: scratchFolder() };
    await job.run();
    job.append(items(5, 5));
    await job.run(elsewhere);
    expect(await job.run()).toMatchObject({ kind: "done" });
    await reset(job.program, { ...job.options, confirm: true });
    expect(await job.run(elsewhere)).toMatchObject({ kind: "done" });
    const note = readdirSync(elsewhere.state, { recursive: true, encoding: "utf8" }).find((name) => /sent-/.test(name));
    writeFileSync(join(elsewhere.state, note), "junk");
    expect(await job.run(elsewhere)).toMatchObject({ kind: "done" });
    expect(all()).toHaveLength(20);
  });
});

describe("refusals and errors", () => {
  test("a refused row is one dead letter, through a crash, and is not sent again", async () => {
    const write = vi.fn(() => [{ row: 2, reason: "Not that one." }]);
    const job = bench([idempotentSink({ write })], items(5));
    await job.crash("after-follow");
    await job.run();
    expect(write).toHaveBeenCalledTimes(1);
    expect(job.lead.deadLetters.map(({ reason, payload }) => [reason, Buffer.from(payload).toString()])).toEqual([
      ["Not that one.", '{"id":2}'],
    ]);
  });

  test("a call that is refused as a whole is halved until the rows to blame are found", async () => {
    const stored: unknown[] = [];
    const sink = idempotentSink({
      write(changes) {
        if (changes.some(({ row }) => row.id === 3 || row.id === 8)) throw new RangeError("Bad id.");
        stored.push(...changes.map(({ row }) => row.id));
      },
      classify: (error) => (error instanceof RangeError ? "refused" : undefined),
    });
    const job = bench([sink], items(10));
    await job.run();
    expect(stored).toEqual([0, 1, 2, 4, 5, 6, 7, 9]);
    expect(job.lead.deadLetters.map(({ payload }) => Buffer.from(payload).toString())).toEqual([
      '{"id":3}',
      '{"id":8}',
    ]);
  });

  test("a flood of refusals stops the run, and the rows arrive once the cause is gone", async () => {
    let refusing = true;
    const stored = new Set<unknown>();
    const sink = idempotentSink({
      write(changes) {
        if (refusing) return changes.map((_, row) => ({ row, reason: "Wrong shape." }));
        for (const { row } of changes) stored.add(row.id);
      },
    });
    const job = bench([sink], items(1200));
    expect(await job.run()).toMatchObject({ kind: "failed", error: { code: "FLOOD" } });
    refusing = false;
    await job.run();
    expect([stored.size, job.lead.deadLetters.length]).toEqual([1200, 0]);
  });

  test("passing errors and silence are tried again with a new client, and earlier calls are not", async () => {
    const failures = [
      () => Promise.reject(new TypeError("fetch failed", { cause: { code: "ECONNRESET" } })),
      () => new Promise<void>(() => {}),
      () => Promise.reject(new OnceflowError("passing", "BUSY", "Busy.")),
    ];
    const log: string[] = [];
    let clients = 0;
    const sink = idempotentSink({
      ...{ maxRows: 1, timeout: 50 },
      connect: () => ++clients,
      close: (client) => log.push(`close ${client}`),
      write([{ row }], { client }) {
        log.push(`${row.id} by ${client}`);
        return row.id === 1 ? failures.shift()?.() : undefined;
      },
    });
    const job = bench([sink], items(2));
    expect(await job.run()).toMatchObject({ kind: "done" });
    expect(log.join()).toBe("0 by 1,1 by 1,close 1,1 by 2,close 2,1 by 3,close 3,1 by 4,close 4");
    expect(job.events).toContainEqual(expect.objectContaining({ message: expect.stringContaining("(ECONNRESET)") }));
  });

  test("a run that is asked to stop does not wait for a receiver that is down", async () => {
    const stop = new AbortController();
    const write = () => {
      stop.abort();
      throw new RetryLater("Come back tomorrow.", 86_400_000);
    };
    expect(await bench([idempotentSink({ write })], items(1)).run({ signal: stop.signal })).toMatchObject({
      kind: "stopped",
    });
  });

  test("mistakes are named", async () => {
    const write = () => undefined;
    expect(() => idempotentSink({} as never)).toThrow("needs a function");
    expect(() => idempotentSink({ write, maxRows: 0 })).toThrow("maxRows must be a whole number");
    expect(() => idempotentSink({ write }).table("t", { mode: "replace", newFields: "add" })).toThrow("cannot replace");
    const failure = async (sink, changes = false) =>
      ((await bench([sink], items(1), { changes }).run()) as { error: Error }).error.message;
    expect(await failure(idempotentSink({ write, key: ["ID"] }))).toContain(
      'has "ID", but its rows have the fields id',
    );
    expect(await failure(idempotentSink({ write }), true)).toContain("would store deletes as rows");
    expect(await failure(idempotentSink({ write: () => ["OK"] as never }))).toContain("must return nothing, or a list");
  });
});

describe("calls", () => {
  test("are bounded in rows and bytes, and a larger row goes alone", async () => {
    const { sink, calls } = recorder({ maxRows: 3, maxBytes: 100 });
    await bench([sink], [...items(4), { id: 4, note: "x".repeat(200) }, ...items(2, 5)]).run();
    expect(calls.map((call) => call.length)).toEqual([3, 1, 1, 2]);
  });

  test("carry deletes and truncates, and a row with no key is a dead letter with its origin", async () => {
    const { sink, calls } = recorder({ key: ["id"] });
    const job = bench([sink], [{ id: 1, note: "a" }, { id: null }, { id: 1, op: 1 }, { id: null, op: 2 }, { id: 2 }], {
      changes: true,
    });
    await job.run();
    expect(calls.map((call) => call.map(({ op, id }) => `${op} ${id}`))).toEqual([
      ["upsert [1]", "delete [1]"],
      ["truncate undefined"],
      ["upsert [2]"],
    ]);
    expect(calls[0][0].json).toBe('{"id":1,"note":"a"}');
    expect(job.lead.deadLetters).toMatchObject([
      { origin: "memory:input[0]@1", reason: `The key's field "id" has no value.` },
    ]);
  });

  test("overlap up to the limit, but never two of one key, nor any with a truncate", async () => {
    const flying = new Set<Change>();
    const done: Change[] = [];
    let most = 0;
    const sink = idempotentSink({
      ...{ key: ["id"], maxRows: 1, concurrency: 4 },
      async write([change]) {
        expect([...flying].filter(({ id }) => id === change.id || !id || !change.id)).toEqual([]);
        most = Math.max(most, flying.add(change).size);
        await sleep(change.version % 4);
        flying.delete(change);
        done.push(change);
      },
    });
    const records = items(120).map(({ id }) => ({ id: id % 9 < 7 ? id % 9 : 0, op: id === 60 ? 2 : id % 2 }));
    expect(await bench([sink], records, { changes: true }).run()).toMatchObject({ kind: "done" });
    expect([most, done.length, done[60].op]).toEqual([4, 120, "truncate"]);
    for (let id = 0; id < 7; id++) expect(rises(done.filter((change) => change.id === `[${id}]`))).toBe(true);
  });
});
