import { tableFromArrays } from "apache-arrow";
import { describe, expect, test } from "vitest";
import { t } from "../../src/data/t.ts";
import { results, trial } from "../plan/running.ts";

const Order = t.record({ id: t.int64(), sku: t.string(), qty: t.int32(), note: t.string().nullable().optional() });

const orders = [
  { id: 1n, sku: "a", qty: 1, note: "x" },
  { id: 2n, sku: "b", qty: 20, note: null },
  { id: 3n, sku: "c", qty: 3 },
];

describe.for([true, false])("with optimize: %s", (optimize) => {
  test("a function sees only the fields that it names, and null and absent pass as they are", async () => {
    const seen: unknown[] = [];
    const { rows } = await results(
      Order,
      orders,
      (s) =>
        s
          .filter(["qty", "note"], (o) => seen.push(o) > 0)
          .derive([], { one: t.int32() }, (o) => ({ one: seen.push(o) && 1 })),
      { optimize },
    );
    expect(rows).toStrictEqual(orders.map((order) => ({ ...order, one: 1 })));
    const expected = [...orders.map(({ qty, note }) => ({ qty, note })), {}, {}, {}];
    expect(seen).toHaveLength(6);
    expect(seen).toEqual(expect.arrayContaining(expected));
  });

  test("an exception or a result that does not fit refuses that row alone, under its own step", async () => {
    const given: unknown[] = [
      { a: 1, b: "ok" },
      { a: 2, b: 7 },
      null,
      { a: 2 ** 31, b: "" },
      { b: "" },
      [],
      { a: 3, b: "fine" },
    ];
    given.push(
      Object.defineProperty({ a: 4 }, "b", { get: () => JSON.parse("{") }),
      { a: 5, b: "last" },
      { a: 6, b: "end" },
    );
    const { rows, letters } = await results(
      t.record({ i: t.int32() }),
      given.map((_, i) => ({ i })),
      (s) =>
        s
          .derive(["i"], { a: t.int32(), b: t.string() }, (r) => given[r.i] as never, { name: "make" })
          .filter(["a"], (r) => (r.a === 3 ? (1 as never) : r.a === 5 ? (Promise.reject(r) as never) : true), {
            name: "test",
          }),
      { optimize },
    );
    expect(rows).toEqual([
      { i: 0, a: 1, b: "ok" },
      { i: 9, a: 6, b: "end" },
    ]);
    expect(letters.toSorted((a, b) => a[0] - b[0])).toEqual([
      [1, "make", expect.stringContaining('"b" must be a string')],
      [2, "make", "The function must return an object; the null given is not."],
      [3, "make", expect.stringContaining("fits 32 bits")],
      [4, "make", expect.stringContaining('"a"')],
      [5, "make", "The function must return an object; the array given is not."],
      [6, "test", "The function must return a boolean; the number given is not."],
      [7, "make", expect.stringContaining("threw SyntaxError")],
      [8, "test", expect.stringContaining("Use lookup")],
    ]);
  });

  test("a later step sees a derived value as its column holds it, and no change that a function made", async () => {
    const { rows } = await results(
      t.record({ tags: t.list(t.int32()) }),
      [{ tags: [1, 2] }],
      (s) =>
        s
          .derive(["tags"], { zero: t.int32() }, (r) => ({ zero: r.tags.splice(0).length * -0 }))
          .derive(["tags", "zero"], { f: t.float32(), sign: t.float64(), copy: t.list(t.int32()) }, (r) => ({
            f: 0.1,
            sign: 1 / r.zero,
            copy: r.tags,
          }))
          .filter(["copy"], (r) => r.copy.splice(0).length === 2)
          .derive(["f", "copy"], { wide: t.float64() }, (r) => ({ wide: r.f * r.copy.length }))
          .select("tags", "copy", "sign", "wide"),
      { optimize },
    );
    expect(rows).toEqual([{ tags: [1, 2], copy: [1, 2], sign: Infinity, wide: 2 * Math.fround(0.1) }]);
  });

  test("any text can be a field's name", async () => {
    const names = ['a"b', "c\\", "}); throw 1; //", "\u2028\n", "__proto__", "constructor", "`$" + "{1}`", ""];
    const shape = Object.fromEntries(names.map((name) => [name, t.int32().optional()]));
    const record = Object.fromEntries(names.map((name, i) => [name, i]));
    const doubled = (row: object) => Object.fromEntries(Object.entries(row).map(([name, value]) => [name, 2 * value]));
    const { rows } = await results(
      t.record(shape),
      [record],
      (s) => s.derive(names, shape, doubled).flatMap(names, shape, (row) => [doubled(row), {}]),
      { optimize },
    );
    expect(rows.map(Object.entries)).toEqual([names.map((name, i) => [name, 4 * i]), []]);
  });

  test("select orders fields, and rename can swap them", async () => {
    const { rows } = await results(
      Order,
      orders.slice(0, 1),
      (s) => s.drop("note").rename({ id: "sku", sku: "id" }).select("qty", "id", "sku"),
      { optimize },
    );
    expect(rows.map(Object.entries)).toEqual([Object.entries({ qty: 1, id: "a", sku: 1n })]);
  });

  test("a union lines fields up by name, and is nullable where any side is", async () => {
    const { rows } = await results(
      Order,
      orders.slice(0, 2),
      (s) =>
        s
          .select("id", "sku")
          .union(s.derive([], { sku: t.string().nullable() }, () => ({ sku: null })).select("sku", "id")),
      { optimize, workers: 2 },
    );
    expect(rows).toEqual([
      { id: 1n, sku: "a" },
      { id: 1n, sku: null },
      { id: 2n, sku: "b" },
      { id: 2n, sku: null },
    ]);
  });

  test("a record that is bad in a field which nobody uses is refused all the same", async () => {
    const { rows, letters } = await results(Order, [{ ...orders[0], qty: "many" }, orders[1]], (s) => s.select("id"), {
      optimize,
    });
    expect(rows).toEqual([{ id: 2n }]);
    expect(letters).toEqual([[0, "memory:input", expect.stringContaining("qty")]]);
  });
});

