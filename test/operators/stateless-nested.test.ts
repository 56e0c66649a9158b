import { describe, expect, test } from "vitest";
import { t } from "../../src/data/t.ts";
import { results } from "../plan/running.ts";

const Line = t.record({ id: t.int32(), parts: t.list(t.record({ name: t.string(), grams: t.int32() })) });
const Order = t.record({ id: t.int32(), lines: t.list(Line).nullable().optional(), note: t.string().optional() });

const part = (name: string, grams: number) => ({ name, grams });

const orders = [
  {
    id: 1,
    lines: [
      { id: 10, parts: [part("a", 1), part("bad", 2), part("b", 0), part("c", 3)] },
      { id: 11, parts: [] },
      { id: -1, parts: [part("d", 4)] },
      { id: 12, parts: [part("e", 0)] },
    ],
    note: "first",
  },
  { id: 2, lines: [] },
  { id: 3, lines: null },
  { id: 4 },
  { id: 5, lines: [{ id: 50, parts: [part("f", 5)] }] },
];

describe.for([1, 3].flatMap((workers) => [true, false].map((optimize) => ({ workers, optimize }))))("%o", (options) => {
  test("parents come back whole from two levels, with empty, null and absent lists, less refused children", async () => {
    const { rows, letters } = await results(
      Order,
      orders,
      (s) => {
        const lines = s.explode("lines").filter(["id"], (line) => line.id > 0);
        const parts = lines
          .explode("parts", { index: "at" })
          .filter(["grams"], (p) => p.grams > 0)
          .derive(["name"], { name: t.string() }, (p) => ({
            name: p.name === "bad" ? (0 as never) : p.name.toUpperCase(),
          }))
          .select("at", "name");
        return s.regroup("lines", lines.regroup("parts", parts));
      },
      options,
    );
    const first = [
      { at: 0, name: "A" },
      { at: 3, name: "C" },
    ];
    expect(rows).toStrictEqual([
      {
        id: 1,
        lines: [
          { id: 10, parts: first },
          { id: 11, parts: [] },
          { id: 12, parts: [] },
        ],
        note: "first",
      },
      ...orders.slice(1, 4),
      { id: 5, lines: [{ id: 50, parts: [{ at: 0, name: "F" }] }] },
    ]);
    expect(letters.map(([origin]) => origin)).toEqual([0]);
  });

  test("grandchildren can go straight into the parent, and to a table with no trace of their path", async () => {
    const { rows, sink } = await results(
      Order,
      orders,
      (s, sink) => {
        const parts = s.explode("lines").explode("parts", { keep: ["id"] });
        parts.to(sink.table("parts"));
        return s.regroup("lines", parts, { item: "name" }).select("lines");
      },
      options,
    );
    expect(rows).toStrictEqual([
      { lines: ["a", "bad", "b", "c", "d", "e"] },
      { lines: [] },
      { lines: null },
      {},
      { lines: ["f"] },
    ]);
    expect(sink.rows("parts").at(-1)).toStrictEqual({ id: 50, name: "f", grams: 5 });
  });

  test("one explode can be regrouped twice, also where the list is not used", async () => {
    const { rows, sink } = await results(
      Order,
      orders,
      (s, sink) => {
        const lines = s.explode("lines");
        s.regroup("lines", lines).select("id").to(sink.table("ids"));
        return s.regroup("lines", lines);
      },
      options,
    );
    expect(rows).toStrictEqual(orders);
    expect(sink.rows("ids")).toEqual(orders.map(({ id }) => ({ id })));
  });

  test("items that may be null stay whole", async () => {
    const Row = t.record({ xs: t.list(t.record({ x: t.int32() }).nullable()) });
    const { rows } = await results(Row, [{ xs: [{ x: 1 }, null] }], (s) => s.explode("xs"), options);
    expect(rows).toEqual([{ xs: { x: 1 } }, { xs: null }]);
  });

  test("a parent with 100,000 children gets them back in order", async () => {
    const xs = Array.from({ length: 100_000 }, (_, i) => i);
    const { rows } = await results(
      t.record({ xs: t.list(t.int32()) }),
      [{ xs }, { xs: [7] }],
      (s) => {
        const { odd, even } = s.explode("xs").split(["xs"], ["odd", "even"], (r) => (r.xs % 2 ? "odd" : "even"));
        return s.regroup("xs", odd.union(even), { item: "xs" });
      },
      { ...options, bufferBytes: 1000 },
    );
    expect(JSON.stringify(rows)).toBe(JSON.stringify([{ xs }, { xs: [7] }]));
  });
});
