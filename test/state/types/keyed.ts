import { expectTypeOf } from "vitest";
import { avg, count, first, listState, max, type Stream, sum, t, top, tumbling } from "../../../src/index.ts";

declare const orders: Stream<{ id: bigint; sku?: string; qty: number; price: string | null; at: bigint }>;
declare const products: Stream<{ code: string; name: string }>;
const windowed = orders.eventTime("at").keyBy("sku").window(tumbling("1m"));

const totals = windowed.aggregate("w", {
  n: count(),
  units: sum("qty", { as: "int64" }),
  ids: sum("id"),
  takings: sum("price"),
  mean: avg("qty"),
  latest: max("at"),
  opening: first("price"),
  best: top(3, "qty", { keep: ["id"] }),
});
expectTypeOf(totals.row).toEqualTypeOf<{
  sku: string | null;
  window_start: bigint;
  window_end: bigint;
  n: bigint;
  units: bigint;
  ids: bigint;
  takings: string | null;
  mean: number;
  latest: bigint;
  opening: string | null;
  best: { qty: number; id: bigint }[];
}>();

const named = orders.select("id", "sku").keyBy("sku").joinTable("j", products.keyBy("code"), { kind: "left" });
expectTypeOf(named.row).toEqualTypeOf<{ id: bigint; sku?: string; name: string | null }>();

const processed = orders.keyBy("id").process("p", {
  reads: ["qty"],
  writes: { n: t.int32() },
  state: { seen: listState(t.int32()) },
  onRow(order, { key, state, emit }) {
    expectTypeOf(key.id).toEqualTypeOf<bigint>();
    state.seen.push(order.qty);
    emit({ n: state.seen.length });
    // @ts-expect-error: not named in reads
    order.price;
    // @ts-expect-error: not the type of the items
    state.seen.push("one");
    // @ts-expect-error: not declared
    state.other;
    // @ts-expect-error: misspelt
    emit({ m: 1 });
  },
});
expectTypeOf(processed.row).toEqualTypeOf<{ id: bigint; n: number }>();

// @ts-expect-error: misspelt
orders.keyBy("sk");
// @ts-expect-error: not a time
orders.eventTime("qty");
// @ts-expect-error: misspelt
windowed.aggregate("w", { units: sum("qyt") });
// @ts-expect-error: misspelt
windowed.aggregate("w", { n: count("qyt") });
// @ts-expect-error: misspelt
windowed.aggregate("w", { best: top(3, "qty", { keep: ["di"] }) });
// @ts-expect-error: a window's results do not have it
totals.filter(["qty"], () => true);
