import { valueReader } from "../../data/values.ts";
import { indexOf, typeText } from "../../plan/fields.ts";
import { StoredList } from "../../state/collections.ts";
import { valueCodec } from "../../state/value-codec.ts";
import { Words } from "../../state/words.ts";
import { rowMaker } from "../user-code.ts";
import { type Aggregate, type Cell, skippingGaps } from "./aggregate.ts";
import { SideValue, valueWriter } from "./fold.ts";
import { comparing } from "./order.ts";
import { listOf, type TopOptions } from "./top.ts";

/** All the rows that share the greatest value of `by`, as a list of records, in order of arrival. */
export function maxRows<const By extends string, const Keep extends string = never>(
  by: By,
  { keep = [] }: Pick<TopOptions<Keep>, "keep"> = {},
): Aggregate<NoInfer<By | Keep>, { rows: NoInfer<By | Keep> }> {
  const reads = [...new Set([by, ...keep])];
  return {
    reads,
    bind(schema) {
      const { fields, item, list } = listOf(schema, reads);
      const compare = comparing("maxRows", fields[0]);
      return {
        text: `maxRows(${by}, of ${typeText(item.type)})`,
        result: list,
        bytes: 8,
        create(input, offset) {
          const greatest = new SideValue<unknown>(fields[0], offset + 4);
          // Each row is an entry of its own, so that any number of ties costs no more for each.
          const stored = new StoredList();
          const [codec, words] = [valueCodec(item), new Words()];
          const [read, make, write] = [valueReader(fields[0]), rowMaker(input, reads), valueWriter()];
          const rowsIn = (cell: Cell) => stored.seek(cell.table, cell.key, offset);
          const itemsIn = (cell: Cell) =>
            Array.from({ length: rowsIn(cell).size }, (_, index) => {
              const at = cell.table.valueAt(stored.at(index));
              return codec.read(cell.table.view, at);
            });
          /** Whether rows of this value belong in the cell. A greater value empties it. */
          const admits = (cell: Cell, value: unknown) => {
            const held = greatest.get(cell);
            const order = held === undefined ? 1 : compare(value, held);
            if (order <= 0) return order === 0;
            rowsIn(cell).cut(0);
            greatest.set(cell, value);
            return true;
          };
          const add = (cell: Cell, row: unknown) => rowsIn(cell).push(codec.push(words.cut(), row));
          return {
            adder({ columns }) {
              const column = columns[indexOf(input, by)];
              return skippingGaps(column.gaps, (cell, row) => {
                if (admits(cell, read(column, row))) add(cell, make(columns, row));
              });
            },
            merge(into, from) {
              const value = greatest.get(from);
              if (value !== undefined && admits(into, value)) for (const row of itemsIn(from)) add(into, row);
            },
            write: (cell, writer, row) => write(writer, row, itemsIn(cell)),
            drop(cell) {
              rowsIn(cell).cut(0);
              greatest.drop(cell);
            },
          };
        },
      };
    },
  };
}
