import { t } from "../../src/data/t.ts";
import { count } from "../../src/operators/aggregates/count.ts";
import { sum } from "../../src/operators/aggregates/sum.ts";
import { listState, mapState, valueState } from "../../src/operators/process-state.ts";

export const Order = t.record({ id: t.int32(), sku: t.string(), qty: t.int32(), at: t.timestamp() });
export const second = (n: number) => new Date(Date.UTC(2024, 0, 1, 0, 0, n)).toISOString();
export const orders = (length: number) =>
  Array.from({ length }, (_, id) => ({ id, sku: `s${id % 3}`, qty: (id % 5) + 1, at: second(id) }));

export const totals = { orders: count(), units: sum("qty") };
export const remembering = {
  reads: ["id", "qty"],
  writes: { n: t.int32() },
  state: { last: valueState(t.int32()), ids: listState(t.int32()), seen: mapState(t.int32(), t.bool()) },
  onRow({ id, qty }, { state, emit }) {
    state.last.set(id);
    state.ids.push(id);
    state.seen.set(qty, true);
    emit({ n: state.ids.length });
  },
};
