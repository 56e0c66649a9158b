import { expect, test } from "vitest";
import {
  aggregator,
  avg,
  count,
  countDistinct,
  first,
  last,
  max,
  min,
  session,
  sliding,
  sum,
  t,
  top,
  tumbling,
} from "../../src/index.ts";
import { check, loaded, type Row, sorted, stamped, trial, us } from "./keyed-trial.ts";

const POISON = 7;
const squares = aggregator({
  reads: { v: t.int32().nullable() },
  state: t.float64(),
  result: t.float64(),
  initial: () => 0,
  add(total, { v }) {
    if (v === POISON) throw new Error("unlucky");
    return total + (v ?? 0) ** 2;
  },
  merge: (a, b) => a + b,
  finish: (total) => total,
});

const simple = { n: count(), some: count("v"), sum: sum("v"), avg: avg("v"), min: min("v"), max: max("at") };
const all = {
  ...simple,
  first: first("v"),
  last: last("id"),
  distinct: countDistinct("v"),
  top: top(2, "v"),
  text: max("k"),
  squares,
};

function simply(group: readonly Row[]) {
  const values = group.flatMap(({ v }) => v ?? []);
  const total = values.reduce((a, b) => a + b, 0);
  const none = values.length === 0;
  return {
    n: BigInt(group.length),
    some: BigInt(values.length),
    sum: none ? null : BigInt(total),
    avg: none ? null : total / values.length,
    min: none ? null : Math.min(...values),
    max: us(Math.max(...group.map(({ at }) => at))),
  };
}

function fully(group: readonly Row[]) {
  const values = group.flatMap(({ v }) => v ?? []);
  return {
    ...simply(group),
    first: values[0] ?? null,
    last: group.at(-1)?.id,
    distinct: BigInt(new Set(values).size),
    top: values
      .toSorted((a, b) => b - a)
      .slice(0, 2)
      .map((v) => ({ v })),
    text: group[0].k,
    squares: values.reduce((a, b) => a + b * b, 0),
  };
}

interface Window {
  k: string | null;
  start: number;
  end: number;
  rows: Row[];
}

function fixed(list: readonly Row[], lateness: number, size: number, slide: number, poison?: number) {
  const windows = new Map<string, Window>();
  const refused = new Set<number>();
  for (const row of stamped(list, lateness)) {
    if (row.v === poison) refused.add(row.id);
    for (let start = Math.floor(row.at / slide) * slide; start + size > row.at && row.v !== poison; start -= slide) {
      const name = `${row.k} ${start}`;
      if (start + size <= row.watermark) refused.add(row.id);
      else windows.set(name, { k: row.k, start, end: start + size, rows: [...(windows.get(name)?.rows ?? []), row] });
    }
  }
  return { windows: [...windows.values()], refused: [...refused] };
}

const resultsOf = (windows: readonly Window[], sumUp: (group: Row[]) => object) =>
  sorted(
    windows.map(({ k, start, end, rows }) => ({
      k,
      window_start: us(start),
      window_end: us(end),
      ...sumUp(rows.toSorted((a, b) => a.at - b.at)),
    })),
  );

test.each([
  [5, 5],
  [10, 4],
])("windows of %i seconds every %i equal the reference, combined or not", (size, slide) =>
  check(async (list, runs, lateness) => {
    const tried = await loaded(list, runs, (s) =>
      s
        .eventTime("at", { lateness: `${lateness}s` })
        .keyBy("k")
        .window(sliding(`${size}s`, `${slide}s`))
        .aggregate("w", simple),
    );
    const { windows, refused } = fixed(list, lateness, size, slide);
    expect(sorted(tried.out())).toEqual(resultsOf(windows, simply));
    expect(tried.refused()).toEqual(refused);
  }),
);

test("a row is late once if some of its sliding windows have closed and others were drained", async () => {
  const tried = trial((s) => s.eventTime("at").keyBy("k").window(sliding("6s", "2s")).aggregate("w", { n: count() }));
  const row = (id: number, at: number) => ({ id, k: "a", v: 1, at });
  await tried.load([row(0, 10)], { drain: true });
  await tried.load([row(1, 7), row(2, 12)], { drain: true });
  expect(tried.refused()).toEqual([1, 2]);
  expect(tried.out().map(({ window_start, n }) => [window_start, n])).toEqual([6, 8, 10, 12].map((s) => [us(s), 1n]));
});

