import { setTimeout as sleep } from "node:timers/promises";
import { uniformInt } from "pure-rand/distribution/uniformInt";
import { xoroshiro128plus } from "pure-rand/generator/xoroshiro128plus";
import { describe, expect, it } from "vitest";
import { t } from "../../src/data/t.ts";
import { session, sliding, tumbling } from "../../src/operators/windows.ts";
import { Debugger } from "../../src/runtime/probes/debugger.ts";
import { trial } from "../plan/running.ts";
import { Order, orders, remembering, second, totals } from "./orders.ts";

const is = (field: string, value: string | number) => ({ field, comparison: "=", value }) as const;

function debugged(steps, rows: readonly unknown[], prepare: (debug: Debugger) => unknown, options = {}) {
  const tried = trial(Order, steps, rows);
  tried.source.batchSize = 10_000;
  const debug = new Debugger();
  prepare(debug);
  const outcome = tried.run({ debug, drain: true, ...options });
  const finish = async () => {
    debug.clear();
    debug.resume();
    expect(await outcome).toMatchObject({ kind: "done" });
    return tried.sink.rows("out");
  };
  return { ...tried, debug, outcome, finish };
}

describe("a breakpoint", () => {
  const chain = (calls: number[]) => (stream) =>
    stream
      .derive(["id"], { twice: t.int32() }, (o) => ++calls[0] && { twice: 2 * o.id }, { name: "double" })
      .filter(["twice"], (o) => ++calls[1] && o.twice % 3 !== 0, { name: "thin" })
      .derive(["twice"], { label: t.string() }, (o) => ++calls[2] && { label: `#${o.twice}` }, { name: "label" });

  it.each([
    ["a field of the record", is("id", 7001)],
    ["a field that the loop derives", is("twice", "14002")],
  ])("lands on its row inside a fused loop, by %s", async (_, condition) => {
    const calls = [0, 0, 0];
    const { debug, finish } = debugged(chain(calls), orders(10_000), (debug) => debug.breakAt("label", condition));
    expect(await debug.stopped()).toMatchObject({ step: "label", index: 7001, length: 10_000, row: { twice: 14_002 } });
    expect(calls).toEqual([7002, 7002, 4667]);

    expect(await debug.step()).toMatchObject({ step: "label", row: { id: 7003 }, breakpoint: undefined });
    expect(JSON.parse(debug.passage?.gave[0] ?? "")).toMatchObject({ id: 7001, label: "#14002" });
    expect(calls).toEqual([7004, 7004, 4668]);

    const rows = await finish();
    expect(calls).toEqual([10_000, 10_000, 6666]);
    expect(rows.map((row) => row.id)).toEqual([...Array(10_000).keys()].filter((id) => id % 3 !== 0));
  });

  it("stops at each row that meets it, and a step goes on into the next batch", async () => {
    const steps = (stream) => stream.filter(["id"], ({ id }) => id !== 3 || JSON.parse("{"), { name: "check" });
    const tried = trial(Order, steps, orders(12));
    tried.source.batchSize = 4;
    const debug = new Debugger();
    debug.breakAt("memory:input", is("sku", "s0"));
    const outcome = tried.run({ debug });
    const seen = [(await debug.stopped())?.row.id];
    debug.resume();
    seen.push((await debug.stopped())?.row.id, (await debug.step())?.row.id);
    expect(debug.passage).toEqual({ gave: [], refused: expect.stringContaining("SyntaxError") });
    for (debug.resume(); await debug.stopped(); debug.resume()) seen.push(debug.stops[0].row.id);
    expect(seen).toEqual([0, 3, 4, 6, 9]);
    expect((await outcome).committed).toEqual({ records: 12, rows: 11, deadLetters: 1 });
  });

  it("stops once for a row, though a later step is stopped before that row has gone on", async () => {
    const steps = (stream) => stream.dedupe("first", ["id"]).dedupe("second", ["at"]);
    const { debug } = debugged(steps, orders(9), (debug) => [
      debug.breakAt("first", is("id", 5)),
      debug.breakAt("second", is("id", 3)),
    ]);
    const seen = [];
    for (; await debug.stopped(); debug.resume()) seen.push([debug.stops[0].step, debug.stops[0].row.id]);
    expect(seen).toEqual([
      ["first", 5],
      ["second", 3],
    ]);
  });

  it("is removed, and ends no run, if it was set while the run had no plan and suits none", async () => {
    const notices = [];
    const onEvent = (event) => event.kind === "notice" && notices.push(event.message);
    const { debug, outcome } = debugged(chain([0, 0, 0]), orders(3), () => {}, { onEvent });
    debug.breakAt("lable");
    expect(await outcome).toMatchObject({ kind: "done" });
    expect([debug.breakpoints, notices]).toEqual([[], [expect.stringMatching(/1 is removed.*no step "lable"/)]]);
  });

  it("is refused with the steps or fields that there are", async () => {
    const { debug, finish } = debugged(chain([0, 0, 0]), orders(3), (debug) => debug.pause());
    await debug.stopped();
    expect(() => debug.breakAt("lable")).toThrow(/no step "lable".*"double", "thin", "label"/);
    expect(() => debug.breakAt("thin", is("label", 1))).toThrow(/no field "label".*"twice"/);
    expect(() => debug.breakAt("thin", is("id", "process.exit()"))).toThrow(/"id" is int32/);
    expect(debug.breakpoints).toEqual([]);
    await finish();
    const early = debugged(chain([0, 0, 0]), orders(3), (debug) => debug.breakAt("lable"));
    expect(await early.outcome).toMatchObject({ kind: "failed", error: { code: "BAD_BREAKPOINT" } });
  });

  const keyed = (stream) => stream.eventTime("at", { lateness: "1h" }).keyBy("sku");
  const window = (from: number, to: number, orders: bigint, units: bigint) => ({
    window_start: second(from).replace(".000", ""),
    window_end: second(to).replace(".000", ""),
    orders,
    units,
  });
  const seen = new Map([2, 5].map((qty) => [qty, true]));
  it.each([
    ["a running aggregate", (s) => keyed(s).aggregate("it", totals), { orders: 2n, units: 7n }],
    ["a tumbling window", (s) => keyed(s).window(tumbling("1m")).aggregate("it", totals), [window(0, 60, 2n, 7n)]],
    [
      "sliding windows",
      (s) => keyed(s).window(sliding("8s", "4s")).aggregate("it", totals),
      [window(4, 12, 1n, 5n), window(0, 8, 2n, 7n)],
    ],
    ["a session", (s) => keyed(s).window(session("5s")).aggregate("it", totals), [window(1, 9, 2n, 7n)]],
    ["dedupe", (s) => s.dedupe("it", ["sku"]), { seen: true, expires: "never" }],
    ["process", (s) => keyed(s).process("it", remembering), { last: 4, ids: [1, 4], seen }],
  ])("shows the key's state in %s, and leaves it as it is", async (_, steps, state) => {
    const condition = _ === "dedupe" ? is("id", 7) : is("at", second(7));
    const { debug, finish } = debugged(steps, orders(20), (debug) => debug.breakAt("it", condition));
    const stop = await debug.stopped();
    expect([stop?.key, stop?.state]).toEqual([{ sku: "s1" }, state]);
    const plain = trial(Order, steps, orders(20));
    await plain.run({ drain: true });
    expect(plain.sink.rows("out")).not.toEqual([]);
    expect(await finish()).toEqual(plain.sink.rows("out"));
  });

  const prices = (stream) => stream.filter(["id"], ({ id }) => id === 1).select("sku", "at", "qty");
  const lines = (stream) => stream.filter(["id"], ({ id }) => id > 3).select("sku", "at", "id");
  const within = { before: "1m", after: "1m" };
  it.each([
    ["join", { left: [{ id: 4 }], right: [{ price: 2 }] }],
    ["joinTable", { right: { price: 2 }, waiting: 1 }],
  ])("shows the rows that a %s holds for the key", async (method, state) => {
    const steps = (stream) => {
      const timed = stream.eventTime("at", { lateness: "1h" });
      const right = prices(timed).rename({ qty: "price", at: "since" }).keyBy("sku");
      return lines(timed).keyBy("sku")[method]("it", right, within);
    };
    const { debug, finish } = debugged(steps, orders(20), (debug) => debug.breakAt("it", is("left.id", 7)));
    expect(await debug.stopped()).toMatchObject({ key: { sku: "s1" }, row: { left: { id: 7 } }, state });
    expect(await finish()).toHaveLength(6);
  });
});

