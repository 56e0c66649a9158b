import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { t } from "../../src/data/t.ts";
import type { LookupOptions } from "../../src/operators/service.ts";
import type { RunEvent } from "../../src/runtime/events.ts";
import { trial } from "../plan/running.ts";

const ids = (count: number) => Array.from({ length: count }, (_, id) => ({ id }));
const answered = (count: number) => ids(count).map(({ id }) => ({ id, twice: 2 * id }));

function looking(
  count: number,
  call: (id: number, signal: AbortSignal) => Promise<number>,
  options: LookupOptions = {},
) {
  const all = { name: "ask", backoff: "1ms", ...options };
  return trial(
    t.record({ id: t.int32() }),
    (s) => s.lookup(["id"], { twice: t.int32() }, async ({ id }, signal) => ({ twice: await call(id, signal) }), all),
    ids(count),
  );
}

/** Notes each outage, and ends it. */
function healing(heal: () => void) {
  const outages: string[] = [];
  const onEvent = (event: RunEvent) => {
    if (event.kind !== "recovering") return;
    outages.push(`${event.error.code}: ${event.error.message}`);
    heal();
  };
  return { outages, onEvent };
}

test("calls overlap up to the limit, and rows keep their order", async () => {
  let running = 0;
  let most = 0;
  const call = async (id: number) => {
    most = Math.max(most, ++running);
    await sleep((id * 7) % 5);
    running--;
    return 2 * id;
  };
  const tried = looking(100, call, { concurrency: 7 });
  await tried.run();
  expect(tried.sink.rows("out")).toEqual(answered(100));
  expect(most).toBe(7);
});

test("a call that fails is made again", async () => {
  const calls = new Map<number, number>();
  const tried = looking(10, async (id) => {
    calls.set(id, (calls.get(id) ?? 0) + 1);
    if ((calls.get(id) ?? 0) <= id % 4) throw new Error("not yet");
    return 2 * id;
  });
  await tried.run();
  expect(tried.sink.rows("out")).toEqual(answered(10));
  expect([...calls.values()]).toEqual(ids(10).map(({ id }) => 1 + (id % 4)));
});

test("a row that fails, hangs or gets a bad answer while others are answered is a dead letter", async () => {
  const signals: AbortSignal[] = [];
  const call = async (id: number, signal: AbortSignal) => {
    if (id === 0) throw new Error("no such id");
    if (id === 2) await new Promise(() => signals.push(signal));
    return id === 3 ? 0.5 : 2 * id;
  };
  const tried = looking(5, call, { timeout: "50ms", retries: 1, concurrency: 1 });
  await tried.run();
  expect(tried.sink.rows("out").map(({ id }) => id)).toEqual([1, 4]);
  expect(tried.letters()).toEqual([
    [0, "ask", "The function threw Error: no such id"],
    [2, "ask", "The function threw TimeoutError: No answer within 50 ms."],
    [3, "ask", expect.stringContaining("32 bits")],
  ]);
  expect(signals.map((signal) => signal.aborted)).toEqual([true, true, true]);
});

test.for([
  ["fails from the start", 0, () => Promise.reject(new Error("HTTP 503"))],
  ["fails halfway", 100, () => Promise.reject(new Error("HTTP 503"))],
  ["hangs halfway", 100, () => new Promise<number>(() => {})],
] as const)("a service that %s makes the run wait, and no dead letters", async ([, good, fail]) => {
  let left: number = good;
  const tried = looking(300, async (id) => (left-- > 0 ? 2 * id : fail()), { timeout: "50ms", retries: 1 });
  const { outages, onEvent } = healing(() => {
    left = Infinity;
  });
  expect(await tried.run({ onEvent })).toMatchObject({ kind: "done" });
  expect(outages).toEqual([expect.stringMatching(/^LOOKUP_OUTAGE: Step ask takes its service to be down/)]);
  expect(tried.sink.rows("out")).toEqual(answered(300));
  expect(tried.letters()).toEqual([]);
});

test("a server that drops connections is an outage, even while a cache answers other rows", async () => {
  let up = false;
  const server = createServer((request, response) =>
    up ? response.end(request.url?.slice(1)) : request.socket.destroy(),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close().closeAllConnections());
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const tried = looking(
    20,
    async (id, signal) => 2 * (id % 2 ? Number(await (await fetch(`${url}/${id}`, { signal })).text()) : id),
  );
  const { outages, onEvent } = healing(() => {
    up = true;
  });
  await tried.run({ onEvent });
  expect(outages).toHaveLength(1);
  expect(tried.sink.rows("out")).toEqual(answered(20));
});

test("blame refuses a row at once, with no other to compare it with", async () => {
  let calls = 0;
  const tried = looking(1, () => Promise.reject(new RangeError(`call ${++calls}`)), {
    blame: (error) => (error instanceof RangeError ? "row" : "service"),
  });
  await tried.run();
  expect(tried.letters()).toEqual([[0, "ask", "The function threw RangeError: call 1"]]);
});

test("a run can be stopped during an outage, and the next one loads every row", async () => {
  let up = false;
  const tried = looking(5, async (id) => (up ? 2 * id : Promise.reject(new Error("down"))));
  const stop = new AbortController();
  await tried.run({ signal: stop.signal, onEvent: healing(() => stop.abort()).onEvent });
  expect(tried.sink.rows("out")).toEqual([]);
  up = true;
  await tried.run();
  expect(tried.sink.rows("out")).toEqual(answered(5));
});
