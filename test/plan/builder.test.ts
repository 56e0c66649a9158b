import { expect, test } from "vitest";
import { json } from "../../src/data/formats/json/json.ts";
import { t } from "../../src/data/t.ts";
import { pipeline } from "../../src/plan/pipeline.ts";
import type { Stream } from "../../src/plan/stream.ts";
import { subflow } from "../../src/plan/subflow.ts";
import { MemorySink, MemorySource } from "../../src/testing/index.ts";
import { results, trial } from "./running.ts";

const Order = t.record({ id: t.int64(), sku: t.string(), qty: t.int32(), lines: t.list(t.record({ id: t.int32() })) });
type Orders = Stream<typeof Order.value>;
type Steps = (stream: Orders) => Pick<Orders, "to"> | undefined;

const options = { workers: 1, optimize: false };
const idsOf = (steps: Steps) =>
  trial(Order, steps)
    .program.plan(undefined, options)
    .nodes.map(({ id }) => id);
const usage = (message: string) =>
  expect.objectContaining({ kind: "usage", message: expect.stringContaining(message) });

const firsts = subflow({ key: t.string() }, (s) => s.dedupe("seen", ["key"]));
const flagged = subflow({ n: t.int32() }, (s) => s.derive(["n"], { sku: t.bool() }, (r) => ({ sku: r.n > 1 })));

