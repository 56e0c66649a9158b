import { tableFromArrays } from "apache-arrow";
import fc from "fast-check";
import { type RowOf, t } from "../../src/data/t.ts";
import type { Stream } from "../../src/plan/stream.ts";
import { subflow } from "../../src/plan/subflow.ts";

/** Every step keeps these fields, so that any can follow any other. */
export const shape = { k: t.string(), v: t.int32(), n: t.int64().nullable(), tags: t.list(t.int32()).nullable() };

export type Row = RowOf<typeof shape>;

/** A row in the reference. `parents` is the stack of rows that it was exploded from. */
export interface Item {
  readonly origin: number;
  readonly row: Row;
  readonly parents: readonly Item[];
}

export const LEAVES = [
  "filter",
  "derive",
  "infallible",
  "rekey",
  "rename",
  "flatMap",
  "lookup",
  "mapBatch",
  "spread",
  "dedupeByKey",
  "dedupeByBoth",
] as const;

export type Op =
  | { readonly kind: (typeof LEAVES)[number]; readonly by: number }
  | {
      readonly kind: "split" | "fork";
      readonly by: number;
      readonly left: readonly Op[];
      readonly right: readonly Op[];
    }
  | { readonly kind: "nest" | "subflow"; readonly inner: readonly Op[] };

export function opsOf(leaves: readonly (typeof LEAVES)[number][], depth: number): fc.Arbitrary<Op[]> {
  const by = fc.integer({ min: 2, max: 7 });
  const leaf = fc.record({ kind: fc.constantFrom(...leaves), by });
  if (depth === 0) return fc.array(leaf, { minLength: 1, maxLength: 3 });
  const inner = opsOf(leaves, depth - 1);
  const diamond = fc.record({ kind: fc.constantFrom("split", "fork"), by, left: inner, right: inner });
  const wrapped = fc.record({ kind: fc.constantFrom("nest", "nest", "subflow"), inner });
  return fc.array(fc.oneof({ arbitrary: leaf, weight: 4 }, diamond, wrapped), { minLength: 1, maxLength: 4 });
}

function checked(v: number, by: number): number {
  if (v % 23 === by) throw new Error("unlucky");
  return v;
}

const passes = (v: number, by: number) => checked(v, by) % by !== 1;
const mixed = (v: number, by: number) => (v * by + 3) % 101;
/** Sometimes no int32. */
const derived = (v: number, n: bigint | null, by: number) =>
  v % 29 === by ? 0.5 : mixed(checked(v, by) + Number(n ?? 1n), by);
const keyOf = (v: number, by: number) => `é${v % (by * 9)}`;
const sideOf = (v: number, by: number) => (checked(v, by) % by === 0 ? "left" : "right");
const childOf = (v: number, tag: number) => ({
  v: (v + tag) % 101,
  tags: tag % 5 === 0 ? null : [tag, v].slice(0, tag % 3),
});

function* copies(v: number, by: number) {
  for (let i = 0; i < v % 4; i++) yield { v: checked(mixed(v + i, by), by) };
}

function declareOne(s: Stream<Row>, op: Op, name: string): Stream<Row> {
  const by = "by" in op ? op.by : 0;
  const v = { v: shape.v };
  switch (op.kind) {
    case "filter":
      return s.filter(["v"], (r) => passes(r.v, by), { name });
    case "derive":
      return s.derive(["v", "n"], v, (r) => ({ v: derived(r.v, r.n, by) }), { name });
    case "infallible":
      return s.derive(["k"], { n: shape.n }, (r) => ({ n: r.k.length === by ? null : BigInt(by) }), {
        infallible: true,
      });
    case "rekey":
      return s.derive(["v"], { k: shape.k }, (r) => ({ k: keyOf(r.v, by) }));
    case "rename":
      return s
        .rename({ k: "v", v: "k" })
        .filter(["k"], (r) => passes(r.k, by), { name })
        .rename({ k: "v", v: "k" });
    case "flatMap":
      return s.flatMap(["v"], v, (r) => copies(r.v, by), { name });
    case "lookup": {
      const call = async (r: { v: number }) => {
        if (r.v % 3 === 0) await new Promise(setImmediate);
        return { v: mixed(checked(r.v, by), by) };
      };
      return s.lookup(["v"], v, call, { name, concurrency: by, blame: () => "row" });
    }
    case "mapBatch": {
      const each = (value: number) => mixed(checked(value, by), by);
      return s.mapBatch(["v"], v, (table) => tableFromArrays({ v: table.getChild("v")?.toArray().map(each) }), {
        name,
      });
    }
    case "spread":
      return s.spread();
    case "dedupeByKey":
      return s.dedupe(name, ["k"]);
    case "dedupeByBoth":
      return s.dedupe(name, ["k", "v"]);
    case "split": {
      const { left, right } = s.split(["v"], ["left", "right"], (r) => sideOf(r.v, by), { name });
      return declare(left, op.left, `${name}l`).union(declare(right, op.right, `${name}r`));
    }
    case "fork":
      return declare(s, op.left, `${name}l`).union(declare(s, op.right, `${name}r`));
    case "nest": {
      const children = s
        .explode("tags", { keep: ["k", "v", "n"], as: "tag" })
        .derive(["v", "tag"], { ...v, tags: shape.tags }, (r) => childOf(r.v, r.tag))
        .drop("tag");
      return s.regroup("tags", declare(children, op.inner, name), { item: "v" });
    }
    case "subflow": {
      const flow = subflow(shape, (inside) => declare(inside as never, op.inner, name));
      return s.through(flow, { k: "k", v: "v", n: "n", tags: "tags" });
    }
  }
}

