import type { Field, Schema } from "../../data/types.ts";
import { valueReader } from "../../data/values.ts";
import { fieldOf, indexOf, misuse, typeText } from "../../plan/fields.ts";
import { rowMaker } from "../user-code.ts";
import type { Aggregate, Cell } from "./aggregate.ts";
import { SideValue, valueWriter } from "./fold.ts";
import { comparing } from "./order.ts";

const MAX_TOP = 1000;

type Item = Record<string, unknown>;

export interface TopOptions<Keep extends string> {
  /** More fields for each item. */
  readonly keep?: readonly Keep[];
  /** `asc` takes the least values. Default: `desc`. */
  readonly order?: "asc" | "desc";
}

/** The type of a list of records that have these fields. */
export function listOf(schema: Schema, names: readonly string[]) {
  const fields = names.map((name) => fieldOf(schema, name));
  const required = { nullable: false, optional: false };
  const item: Field = { name: "item", type: { kind: "record", fields }, ...required };
  const list: Field = { name: "top", type: { kind: "list", item }, ...required };
  return { fields, item, list };
}

/** The `n` rows with the greatest values of `by`, as a list of records, best first. Of equal ones the earlier wins. */
export function top<const By extends string, const Keep extends string = never>(
  n: number,
  by: By,
  { keep = [], order = "desc" }: TopOptions<Keep> = {},
): Aggregate<NoInfer<By | Keep>, { rows: NoInfer<By | Keep> }> {
  if (!Number.isInteger(n) || n < 1 || n > MAX_TOP) throw misuse(`top takes from 1 to ${MAX_TOP} rows, not ${n}.`);
  if (order !== "asc" && order !== "desc") throw misuse('The order of top is "asc" or "desc".');
  const reads = [...new Set([by, ...keep])];
  return {
    reads,
    bind(schema) {
      const { fields, item, list } = listOf(schema, reads);
      const compare = comparing("top", fields[0]);
      const rank = (a: unknown, b: unknown) => (order === "asc" ? compare(a, b) : compare(b, a));
      return {
        text: `top(${n} by ${by} ${order}, of ${typeText(item.type)})`,
        result: list,
        bytes: 8,
        create(input, offset) {
          const items = new SideValue<Item[]>(list, offset);
          // The last value of a full list turns most rows away without reading the list.
          const bar = new SideValue<unknown>(fields[0], offset + 4);
          const [read, make, write] = [valueReader(fields[0]), rowMaker(input, reads), valueWriter()];
          const offer = (cell: Cell, more: Item[]) => {
            const best = [...(items.get(cell) ?? []), ...more].sort((a, b) => rank(a[by], b[by])).slice(0, n);
            items.set(cell, best);
            if (best.length === n) bar.set(cell, best[n - 1][by]);
          };
          return {
            adder(batch) {
              const column = batch.columns[indexOf(input, by)];
              return (cell, row) => {
                if (column.gaps?.[row]) return;
                const worst = bar.get(cell);
                if (worst === undefined || rank(read(column, row), worst) < 0) offer(cell, [make(batch.columns, row)]);
              };
            },
            merge: (into, from) => offer(into, items.get(from) ?? []),
            write: (cell, writer, row) => write(writer, row, items.get(cell) ?? []),
            drop(cell) {
              items.drop(cell);
              bar.drop(cell);
            },
          };
        },
      };
    },
  };
}
