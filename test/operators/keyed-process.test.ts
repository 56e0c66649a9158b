import { expect, test } from "vitest";
import { count, listState, mapState, t, tumbling, valueState } from "../../src/index.ts";
import { check, type Events, loaded, sorted, stamped, trial, us } from "./keyed-trial.ts";

const EXPIRY = 9;

const tally = (s: Events, lateness: number) =>
  s
    .eventTime("at", { lateness: `${lateness}s` })
    .keyBy("k")
    .process("p", {
      reads: ["id", "v"],
      writes: { text: t.string() },
      state: {
        last: valueState(t.int32()),
        ids: listState(t.int32()),
        seen: mapState(t.int32().nullable(), t.int64()),
      },
      expireAfter: `${EXPIRY}s`,
      onRow({ id, v }, { state, time, emit, setTimer, clearTimer }) {
        emit({ text: `row ${id} after ${state.last.get()}` });
        state.last.set(id);
        state.ids.push(id);
        if (v !== null && v < -4) state.seen.delete(-v);
        else state.seen.set(v, (state.seen.get(v) ?? 0n) + 1n);
        setTimer(time + us(v === -1 ? -4 : Math.abs(v ?? 12)));
        clearTimer(time + us(5) + (v === 5 ? 1n : 0n));
        if (v === 3) throw new Error("unlucky");
      },
      onTimer({ key, state, time, emit }) {
        emit({ text: `timer ${key.k} ${time} ${[...state.ids]} ${[...state.seen].sort().join(";")}` });
        state.ids.pop();
      },
    });

test("process equals the reference, and a throw leaves state, timers and output as they were", () =>
  check(async (list, runs, lateness) => {
    const tried = await loaded(list, runs, (s) => tally(s, lateness));
    type State = {
      last?: number;
      ids: number[];
      seen: Map<number | null, number>;
      timers: Set<number>;
      expires: number;
    };
    const keys = new Map<string | null, State>();
    const expected: { k: string | null; text: string }[] = [];
    const advance = (now: number) => {
      for (const [k, { timers, ids, seen, expires }] of keys) {
        for (const time of [...timers].sort((a, b) => a - b).filter((at) => at <= Math.min(now, expires))) {
          timers.delete(time);
          expected.push({ k, text: `timer ${k} ${us(time)} ${ids} ${[...seen].sort().join(";")}` });
          ids.pop();
        }
        if (expires <= now) keys.delete(k);
      }
    };
    for (const { id, k, v, at, watermark } of stamped(list, lateness)) {
      advance(watermark);
      if (v === 3 || at < watermark) continue;
      const state: State = keys.get(k) ?? { ids: [], seen: new Map(), timers: new Set(), expires: -Infinity };
      expected.push({ k, text: `row ${id} after ${state.last}` });
      state.ids.push(id);
      if (v !== null && v < -4) state.seen.delete(-v);
      else state.seen.set(v, (state.seen.get(v) ?? 0) + 1);
      state.timers.add(at + (v === -1 ? -4 : Math.abs(v ?? 12)));
      if (v !== 5) state.timers.delete(at + 5);
      keys.set(k, { ...state, last: id, expires: Math.max(state.expires, at + EXPIRY) });
    }
    advance(Infinity);
    const byKey = (rows: readonly Record<string, unknown>[]) =>
      rows.toSorted((a, b) => String(a.k).localeCompare(String(b.k)));
    expect(byKey(tried.out())).toEqual(byKey(expected));
    expect(tried.refused()).toEqual(
      stamped(list, lateness)
        .filter(({ v, at, watermark }) => v === 3 || at < watermark)
        .map(({ id }) => id),
    );
  }));

test("a window after process gives the same whatever the batches and workers", () =>
  check(async (list, runs, lateness) => {
    const steps = (s: Events) => tally(s, lateness).keyBy().window(tumbling("4s")).aggregate("w", { n: count() });
    const single = await loaded(list, [{ ...runs[0], batchSize: 1, workers: 1, stateMemory: 1e9 }], steps);
    const tried = await loaded(list, runs, steps);
    expect(single.out().length).toBeGreaterThan(0);
    expect(sorted(tried.out())).toEqual(sorted(single.out()));
  }));

const row = (id: number, at: number) => ({ id, k: "a", v: id, at });

test("a timer that sets the next does not keep a drain from ending, and goes on in the next run", async () => {
  const tried = trial((s) =>
    s
      .eventTime("at")
      .keyBy("k")
      .process("p", {
        reads: ["id"],
        writes: { at: t.timestamp() },
        onRow: ({ id }, { time, setTimer }) => (id === 0 ? setTimer(time + us(10)) : undefined),
        onTimer({ time, emit, setTimer }) {
          emit({ at: time });
          setTimer(time + us(10));
        },
      }),
  );
  await tried.load([row(0, 0)], { drain: true });
  await tried.load([{ ...row(1, 35), k: "b" }]);
  expect(tried.out().map(({ at }) => at)).toEqual([us(10), us(20), us(30)]);
});

test("misuse of the context is a dead letter that says what is wrong", async () => {
  const tried = trial((s) =>
    s
      .eventTime("at")
      .keyBy("k")
      .process("p", {
        reads: ["id"],
        writes: { n: t.int32() },
        state: { n: valueState(t.int32()) },
        onRow({ id }, { state, emit, setTimer, time }) {
          if (id === 0) state.n.set(0.5);
          if (id === 1) emit({ n: "one" as never });
          if (id === 2) return Promise.resolve() as never;
          setTimer(time);
        },
        onTimer: ({ time, setTimer }) => setTimer(time),
      }),
  );
  await tried.load([0, 1, 2, 3].map((id) => row(id, id)));
  expect(tried.sink.deadLetters.map(({ reason }) => reason).sort()).toEqual([
    expect.stringContaining("later than itself"),
    expect.stringContaining('"n" must be a whole number'),
    expect.stringContaining('"n" must be a whole number'),
    expect.stringContaining("not a promise"),
  ]);
  expect(tried.sink.deadLetters.map(({ payload }) => Buffer.from(payload).toString())).toContain(
    '{"k":"a","timer":"1970-01-01T00:00:03Z"}',
  );
});

test("without event time, keys expire by the clock", async () => {
  const tried = trial((s) => s.dedupe("d", ["k"], { expireAfter: "1ms" }).dedupe("e", ["v"], { expireAfter: "1h" }));
  await tried.load([row(0, 0), row(1, 0)]);
  await new Promise((resolve) => setTimeout(resolve, 5));
  await tried.load([row(2, 0), { ...row(3, 0), k: "b", v: 0 }]);
  expect(tried.out().map(({ id }) => id)).toEqual([0, 2]);
});