export function declare(stream: Stream<Row>, ops: readonly Op[], name: string): Stream<Row> {
  return ops.reduce((s, op, i) => declareOne(s, op, `${name}.${i}`), stream);
}

function referenceOne(items: readonly Item[], op: Op, name: string, letters: string[]): Item[] {
  const by = "by" in op ? op.by : 0;
  const each = (change: (row: Row) => Partial<Row>[]) =>
    items.flatMap((item) => {
      try {
        const changes = change(item.row);
        if (changes.some(({ v }) => v === 0.5)) throw new Error("no int32");
        return changes.map((changed) => ({ ...item, row: { ...item.row, ...changed } }));
      } catch {
        letters.push(`${item.origin} ${name}`);
        return [];
      }
    });
  const united = (
    left: readonly Item[],
    right: readonly Item[],
    diamond: { left: readonly Op[]; right: readonly Op[] },
  ) =>
    [
      ...reference(left, diamond.left, `${name}l`, letters),
      ...reference(right, diamond.right, `${name}r`, letters),
    ].sort((a, b) => a.origin - b.origin);
  const seen = new Set<string>();
  const first = (key: string) => (seen.size < seen.add(key).size ? [{}] : []);
  switch (op.kind) {
    case "filter":
    case "rename":
      return each(({ v }) => (passes(v, by) ? [{}] : []));
    case "derive":
      return each(({ v, n }) => [{ v: derived(v, n, by) }]);
    case "infallible":
      return each(({ k }) => [{ n: k.length === by ? null : BigInt(by) }]);
    case "rekey":
      return each(({ v }) => [{ k: keyOf(v, by) }]);
    case "flatMap":
      return each(({ v }) => [...copies(v, by)]);
    case "lookup":
    case "mapBatch":
      return each(({ v }) => [{ v: mixed(checked(v, by), by) }]);
    case "spread":
      return [...items];
    case "dedupeByKey":
      return each(({ k }) => first(k));
    case "dedupeByBoth":
      return each(({ k, v }) => first(`${k} ${v}`));
    case "split": {
      const good = each(({ v }) => (sideOf(v, by) ? [{}] : []));
      const side = (wanted: string) => good.filter(({ row }) => sideOf(row.v, by) === wanted);
      return united(side("left"), side("right"), op);
    }
    case "fork":
      return united(items, items, op);
    case "nest": {
      const parents = items.map((item) => ({ ...item }));
      const children = parents.flatMap((parent) =>
        (parent.row.tags ?? []).map((tag) => {
          const child = { origin: parent.origin, row: { ...parent.row, ...childOf(parent.row.v, tag) }, parents: [] };
          return { ...child, parents: [parent, child] };
        }),
      );
      const done = reference(children, op.inner, name, letters);
      return parents.map((parent) => {
        const own = children.filter((child) => child.parents[0] === parent);
        const tags = own.flatMap((child) =>
          done.filter((item) => item.parents[1] === child.parents[1]).map(({ row }) => row.v),
        );
        return { ...parent, row: { ...parent.row, tags: parent.row.tags && tags } };
      });
    }
    case "subflow":
      return reference(items, op.inner, name, letters);
  }
}

/** What the steps give, worked out on plain arrays. Dead letters go to `letters`, as origin and step. */
export function reference(
  items: readonly Item[],
  ops: readonly Op[],
  name: string,
  letters: string[],
): readonly Item[] {
  return ops.reduce((rest, op, i) => referenceOne(rest, op, `${name}.${i}`, letters), items);
}