test("split refuses a row for which no branch is named, and a branch need not be used", async () => {
  const { rows, letters } = await results(
    Order,
    orders,
    (s) => s.split(["sku"], ["a", "b"], (o) => o.sku as "a", { name: "sort" }).b,
  );
  expect(rows).toEqual([orders[1]]);
  expect(letters).toEqual([[2, "sort", 'The function must return one of "a", "b"; the string given is not.']]);
});

test("an infallible derive that fails stops the run, and nothing is committed", async () => {
  const tried = trial(
    Order,
    (s) => s.derive(["qty"], { half: t.int32() }, (o) => ({ half: o.qty / 2 }), { infallible: true }),
    orders,
  );
  expect(await tried.run()).toMatchObject({ kind: "failed", error: { code: "INFALLIBLE_FAILED" } });
  expect(tried.sink.rows("out")).toEqual([]);
});

describe("flatMap", () => {
  test("gives none of a row's results if one fails", async () => {
    const { rows, letters } = await results(Order, orders, (s) =>
      s
        .flatMap(["qty"], { part: t.int32() }, function* ({ qty }) {
          yield { part: qty };
          if (qty === 20) throw new RangeError("too many");
          yield { part: -qty };
        })
        .select("id", "part"),
    );
    expect(rows.map(({ part }) => part)).toEqual([1, -1, 3, -3]);
    expect(letters).toEqual([
      [1, expect.stringMatching(/^flatMap\(qty -> part\)#/), "The function threw RangeError: too many"],
    ]);
  });

  test("refuses a row whose results never end", async () => {
    const text = "x".repeat(100_000);
    const { rows, letters } = await results(Order, orders, (s) =>
      s
        .flatMap(["qty"], { text: t.string() }, function* ({ qty }) {
          do yield { text };
          while (qty === 20);
        })
        .select("id"),
    );
    expect(rows).toEqual([{ id: 1n }, { id: 3n }]);
    expect(letters[0][2]).toBe("The function gave more than 64 MiB for one row.");
  });
});

describe("mapBatch", () => {
  test("gets only its fields, as a copy that it may change", async () => {
    const { rows } = await results(Order, orders, (s) =>
      s.mapBatch(["qty"], { twice: t.int32() }, (table) => {
        expect(table.schema.names).toEqual(["qty"]);
        const twice: Int32Array = table.getChild("qty")?.toArray();
        for (let i = 0; i < twice.length; i++) twice[i] *= 2;
        return tableFromArrays({ twice });
      }),
    );
    expect(rows).toEqual(orders.map((order) => ({ ...order, twice: 2 * order.qty })));
  });

  test("refuses the rows whose values do not fit or are missing", async () => {
    const { rows, letters } = await results(Order, orders, (s) =>
      s.mapBatch(["qty"], { half: t.int32() }, (table) => {
        const kept = [...(table.getChild("qty") ?? [])].filter((qty) => qty !== 1);
        return tableFromArrays({ half: Float64Array.from(kept, (qty) => qty / 2) });
      }),
    );
    expect(rows).toEqual([{ ...orders[1], half: 10 }]);
    expect(letters.map(([origin, , reason]) => [origin, reason])).toEqual([
      [0, "The function must return one row for each that it is given."],
      [2, expect.stringContaining("half")],
    ]);
  });
});
