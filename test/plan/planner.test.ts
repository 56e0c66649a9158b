import { describe, expect, test } from "vitest";
import { count, sum, t, top, tumbling } from "../../src/index.ts";
import { explain } from "../../src/plan/explain.ts";
import { namesOf } from "../../src/plan/fields.ts";
import type { OperatorNode, PlanOptions } from "../../src/plan/plan.ts";
import type { Stream } from "../../src/plan/stream.ts";
import { subflow } from "../../src/plan/subflow.ts";
import type { MemorySink } from "../../src/testing/index.ts";
import { results, trial } from "./running.ts";

const Order = t.record({ id: t.int64(), sku: t.string(), qty: t.int32(), at: t.timestamp(), tags: t.list(t.string()) });
type Orders = Stream<typeof Order.value>;
type Steps = (stream: Orders, sink: MemorySink) => Pick<Orders, "to"> | undefined;

const nodesOf = (steps: Steps, options: Partial<PlanOptions> = {}) =>
  trial(Order, steps).program.plan(undefined, { workers: 4, optimize: true, ...options }).nodes as OperatorNode[];

/** Each exchange, as its route and the fields that cross. */
function exchangesOf(steps: Steps, options?: Partial<PlanOptions>): string[] {
  const nodes = nodesOf(steps, options);
  return nodes.flatMap(({ route, inputs }) => {
    if (!route || route.kind === "local") return [];
    const name = route.kind === "key" ? `key(${route.fields})` : route.kind;
    return inputs.map(({ node, output }) => `${name}: ${namesOf(nodes[node].outputs[output])}`);
  });
}

const keyExchanges = (...given: Parameters<typeof exchangesOf>) =>
  exchangesOf(...given).flatMap((exchange) => (exchange.startsWith("key") ? exchange.split(":")[0] : []));

const orders = [1, 0, 2, 0].map((qty, id) => ({ id, sku: `s${id}`, qty, at: "2024-01-01T00:00:00Z", tags: [] }));

const timed = (s: Orders) => s.eventTime("at", { lateness: "5s", name: "clock" });

const perMinute = <Row extends { sku: string; qty: number }>(s: Stream<Row>) =>
  s
    .keyBy("sku")
    .window(tumbling("1m"))
    .aggregate("per-sku", { orders: count(), units: sum("qty") });

const sales: Steps = (s, sink) => {
  const good = timed(s)
    .filter(["qty"], (o) => o.qty > 0, { name: "sold" })
    .derive(["qty"], { bulk: t.bool() }, (o) => ({ bulk: o.qty >= 10 }), { name: "size" });
  good.select("id", "bulk").rename({ id: "order" }).to(sink.table("orders"));
  return perMinute(good);
};

describe("fields", () => {
  const steps: Steps = (s) =>
    s
      .filter(["qty"], (o) => o.qty > 0)
      .dedupe("once", ["sku"])
      .select("id");

  test("only those that are used are decoded, and each is dropped after its last use", () => {
    expect(namesOf(nodesOf(steps)[0].outputs[0])).toEqual(["id", "sku", "qty"]);
    expect(exchangesOf(steps)).toEqual(["key(sku): id,sku", "owner: id"]);
  });

  test("all are kept with the planner off", () => {
    expect(exchangesOf(steps, { optimize: false })).toEqual(["key(sku): id,sku,qty,at,tags", "owner: id"]);
  });

  test("flatMap does not repeat what only it reads", () => {
    const [, node] = nodesOf((s) => s.flatMap(["tags"], { n: t.int32() }, () => []).select("id", "n"));
    expect(namesOf(node.outputs[0])).toEqual(["id", "n"]);
  });
});

