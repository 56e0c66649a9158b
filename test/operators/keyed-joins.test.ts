import { describe, expect, test } from "vitest";
import { count, json, pipeline, run, sliding, t, tumbling } from "../../src/index.ts";
import { MemorySink, MemorySource } from "../../src/testing/index.ts";
import { scratchFolder } from "../support/scratch.ts";
import { check, Event, type Events, loaded, type Row, sorted, stamped, textOf, trial, us } from "./keyed-trial.ts";

/** Even ids go left and odd ones right, so that the order between the sides is known. */
function sides(s: Events) {
  const { left, right } = s.split(["id"], ["left", "right"], ({ id }) => (id % 2 ? "right" : "left"));
  return [
    left.drop("v").keyBy("k"),
    right.drop("v").rename({ id: "other", k: "code", at: "when" }).keyBy("code"),
  ] as const;
}

const timed = (s: Events, lateness: number) => sides(s.eventTime("at", { lateness: `${lateness}s` }));
const isLeft = ({ id }: Row) => id % 2 === 0;

describe.each(["inner", "left"] as const)("%s", (kind) => {
  const matters = (row: Row) => row.k !== null || (kind === "left" && isLeft(row));
  const pairs = (left: Row, rights: readonly Row[], more = {}) => {
    const matches = rights.filter((right) => !isLeft(right) && right.k === left.k && left.k !== null);
    const own = { id: left.id, k: left.k, at: us(left.at), ...more };
    if (matches.length === 0 && kind === "left") return [{ ...own, other: null, when: null }];
    return matches.map((right) => ({ ...own, other: right.id, when: us(right.at) }));
  };

  test("an interval join equals the reference, and a window can follow it", () =>
    check(async (list, runs, lateness) => {
      const tried = await loaded(list, runs, (s, sink) => {
        const [left, right] = timed(s, lateness);
        const joined = left.join("j", right, { before: "2s", after: "5s", kind });
        joined.keyBy().window(tumbling("3s")).aggregate("w", { n: count() }).to(sink.table("counts"));
        return joined;
      });
      const all = stamped(list, lateness).filter(matters);
      const good = all.filter(({ at, watermark }) => at >= watermark);
      const expected = good.filter(isLeft).flatMap((left) =>
        pairs(
          left,
          good.filter(({ at }) => at >= left.at - 2 && at <= left.at + 5),
        ),
      );
      expect(sorted(tried.out())).toEqual(sorted(expected));
      expect(tried.refused()).toEqual(all.filter((row) => !good.includes(row)).map(({ id }) => id));
      expect(tried.sink.rows("counts").reduce((sum, { n }) => sum + Number(n), 0)).toBe(expected.length);
    }));

  test("a window join equals the reference", () =>
    check(async (list, runs, lateness) => {
      const tried = await loaded(list, runs, (s) => {
        const [left, right] = timed(s, lateness);
        return left.window(sliding("6s", "3s")).join("j", right, { kind });
      });
      const all = stamped(list, lateness).filter(matters);
      const expected = Array.from({ length: 250 }, (_, i) => 3 * i - 60).flatMap((start) => {
        const inside = all.filter(({ at, watermark }) => at >= start && at < start + 6 && watermark < start + 6);
        return inside
          .filter(isLeft)
          .flatMap((left) => pairs(left, inside, { window_start: us(start), window_end: us(start + 6) }));
      });
      expect(sorted(tried.out())).toEqual(sorted(expected));
      expect(tried.refused()).toEqual(
        all.filter(({ at, watermark }) => Math.floor(at / 3) * 3 + 3 <= watermark).map(({ id }) => id),
      );
    }));

  test("a table with event time gives the version that held at the row's time", () =>
    check(async (list, runs, lateness) => {
      const tried = await loaded(list, runs, (s) => {
        const [left, right] = timed(s, lateness);
        return left.joinTable("j", right, { kind });
      });
      const good = stamped(list, lateness).filter((row) => matters(row) && row.at >= row.watermark);
      const versions = good.filter((row) => !isLeft(row)).sort((a, b) => a.at - b.at);
      const expected = good
        .filter(isLeft)
        .flatMap((left) => pairs(left, versions.filter(({ k, at }) => k === left.k && at <= left.at).slice(-1)));
      expect(sorted(tried.out())).toEqual(sorted(expected));
    }));

  test("a table with no event time gives its newest row", () =>
    check(async (list, runs) => {
      const tried = await loaded(list, runs, (s) => {
        const [left, right] = sides(s);
        return left.joinTable("j", right, { kind });
      });
      const newest = (left: Row) =>
        list.filter((row) => !isLeft(row) && row.k === left.k && row.id < left.id).slice(-1);
      expect(tried.out()).toEqual(list.filter(isLeft).flatMap((left) => pairs(left, newest(left))));
    }));
});

