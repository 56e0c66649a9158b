import { allocate, viewOf } from "../../../data/buffers.ts";
import type { DataType } from "../../../data/types.ts";
import { type Conversion, cast, chain, type Rules, reasonOf } from "../../sql/conversion.ts";
import { type ColumnType, passageOf, WIRES } from "../types.ts";
import { ArrayReader, MAX_DIMENSIONS } from "./array-reader.ts";
import { rowWriter, type Width } from "./rows.ts";

const JSON_TYPE: DataType = { kind: "json" };
/** A count of dimensions, then the length and the first index of each. */
const SHAPE_WORDS = 1 + 2 * MAX_DIMENSIONS;

/** To binary arrays. The elements of all rows make one column, which goes the way of any other of its type. */
export function array(
  from: DataType,
  type: ColumnType,
  rules: Rules,
  { convert, width }: { readonly convert: Conversion; readonly width: Width },
): Conversion {
  const { kind, wire } = passageOf(type);
  const reader = new ArrayReader(type.delimiter as string, kind === "json");
  const write = rowWriter([width], false);

  return chain(cast(from, JSON_TYPE, rules), (column, length, refuse) => {
    const firsts = new Int32Array(length + 1);
    const shapes = new Int32Array(SHAPE_WORDS * length);
    let headers = 0;
    for (let row = 0; row < length; firsts[++row] = reader.count) {
      headers += 12;
      if (column.gaps?.[row]) continue;
      const fault = reader.read(column, row);
      if (fault) {
        refuse(row, reasonOf(rules, fault));
        continue;
      }
      shapes[SHAPE_WORDS * row] = reader.dimensions;
      for (let i = 0; i < reader.dimensions; i++, headers += 8) {
        shapes[SHAPE_WORDS * row + 1 + 2 * i] = reader.lengths[i];
        shapes[SHAPE_WORDS * row + 2 + 2 * i] = reader.lowerBounds[i];
      }
    }

    const count = firsts[length];
    const refuseElement = (element: number, reason: string) => refuse(rowOf(firsts, element), reason);
    const elements = write([convert(reader.finish(), count, refuseElement)], count);
    const values = allocate(headers + elements.bytes.length);
    const view = viewOf(values);
    const offsets = new Int32Array(length + 1);
    for (let row = 0, out = 0; row < length; offsets[++row] = out) {
      const dimensions = shapes[SHAPE_WORDS * row];
      view.setInt32(out, dimensions);
      // The server finds out for itself whether there are nulls.
      view.setInt32(out + 4, 0);
      view.setInt32(out + 8, WIRES[wire]);
      out += 12;
      for (let i = 1; i <= 2 * dimensions; i++, out += 4) view.setInt32(out, shapes[SHAPE_WORDS * row + i]);
      const end = elements.offsets[firsts[row + 1]];
      for (let at = elements.offsets[firsts[row]]; at < end; at++) values[out++] = elements.bytes[at];
    }
    return { gaps: column.gaps, values, offsets };
  });
}

function rowOf(firsts: Int32Array, element: number): number {
  let low = 0;
  for (let high = firsts.length - 1; high - low > 1; ) {
    const middle = (low + high) >> 1;
    if (firsts[middle] <= element) low = middle;
    else high = middle;
  }
  return low;
}