describe("filters", () => {
  const inverse =
    (infallible: boolean, calls: number[]): Steps =>
    (s) =>
      s
        .derive(["qty"], { per: t.int32() }, (o) => ({ per: calls.push(o.qty) && 2 / o.qty }), { infallible })
        .rename({ qty: "n" })
        .filter(["n"], (o) => o.n !== 0);

  test("go before a rename and an infallible derive", async () => {
    const calls: number[] = [];
    const { rows } = await results(Order, orders, inverse(true, calls));
    expect(rows).toMatchObject([{ per: 2 }, { per: 1 }]);
    expect(calls).toEqual([1, 2]);
  });

  test("stay after a derive that may refuse rows", async () => {
    const { letters } = await results(Order, orders, inverse(false, []));
    expect(letters.map(([origin]) => origin)).toEqual([1, 3]);
  });

  test("go into each side of a union, under their own name", async () => {
    const steps: Steps = (s) =>
      s.union(s.dedupe("once", ["id"])).filter(["qty"], (o) => o.qty > 0 || (0 as never), { name: "f" });
    const nodes = nodesOf(steps);
    const union = nodes.find((node) => node.inputs?.length === 2);
    expect(union?.inputs.map(({ node }) => nodes[node].step)).toEqual(["f", "f"]);
    const { letters } = await results(Order, orders, steps);
    expect(letters.map(([origin, step]) => `${origin}${step}`).sort()).toEqual(["1f", "1f", "3f", "3f"]);
  });

  test("stay after state, and after a step that feeds others too", () => {
    const ids = nodesOf((s, sink) => {
      const named = s.dedupe("once", ["id"]).rename({ qty: "n" });
      named.to(sink.table("all"));
      return named.filter(["id"], (o) => o.id > 0n, { name: "f" });
    }).map(({ id }) => id);
    expect(ids).toEqual(["memory:input", "once", "rename(qty -> n)", "memory:all", "f", "memory:out"]);
  });
});

test("a chain of filters, derives and projections is one step, whose functions take turns on each row", async () => {
  const calls: string[] = [];
  const steps: Steps = (s) =>
    s
      .filter(["sku"], (o) => calls.push(`a ${o.sku}`) > 0)
      .derive(["sku"], { x: t.string() }, (o) => ({ x: o.sku }))
      .rename({ x: "y" })
      .filter(["y"], (o) => calls.push(`b ${o.y}`) > 0)
      .select("y");
  expect(nodesOf(steps).map(({ kind }) => kind)).toEqual(["source", "operator", "sink"]);
  await results(Order, orders.slice(0, 2), steps);
  expect(calls).toEqual(["a s0", "b s0", "a s1", "b s1"]);
});

describe("exchanges", () => {
  const firsts = subflow({ key: t.string() }, (s) => s.filter(["key"], (r) => r.key !== "").dedupe("seen", ["key"]));
  const twice: Steps = (s, sink) => {
    s.through(firsts, { key: "sku" }, { name: "a" }).to(sink.table("a"));
    return s.filter(["qty"], (o) => o.qty > 0).through(firsts, { key: "sku" }, { name: "b" });
  };

  test("one worker has none", () => {
    for (const optimize of [true, false]) expect(exchangesOf(sales, { workers: 1, optimize })).toEqual([]);
  });

  test("none is made for rows that are partitioned so already, also under another name", () => {
    const steps: Steps = (s) => s.dedupe("a", ["sku"]).rename({ sku: "code" }).dedupe("b", ["code"]);
    expect(keyExchanges(steps)).toEqual(["key(sku)"]);
    expect(keyExchanges(steps, { optimize: false })).toEqual(["key(sku)", "key(code)"]);
  });

  test("one is made for a key that was written anew, or has its fields in another order", () => {
    const anew: Steps = (s) =>
      s
        .dedupe("a", ["sku"])
        .derive([], { sku: t.string() }, () => ({ sku: "" }))
        .dedupe("b", ["sku"]);
    expect(keyExchanges(anew)).toEqual(["key(sku)", "key(sku)"]);
    expect(keyExchanges((s) => s.dedupe("a", ["sku", "id"]).dedupe("b", ["id", "sku"]))).toHaveLength(2);
  });

  test("one that two sub-flows need is hoisted out of both", async () => {
    expect(keyExchanges(twice, { optimize: false })).toEqual(["key(key)", "key(key)"]);
    expect(keyExchanges(twice)).toEqual(["key(sku)"]);
    const { rows, sink } = await results(Order, [...orders, ...orders], twice, { workers: 4 });
    expect([sink.rows("a"), rows].map((table) => table.map(({ sku }) => sku))).toEqual([
      ["s0", "s1", "s2", "s3"],
      ["s0", "s2"],
    ]);
  });

  test("one that would save nothing stays after the filter", () => {
    const nodes = nodesOf((s) => s.filter(["qty"], (o) => o.qty > 0).dedupe("once", ["sku"]));
    expect(nodes.find(({ route }) => route?.kind === "key")?.id).toBe("once");
  });

  test("children are spread only for work, and by key if that comes next", () => {
    const tags = (s: Orders) => s.explode("tags").filter(["tags"], (r) => r.tags !== "");
    expect(exchangesOf((s) => s.explode("tags"))).toEqual([]);
    expect(exchangesOf(tags)).toEqual(["spread: tags", "owner: tags"]);
    expect(exchangesOf((s) => tags(s).dedupe("once", ["tags"]))).toEqual(["key(tags): tags", "owner: tags"]);
  });

  test("work after a step that runs in one worker goes back to all of them", () => {
    const nodes = nodesOf((s) => timed(s).filter(["qty"], (o) => o.qty > 0, { name: "f" }));
    expect(nodes.find(({ id }) => id === "f")?.route).toEqual({ kind: "owner" });
  });

  test("an aggregate combines before its exchange, unless it has none", () => {
    expect(
      nodesOf(sales)
        .filter(({ step }) => step === "per-sku")
        .map(({ route }) => route.kind),
    ).toEqual(["local", "key"]);
    expect(nodesOf(sales, { workers: 1 }).filter(({ step }) => step === "per-sku")).toHaveLength(1);
    expect(
      nodesOf((s) => perMinute(timed(s).dedupe("once", ["sku"]))).filter(({ step }) => step === "per-sku"),
    ).toHaveLength(1);
  });

  test("rows that were repeated while apart meet before they part again", () => {
    const steps: Steps = (s) =>
      s
        .dedupe("a", ["id"])
        .flatMap([], { sku: t.string() }, () => [])
        .dedupe("b", ["sku"])
        .select("sku");
    expect(exchangesOf(steps)).toEqual(["key(id): id", "owner: sku", "key(sku): sku", "owner: sku"]);
  });

  test("signatures depend on neither the planner nor the workers", () => {
    for (const steps of [sales, twice]) {
      const signatures = (options: PlanOptions) =>
        Object.fromEntries(
          nodesOf(steps, options).flatMap(({ id, signature }) => (signature ? [[id, signature]] : [])),
        );
      const plain = signatures({ workers: 1, optimize: false });
      expect(Object.keys(plain)).toHaveLength(2);
      for (const workers of [1, 3]) expect(signatures({ workers, optimize: true })).toEqual(plain);
    }
  });
});