test("ids survive inserting other steps, even of the same kind on the same fields", () => {
  const rest = (s: Orders) =>
    s
      .filter(["qty"], (o) => o.qty > 0)
      .dedupe("once", ["id"])
      .select("id");
  const before = idsOf(rest);
  const after = idsOf((s) => rest(s.filter(["qty"], (o) => o.qty < 100).spread()));
  expect(after).toEqual([before[0], expect.any(String), "spread()", ...before.slice(1)]);
  expect(before).toEqual([
    "memory:input",
    expect.stringMatching(/^filter\(qty\)#\w{4}$/),
    "once",
    "select(id)",
    "memory:out",
  ]);
});

test("steps that are alike in everything still get ids of their own", () => {
  expect(idsOf((s) => s.spread().spread())).toEqual(["memory:input", "spread()", "spread()~2", "memory:out"]);
});

test.for<[string, Steps]>([
  [
    'There is no field "qyt" here. The fields are: "id", "sku", "qty", "lines".',
    (s) => s.filter(["qyt" as never], () => true),
  ],
  ['There is no field "qty"', (s) => s.select("id").drop("qty" as never)],
  ['There is no field "x"', (s) => s.rename({ x: "y" } as never)],
  ['two fields would be named "sku"', (s) => s.rename({ id: "sku" })],
  ["filter takes the names of the fields", (s) => s.filter((() => true) as never, undefined as never)],
  ['Field "n" has no type', (s) => s.derive([], { n: t.int32 as never }, () => ({}) as never)],
  ['Two steps are named "once"', (s) => s.dedupe("once", ["id"]).dedupe("once", ["sku"])],
  ['Two steps are named "once"', (s) => s.filter([], () => true, { name: "once" }).dedupe("once", ["sku"])],
  ["needs a name", (s) => s.dedupe("", ["id"])],
  ["needs a name", (s) => s.dedupe(undefined as never, ["id"])],
  ["the fields of its key", (s) => s.dedupe("once", [])],
  ["writes nothing", () => undefined],
  ["to takes a target", (s) => void s.to("orders" as never)],
  ['not all have "qty"', (s) => s.union(s.drop("qty") as never)],
  ['type of "id": int64 and string', (s) => s.union(s.rename({ id: "sku", sku: "id" }) as never)],
  ["each once", (s) => s.split([], ["a", "a"], () => "a").a],
  ["concurrency", (s) => s.lookup([], {}, async () => ({}), { concurrency: 0 })],
  ["is not a duration", (s) => s.lookup([], {}, async () => ({}), { timeout: "10" })],
  ['"sku" is of type string', (s) => s.explode("sku" as never)],
  ['two fields named "id"', (s) => s.explode("lines", { keep: ["id"] })],
  ["on the very stream", (s) => s.spread().regroup("lines", s.explode("lines"))],
  [
    "cannot tell each child's parent",
    (s) => s.regroup("lines", s.explode("lines").union(s.select("qty").rename({ qty: "id" }))),
  ],
  ['needs a field for "key"', (s) => s.through(firsts, {} as never)],
  ['takes "key" as string, but "id" is int64', (s) => s.through(firsts, { key: "id" } as never)],
  ['neither takes nor gives "kye"', (s) => s.through(firsts, { key: "sku", kye: "x" } as never)],
  ['gives a field "sku", which the stream has already', (s) => s.through(flagged, { n: "qty" })],
  [
    "Give each use of the sub-flow its own name",
    (s) => s.through(firsts, { key: "sku" }).through(firsts, { key: "sku" }),
  ],
])("a wrong program is refused: %s", ([message, steps]) => {
  expect(() => idsOf(steps)).toThrow(usage(message));
});

test("a source is refused if it is read twice, or if a metadata field has the name of a record's", () => {
  const source = new MemorySource({ format: json(Order) });
  const out = new MemorySink().table("out");
  const twice = pipeline("twice", (p) => p.from(source).union(p.from(source)).to(out));
  expect(() => twice.plan(undefined, options)).toThrow(usage("Source memory:input is read twice"));
  Object.assign(source, { metadata: [t.int64().field("id")] });
  const clash = pipeline("clash", (p) => p.from(source).to(out));
  expect(() => clash.plan(undefined, options)).toThrow(usage('two fields named "id"'));
});

test("an async pipeline function is refused", () => {
  expect(() => pipeline("late", async () => {}).plan(undefined, options)).toThrow(usage("is async"));
});

test("a source with no fields yet plans, straight into its sink", () => {
  const { nodes } = trial(t.record({}), (s) => s).program.plan(undefined, { workers: 4, optimize: true });
  expect(nodes).toMatchObject([{ outputs: [[]] }, { kind: "sink", route: { kind: "local" } }]);
});

test("a sub-flow keeps a state for each use, and cannot touch the caller's other fields", async () => {
  const Pair = t.record({ key: t.int32(), a: t.string(), b: t.string(), size: t.bool() });
  const measured = subflow({ text: t.string() }, (s) =>
    s
      .through(firsts, { key: "text" })
      .derive(["text"], { size: t.int32(), key: t.bool() }, (r) => ({ size: r.text.length, key: true }))
      .select("text", "size"),
  );
  const pairs = [
    { key: 1, a: "x", b: "yy", size: true },
    { key: 2, a: "x", b: "z", size: true },
    { key: 3, a: "yy", b: "x", size: false },
    { key: 4, a: "w", b: "x", size: true },
  ];
  const { rows } = await results(
    Pair,
    pairs,
    (s) =>
      s
        .through(measured, { text: "a", size: "as" }, { name: "a" })
        .through(measured, { text: "b", size: "bs" }, { name: "b" }),
    { workers: 3 },
  );
  expect(rows).toEqual([
    { ...pairs[0], as: 1, bs: 2 },
    { ...pairs[2], as: 2, bs: 1 },
  ]);
});

test("a sub-flow's state is refused when it is bound to another field", async () => {
  let key: "a" | "b" = "a";
  const tried = trial(t.record({ a: t.string(), b: t.string() }), (s) => s.through(firsts, { key }, { name: "use" }), [
    { a: "1", b: "2" },
  ]);
  expect(await tried.run()).toMatchObject({ kind: "done" });
  key = "b";
  expect(await tried.run()).toMatchObject({
    kind: "conflict",
    conflicts: [{ what: expect.stringContaining("key = b") }],
  });
});