test("sliding windows equal the reference, and a row that an aggregator refuses counts nowhere", () =>
  check(async (list, runs, lateness) => {
    const tried = await loaded(list, runs, (s) =>
      s
        .eventTime("at", { lateness: `${lateness}s` })
        .keyBy("k")
        .window(sliding("10s", "4s"))
        .aggregate("w", all),
    );
    const { windows, refused } = fixed(list, lateness, 10, 4, POISON);
    expect(sorted(tried.out())).toEqual(resultsOf(windows, fully));
    expect(tried.refused()).toEqual(refused);
  }));

test("session windows equal the reference", () =>
  check(async (list, runs, lateness) => {
    const tried = await loaded(list, runs, (s) =>
      s
        .eventTime("at", { lateness: `${2 * lateness}s` })
        .keyBy("k")
        .window(session("3s"))
        .aggregate("w", all),
    );
    let windows: Window[] = [];
    const refused = [];
    for (const row of stamped(list, 2 * lateness)) {
      const near = windows.filter(
        (w) => w.k === row.k && w.end > row.watermark && row.at < w.end && row.at + 3 > w.start,
      );
      if (row.v === POISON || (row.at < row.watermark && !near.some((w) => w.start <= row.at))) refused.push(row.id);
      else {
        const rows = [...near.flatMap((w) => w.rows), row];
        const times = rows.map(({ at }) => at);
        windows = [
          ...windows.filter((w) => !near.includes(w)),
          { k: row.k, start: Math.min(...times), end: Math.max(...times) + 3, rows },
        ];
      }
    }
    expect(sorted(tried.out())).toEqual(resultsOf(windows, fully));
    expect(tried.refused()).toEqual(refused);
  }));

test("windows follow windows, and late rows can go to a side stream", () =>
  check(async (list, runs, lateness) => {
    const tried = await loaded(list, runs, (s, sink) =>
      s
        .eventTime("at", { lateness: `${lateness}s` })
        .keyBy("k")
        .window(tumbling("4s"))
        .aggregate("small", { n: count() }, { late: (late) => late.select("id").to(sink.table("late")) })
        .keyBy()
        .window(tumbling("10s"))
        .aggregate("large", { n: sum("n") }),
    );
    const { windows, refused } = fixed(list, lateness, 4, 4);
    const large = new Map<number, number>();
    for (const { end, rows } of windows)
      large.set(Math.ceil(end / 10) * 10, (large.get(Math.ceil(end / 10) * 10) ?? 0) + rows.length);
    const expected = [...large].map(([end, n]) => ({ window_start: us(end - 10), window_end: us(end), n: BigInt(n) }));
    expect(sorted(tried.out())).toEqual(sorted(expected));
    expect(tried.sink.rows("late")).toEqual(refused.map((id) => ({ id })));
    expect(tried.refused()).toEqual([]);
  }));

test("running aggregates with expiry equal the reference, in order", () =>
  check(async (list, runs, lateness) => {
    const tried = await loaded(list, runs, (s) =>
      s
        .eventTime("at", { lateness: `${lateness}s` })
        .keyBy("k")
        .aggregate("r", all, { expireAfter: "6s" }),
    );
    const keys = new Map<string | null, { rows: Row[]; expires: number }>();
    const expected = stamped(list, lateness)
      .filter(({ v }) => v !== POISON)
      .map((row) => {
        const held = keys.get(row.k);
        const live = held && held.expires > row.watermark ? held : { rows: [], expires: -Infinity };
        keys.set(row.k, { rows: [...live.rows, row], expires: Math.max(live.expires, row.at + 6, row.watermark + 6) });
        return { k: row.k, ...fully([...live.rows, row]) };
      });
    expect(tried.out()).toEqual(expected);
    expect(tried.refused()).toEqual(list.filter(({ v }) => v === POISON).map(({ id }) => id));
  }));

test("dedupe with expiry equals the reference, in order", () =>
  check(async (list, runs, lateness) => {
    const tried = await loaded(list, runs, (s) =>
      s
        .eventTime("at", { lateness: `${lateness}s` })
        .dedupe("d", ["k"], { expireAfter: "4s" })
        .select("id"),
    );
    const expires = new Map<string | null, number>();
    const [kept, refused] = [[] as object[], [] as number[]];
    for (const { id, k, at, watermark } of stamped(list, lateness)) {
      const held = expires.get(k) ?? -Infinity;
      if (held <= watermark && at + 4 <= watermark) refused.push(id);
      else if (held <= watermark) kept.push({ id });
      expires.set(k, Math.max(held, at + 4));
    }
    expect(tried.out()).toEqual(kept);
    expect(tried.refused()).toEqual(refused);
  }));