describe("a pause", () => {
  const slowSteps = {
    filter: (s, tick) => s.filter(["id"], (o) => tick(o.id) || true),
    flatMap: (s, tick) => s.flatMap(["id"], { n: t.int32() }, (o) => [{ n: tick(o.id) ?? 1 }]),
    split: (s, tick) => s.split(["id"], ["all"], (o) => tick(o.id) ?? "all").all,
    lookup: (s, tick) => s.lookup(["id"], { n: t.int32() }, async (o) => ({ n: tick(o.id) ?? 1 }), { concurrency: 1 }),
    process: (s, tick) =>
      s.keyBy("sku").process("p", { reads: ["id"], writes: {}, onRow: (o, { emit }) => tick(o.id) ?? emit({}) }),
  };
  it.each(Object.entries(slowSteps))("lands on the next row of %s", async (_, steps) => {
    let last = -1;
    const tick = (id: number) => {
      last = id;
      if (id === 4321) void run.debug.pause();
    };
    const run = debugged(
      (stream) => steps(stream, tick),
      orders(10_000),
      () => {},
    );
    expect(await run.debug.stopped()).toMatchObject({ index: 4322, row: { id: 4322 } });
    await sleep(20);
    expect(last).toBe(4321);
    expect(await run.finish()).toHaveLength(10_000);
  });

  it("lands at the end of a chunk, if the flag is checked in chunks", async () => {
    const steps = (stream) => slowSteps.filter(stream, (id: number) => void (id === 4321 && run.debug.pause()));
    const run = debugged(steps, orders(10_000), () => {}, { pauseCheckEvery: 1000 });
    expect(await run.debug.stopped()).toMatchObject({ index: 5000 });
    await run.finish();
  });

  it("holds the first row that comes to an idle run, and ends when the run is stopped", async () => {
    const stop = new AbortController();
    const run = debugged(
      (stream) => stream,
      [],
      () => {},
      { until: "follow", signal: stop.signal },
    );
    expect(await run.debug.pause()).toBeUndefined();
    run.source.append(orders(3).map((order) => JSON.stringify(order)));
    expect(await run.debug.stopped()).toMatchObject({ row: { id: 0 } });
    stop.abort();
    expect(await run.outcome).toMatchObject({ kind: "stopped", committed: { rows: 3 } });
    expect(run.debug.state).toBe("ended");
  });

  it.each([1, 3])("changes no output or dead letter when it comes at random, with %i workers", async (workers) => {
    let poke = (): undefined => {};
    const steps = (stream, sink) => {
      const rows = stream
        .eventTime("at", { lateness: "5s" })
        .derive(["id"], { bucket: t.int32() }, ({ id }) => poke() ?? { bucket: id % 97 ? id % 7 : JSON.parse("{") })
        .filter(["qty"], ({ qty }) => poke() ?? qty !== 3, { name: "some" })
        .flatMap(["qty"], { part: t.int32() }, ({ qty }) => poke() ?? [{ part: qty }, { part: -1 }]);
      rows.keyBy("bucket").window(tumbling("1m")).aggregate("w", totals).to(sink.table("windows"));
      rows.keyBy("sku").process("p", remembering).to(sink.table("counts"));
      return rows.dedupe("d", ["id"]);
    };
    const contents = ({ sink, letters }) => {
      const windows = sink.rows("windows").map((row) => `${Object.values(row)}`);
      return [sink.rows("out"), sink.rows("counts"), windows.sort(), letters()];
    };
    const plain = trial(Order, steps, orders(3000));
    const expected = await plain.run({ drain: true });

    const tried = trial(Order, steps, orders(3000));
    tried.source.batchSize = 500;
    const debug = new Debugger();
    const dice = xoroshiro128plus(workers);
    const random = (below: number) => uniformInt(dice, 0, below - 1);
    poke = () => void (random(100) === 0 && debug.pause());
    for (const step of ["some", "p", "d"]) debug.breakAt(step, { field: "id", comparison: ">=", value: 2990 });
    const outcome = tried.run({ debug, workers, drain: true, checkpointEvery: 5 });
    let stops = 0;
    for (; await debug.stopped(); debug.resume(), stops++) for (let n = random(3); n > 0; n--) await debug.step();
    expect(await outcome).toEqual(expected);
    expect(expected).toMatchObject({ kind: "done", committed: { deadLetters: 31 } });
    expect(stops).toBeGreaterThan(50);
    expect(contents(tried)).toEqual(contents(plain));
  });
});
