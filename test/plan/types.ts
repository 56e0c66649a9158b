// Compiled by types.test.ts and never run.
import { expectTypeOf } from "vitest";
import { type Infer, type Stream, subflow, t } from "../../src/index.ts";

const Order = t.record({
  id: t.int64(),
  sku: t.string(),
  qty: t.int32(),
  at: t.timestamp(),
  note: t.string().optional(),
  lines: t.list(t.record({ part: t.string(), tags: t.list(t.string()).nullable() })),
});

declare const all: Stream<Infer<typeof Order>>;
const orders = all.select("id", "sku", "qty");
expectTypeOf(orders.row).toEqualTypeOf<{ id: bigint; sku: string; qty: number }>();

all.filter(["qty", "note"], (o) => {
  expectTypeOf(o).toEqualTypeOf<{ readonly qty: number; readonly note?: string | undefined }>();
  return true;
});
// @ts-expect-error misspelt
orders.filter(["qyt"], () => true);
// @ts-expect-error not named
orders.filter(["qty"], (o) => o.sku === "");
// @ts-expect-error none named
orders.filter([], (o) => o.qty > 0);
// @ts-expect-error an annotation names nothing
orders.filter(["qty"], (o: { qty: number; sku: string }) => o.sku === "");
// @ts-expect-error no boolean
orders.filter(["qty"], (o) => o.qty);
// @ts-expect-error dropped
orders.drop("qty").filter(["qty"], () => true);

const bulk = orders.derive(["qty"], { bulk: t.bool(), qty: t.string() }, (o) => ({ bulk: o.qty > 9, qty: "" }));
expectTypeOf(bulk.row).toEqualTypeOf<{ id: bigint; sku: string; bulk: boolean; qty: string }>();
// @ts-expect-error an int64 is a bigint
orders.derive(["qty"], { n: t.int64() }, (o) => ({ n: o.qty }));
// @ts-expect-error misspelt result
orders.derive(["qty"], { bulk: t.bool() }, () => ({ blk: true }));
// @ts-expect-error not nullable
orders.derive([], { bulk: t.bool() }, () => ({ bulk: null }));
// @ts-expect-error async
orders.derive([], { bulk: t.bool() }, async () => ({ bulk: true }));

expectTypeOf(orders.rename({ qty: "n" }).row).toEqualTypeOf<{ id: bigint; sku: string; n: number }>();
// @ts-expect-error misspelt
orders.rename({ qty: "n", skew: "s" });
// @ts-expect-error misspelt
orders.select("id", "skew");
// @ts-expect-error misspelt
orders.drop("skew");

const letters = orders.flatMap(["sku"], { letter: t.string() }, (o) => [...o.sku].map((letter) => ({ letter })));
expectTypeOf(letters.row.letter).toEqualTypeOf<string>();
// @ts-expect-error no iterable
orders.flatMap(["sku"], { letter: t.string() }, (o) => ({ letter: o.sku }));

expectTypeOf(orders.lookup(["id"], { n: t.int64() }, async (o) => ({ n: o.id })).row.n).toEqualTypeOf<bigint>();
// @ts-expect-error not named
orders.lookup(["id"], { n: t.int32() }, async (o) => ({ n: o.qty }));
// @ts-expect-error misspelt
orders.mapBatch(["qyt"], {}, (table) => table);

const { small, large } = orders.split(["qty"], ["small", "large"], (o) => (o.qty > 9 ? "large" : "small"));
expectTypeOf(small.union(large, orders).row).toEqualTypeOf<typeof orders.row>();
// @ts-expect-error no such branch
orders.split(["qty"], ["small", "large"], () => "medium");
const blank = orders.derive([], { sku: t.string().nullable() }, () => ({ sku: null }));
expectTypeOf(orders.union(blank).row.sku).toEqualTypeOf<string | null>();
// @ts-expect-error a field too few
orders.union(orders.drop("qty"));
// @ts-expect-error a field too many
orders.union(letters);
// @ts-expect-error another type
orders.union(bulk.drop("bulk"));

const lines = all.explode("lines", { keep: ["id"], index: "n" });
expectTypeOf(lines.row).toEqualTypeOf<{ id: bigint; part: string; tags: string[] | null; n: number }>();
const tags = lines.explode("tags", { as: "tag" });
expectTypeOf(tags.row).toEqualTypeOf<{ tag: string }>();
expectTypeOf(lines.explode("tags").row).toEqualTypeOf<{ tags: string }>();
expectTypeOf(lines.regroup("tags", tags).row.tags).toEqualTypeOf<{ tag: string }[] | null>();
expectTypeOf(all.regroup("lines", lines, { item: "n" }).row.lines).toEqualTypeOf<number[]>();
// @ts-expect-error no list
all.explode("sku");
// @ts-expect-error not kept
lines.filter(["sku"], () => true);

const big = subflow({ amount: t.int32() }, (s) => {
  // @ts-expect-error the caller's
  s.filter(["sku"], () => true);
  return s.derive(["amount"], { big: t.bool() }, (r) => ({ big: r.amount > 9 })).select("big");
});
expectTypeOf(orders.through(big, { amount: "qty" }).row).toEqualTypeOf<{ id: bigint; sku: string; big: boolean }>();
expectTypeOf(orders.through(big, { amount: "qty", big: "many" }).row.many).toEqualTypeOf<boolean>();
const same = subflow({ amount: t.int32() }, (s) => s.filter(["amount"], (r) => r.amount > 0));
expectTypeOf(orders.through(same, { amount: "qty" }).row).toEqualTypeOf<typeof orders.row>();
// @ts-expect-error another type
orders.through(big, { amount: "sku" });
// @ts-expect-error not bound
orders.through(big, {});
// @ts-expect-error misspelt
orders.through(big, { amount: "qty", bgi: "many" });

expectTypeOf(orders.dedupe("once", ["id"]).row).toEqualTypeOf<typeof orders.row>();
// @ts-expect-error misspelt
orders.dedupe("once", ["di"]);
// @ts-expect-error misspelt
orders.keyBy("skew");
all.eventTime("at", { lateness: "5s" });
// @ts-expect-error no time
all.eventTime("sku", { lateness: "5s" });
