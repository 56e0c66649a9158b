import type { ColumnWriter } from "../writer.ts";
import type { Reader } from "./input.ts";
import { READERS } from "./kinds.ts";
import { ObjectReader } from "./object.ts";
import { readSlot, type Slot } from "./slot.ts";
import { skipComma, skipSpace } from "./syntax.ts";

function listReader(item: Slot): Reader {
  return (input, at, writer, row) => {
    if (input.bytes[at] !== 0x5b) return input.fail("is not an array");
    let next = writer.offsets[row];
    input.depth++;
    for (at = skipSpace(input.bytes, at + 1); at >= 0 && input.bytes[at] !== 0x5d; next++) {
      item.writer.reserve(next + 1);
      at = readSlot(input, at, item, next);
      if (at >= 0) at = skipComma(input, at, 0x5d);
    }
    input.depth--;
    writer.offsets[row + 1] = next;
    return at < 0 ? input.withinList() : at + 1;
  };
}

/** Pairs a column of any type with its reader. `unknown` is the fault of an undeclared key in a record, if it is one. */
export function slotOf(writer: ColumnWriter, unknown: string | undefined): Slot {
  const { kind } = writer.field.type;
  const children = writer.children.map((child) => slotOf(child, unknown));
  if (kind === "list") return { writer, read: listReader(children[0]) };
  if (kind !== "record") return { writer, read: READERS[kind] };
  const object = new ObjectReader(children, unknown);
  return {
    writer,
    read: (input, at, _, row) =>
      input.bytes[at] === 0x7b ? object.read(input, at, row) : input.fail("is not an object"),
  };
}