test.for([1, 3].flatMap((workers) => [true, false].map((optimize) => ({ workers, optimize }))))(
  "a window's results, which have no origin, can be exploded, regrouped and refused with %o",
  async (options) => {
    const best = subflow({ key: t.string(), n: t.int32() }, (s) =>
      s
        .keyBy("key")
        .window(tumbling("1m"))
        .aggregate("best", { top: top(2, "n") }),
    );
    const rows = Array.from({ length: 60 }, (_, id) => ({ ...orders[0], id, sku: `s${id % 6}`, qty: id }));
    const tried = await results(
      Order,
      rows,
      (s) => {
        const windows = timed(s).through(best, { key: "sku", n: "qty" });
        const kept = windows.explode("top").filter(["n"], (r) => (r.n === 59 ? (0 as never) : r.n > 50), { name: "f" });
        return windows.regroup("top", kept, { item: "n" }).select("sku", "top");
      },
      { ...options, drain: true },
    );
    expect(tried.rows.map(({ sku, top }) => `${sku} ${top}`).sort()).toEqual([
      "s0 54",
      "s1 55",
      "s2 56",
      "s3 57,51",
      "s4 58,52",
      "s5 53",
    ]);
    expect(tried.sink.deadLetters.map(({ step, payload }) => `${step} ${Buffer.from(payload)}`)).toEqual([
      expect.stringMatching(/^f .*"n":59/),
    ]);
  },
);

describe("explain", () => {
  test("shows both plans and each field's lineage", () => {
    const text = explain(trial(Order, sales).program, undefined, { workers: 2 });
    const [written, planned] = text.split("After planning");
    expect(written).not.toContain("skips");
    expect(planned).toContain("skips: tags");
    expect(planned).toMatch(/one loop of.*\n +- filter sold\n +- derive size\n/);
    expect(planned).toContain("exchange by sku");
    expect(planned).toContain("  id: born in memory:input\n    written to memory:orders as order\n");
    expect(planned).toMatch(/ {2}qty: born in memory:input\n {4}read by sold, size, per-sku\n {4}then dropped\n/);
    expect(planned).toContain("  bulk: born in size, from qty\n");
    expect(planned).toContain("  tags: born in memory:input\n    never used\n");
  });

  test("keeps a name from acting as markup or on a terminal", () => {
    const { program } = trial(Order, (s) => s.rename({ sku: '"]\n<b>|\x1b[2J' }));
    const chart = explain(program, undefined, { format: "mermaid" });
    expect(chart).toMatch(/^flowchart TD\n {2}subgraph before/);
    expect(chart).toContain("#34;#93;#92;x0a#60;b#62;#124;#92;x1b#91;2J");
    expect(explain(program, undefined)).not.toContain("\x1b");
  });
});
