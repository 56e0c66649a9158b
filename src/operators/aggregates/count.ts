import type { Field } from "../../data/types.ts";
import { fieldOf, indexOf } from "../../plan/fields.ts";
import { StoredMap } from "../../state/collections.ts";
import { encoder } from "../../state/encode.ts";
import { Words } from "../../state/words.ts";
import { writeInteger } from "../keyed.ts";
import { type Aggregate, addCount, type Cell, callText, skippingGaps } from "./aggregate.ts";

const COUNT: Omit<Field, "name"> = { type: { kind: "int64" }, nullable: false, optional: false };

/** The number of rows or, given a field, of those that have a value in it. */
export function count<const F extends string = never>(field?: F): Aggregate<NoInfer<F>, { is: bigint }> {
  const reads = field === undefined ? [] : [field];
  return {
    reads,
    bind: (schema) => ({
      text: callText("count", schema, ...reads),
      result: COUNT,
      bytes: 8,
      combines: true,
      create: (input, offset) => ({
        adder: (batch) =>
          skippingGaps(field === undefined ? undefined : batch.columns[indexOf(input, field)].gaps, (cell) =>
            addCount(cell.table.view, cell.at + offset, 1),
          ),
        merge: (into, from) => addCount(into.view, into.at + offset, from.view.getFloat64(from.at + offset, true)),
        write: (cell, writer, row) => writeInteger(writer, row, cell.view.getFloat64(cell.at + offset, true)),
      }),
    }),
  };
}

/** The exact number of different values. Each is kept in state. */
export function countDistinct<const F extends string>(field: F): Aggregate<F, { is: bigint }> {
  return {
    reads: [field],
    bind: (schema) => ({
      text: callText("countDistinct", schema, field),
      result: COUNT,
      bytes: 4,
      create(input, offset) {
        const [own, other] = [new StoredMap(), new StoredMap()];
        const setOf = (cell: Cell, set = own) => set.seek(cell.table, cell.key, offset);
        const value = new Words();
        return {
          adder(batch) {
            const column = batch.columns[indexOf(input, field)];
            const encode = encoder(fieldOf(input, field).type, column, "key");
            return skippingGaps(column.gaps, (cell, row) => {
              encode(value.cut(), row);
              setOf(cell).set(value);
            });
          },
          merge(into, from) {
            setOf(into);
            for (let i = setOf(from, other).size - 1; i >= 0; i--) own.set(other.keyAt(i));
          },
          write: (cell, writer, row) => writeInteger(writer, row, setOf(cell).size),
          drop: (cell) => setOf(cell).clear(),
        };
      },
    }),
  };
}
