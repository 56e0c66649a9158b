import fc from "fast-check";
import { expect, it } from "vitest";
import { t } from "../../src/data/t.ts";
import { session, sliding } from "../../src/operators/windows.ts";
import { Debugger } from "../../src/runtime/probes/debugger.ts";
import { declare, LEAVES, opsOf, shape } from "../plan/programs.ts";
import { trial } from "../plan/running.ts";
import { Order, orders, remembering, second, totals } from "./orders.ts";

it("gives the plain output of windows, timers, joins and a sort when every row goes alone", async () => {
  const rows = orders(40).map((order) => ({ ...order, at: second(order.id - ((7 * order.id) % 9)) }));
  const waking = {
    ...remembering,
    onRow: ({ id }, { state, time, setTimer }) => void [state.last.set(id), setTimer(time + 2_000_000n)],
    onTimer: ({ state, emit }) => emit({ n: state.last.get() }),
  };
  const streams = (stream) => {
    const timed = stream.eventTime("at", { lateness: "3s" });
    const keyed = timed.keyBy("sku");
    const left = timed.select("sku", "at", "id").keyBy("sku");
    const right = timed.select("sku", "at", "qty").rename({ at: "since" }).keyBy("sku");
    return {
      sliding: keyed.window(sliding("10s", "5s")).aggregate("sliding", totals),
      sessions: keyed.window(session("3s")).aggregate("sessions", totals),
      timers: keyed.process("timers", waking),
      pairs: left.join("pairs", right, { before: "4s", after: "4s" }),
      latest: left.joinTable("latest", right, {}),
      sorted: stream.sort("sorted", ["sku"]),
    };
  };
  let tables: string[] = [];
  const steps = (stream, sink) => {
    tables = Object.entries(streams(stream)).map(([name, last]) => void last.to(sink.table(name)) ?? name);
  };
  const plain = trial(Order, steps, rows);
  const expected = await plain.run({ drain: true });
  const tried = trial(Order, steps, rows);
  const debug = new Debugger();
  for (const table of tables) debug.breakAt(table);
  const outcome = tried.run({ debug, drain: true, stateMemory: 1 });
  while (await debug.stopped()) debug.resume();
  expect(await outcome).toEqual(expected);
  for (const table of tables) {
    expect(plain.sink.rows(table)).not.toEqual([]);
    expect(tried.sink.rows(table)).toEqual(plain.sink.rows(table));
  }
  expect(tried.letters()).toEqual(plain.letters());
});

it("gives any program's plain output when it is stepped, paused and resumed anywhere", async () => {
  const rows = Array.from({ length: 25 }, (_, i) => ({
    k: `k${i % 6}`,
    v: (37 * i) % 101,
    n: i % 4 || null,
    tags: [i, 1, 7].slice(i % 4),
  }));
  // A pause straight after resuming can hold the same row again, so pauses alone would never end.
  const moves = fc.array(fc.constantFrom("step", "pause", "run")).map((some) => [...some, "step"]);
  let stops = 0;
  const property = fc.asyncProperty(
    opsOf(LEAVES, 2),
    fc.integer({ min: 1, max: 3 }),
    moves,
    async (ops, workers, script) => {
      const [plain, tried] = [0, 1].map(() => trial(t.record(shape), (stream) => declare(stream, ops, "a"), rows));
      await plain.run();
      const debug = new Debugger();
      await debug.pause();
      const outcome = tried.run({ debug, workers, bufferBytes: 300 });
      await debug.stopped();
      for (const { id, input } of debug.steps) {
        if (input.some(({ name }) => name === "v")) debug.breakAt(id, { field: "v", comparison: "<", value: 30 });
      }
      while (await debug.stopped()) {
        const move = script[stops++ % script.length];
        if (move === "step") await debug.step();
        debug.resume();
        if (move === "pause") setImmediate(() => debug.pause());
      }
      expect(await outcome).toMatchObject({ kind: "done" });
      expect([tried.sink.rows("out"), tried.letters().sort()]).toEqual([
        plain.sink.rows("out"),
        plain.letters().sort(),
      ]);
    },
  );
  await fc.assert(property, { seed: 9, numRuns: 20 });
  expect(stops).toBeGreaterThan(200);
});