const row = (id: number, at: number, k = "a") => ({ id, k, v: 1, at });

test("rows wait until a table from another source has been read, and a closed window stays closed", async () => {
  const orders = new MemorySource({ name: "orders", format: json(Event), drains: false, batchSize: 1 });
  const table = new MemorySource({
    name: "table",
    format: json(t.record({ k: t.string(), price: t.int32() })),
    batchSize: 1,
  });
  const sink = new MemorySink();
  const program = pipeline("priced", (p) => {
    const priced = p.from(orders).eventTime("at").keyBy("k").joinTable("j", p.from(table).keyBy("k"));
    priced.select("id", "price").to(sink.table("priced"));
    priced.keyBy().window(tumbling("10s")).aggregate("w", { n: count() }).select("n").to(sink.table("counts"));
  });
  const options = { state: scratchFolder(), workers: 2, maxRejected: 1 };
  const prices = (from: number) => Array.from({ length: 200 }, (_, i) => JSON.stringify({ k: "a", price: from + i }));
  table.append(prices(0));
  orders.append([row(0, 1), row(1, 2), row(2, 15)].map(textOf));
  await run(program, options);
  table.append(prices(200));
  orders.append([row(3, 3)].map(textOf));
  await run(program, options);
  expect(sink.rows("priced")).toEqual([199, 199, 199, 399].map((price, id) => ({ id, price })));
  expect(sink.rows("counts")).toEqual([{ n: 2n }]);
  expect(sink.deadLetters.map(({ step }) => step)).toEqual(["w"]);
});

test("after a drain, a row that would contradict an unmatched one is late, and other matches are still found", async () => {
  const tried = trial((s) => {
    const [left, right] = timed(s, 0);
    return left.join("j", right, { after: "1m", kind: "left" }).select("id", "other");
  });
  await tried.load([row(0, 1), row(2, 1, "b"), row(1, 2, "b")], { drain: true });
  await tried.load([row(3, 3), row(5, 3, "b")], { drain: true });
  expect(tried.out()).toEqual([
    { id: 2, other: 1 },
    { id: 0, other: null },
    { id: 2, other: 5 },
  ]);
  expect(tried.refused()).toEqual([3]);
});

test("a row with more matches than one batch holds gets each once", async () => {
  const tried = trial((s) => {
    const events = s.eventTime("at");
    const left = events.filter(["id"], ({ id }) => id === 300);
    const right = events.derive([], { pad: t.string() }, () => ({ pad: "x".repeat(20_000) }));
    const others = right.select("id", "k", "at", "pad").rename({ id: "other", at: "when" });
    return left.keyBy("k").window(sliding("2s", "1s")).join("j", others.keyBy("k")).select("other", "window_start");
  });
  const ids = Array.from({ length: 301 }, (_, id) => id);
  await tried.load(ids.map((id) => row(id, 5)));
  expect(sorted(tried.out())).toEqual(
    sorted(ids.flatMap((other) => [4, 5].map((start) => ({ other, window_start: us(start) })))),
  );
});
