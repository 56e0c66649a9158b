import { NULL } from "../../data/batch.ts";
import { fieldOf, indexOf } from "../../plan/fields.ts";
import { decode } from "../../state/decode.ts";
import { encoder } from "../../state/encode.ts";
import { NONE } from "../../state/table.ts";
import { Words } from "../../state/words.ts";
import { type Aggregate, type Cell, callText, resultOf, sideKey, skippingGaps } from "./aggregate.ts";

/* The fixed part is a word that says whether there is a value, then its time. The value has an entry of its own. */
const TIME = 4;

function pick<F extends string>(name: "first" | "last", field: F): Aggregate<F, { value: F }> {
  return {
    reads: [field],
    bind: (schema) => ({
      text: callText(name, schema, field),
      result: resultOf(fieldOf(schema, field)),
      bytes: TIME + 8,
      create(input, offset) {
        const index = indexOf(input, field);
        const value = new Words();
        const entryOf = (cell: Cell) => cell.table.find(sideKey(cell, offset));
        const timeOf = ({ view, at }: Cell) => view.getFloat64(at + offset + TIME, true);
        const wins = (cell: Cell, time: number) =>
          !cell.view.getInt32(cell.at + offset, true) || time < timeOf(cell) === (name === "first");
        const keep = (cell: Cell, time: number) => {
          cell.view.setInt32(cell.at + offset, 1, true);
          cell.view.setFloat64(cell.at + offset + TIME, time, true);
          cell.table.put(sideKey(cell, offset), value);
        };
        return {
          adder(batch) {
            const encode = encoder(input[index].type, batch.columns[index], "exact");
            return skippingGaps(batch.columns[index].gaps, (cell, row) => {
              if (!wins(cell, cell.time)) return;
              encode(value.cut(), row);
              keep(cell, cell.time);
            });
          },
          merge(into, from) {
            const entry = entryOf(from);
            if (entry === NONE || !wins(into, timeOf(from))) return;
            value.cut().pushStored(from.view, from.table.valueAt(entry), from.table.valueBytes(entry) >> 2);
            keep(into, timeOf(from));
          },
          write(cell, writer, row) {
            const entry = entryOf(cell);
            if (entry === NONE) writer.gap(row, NULL);
            else decode(cell.view, cell.table.valueAt(entry), writer, row);
          },
          drop(cell) {
            const entry = entryOf(cell);
            if (entry !== NONE) cell.table.remove(entry);
          },
        };
      },
    }),
  };
}

/** The first value that is not null: in a window by event time and then by arrival, else by arrival. */
export function first<const F extends string>(field: F): Aggregate<F, { value: F }> {
  return pick("first", field);
}

/** The last value that is not null: in a window by event time and then by arrival, else by arrival. */
export function last<const F extends string>(field: F): Aggregate<F, { value: F }> {
  return pick("last", field);
}
