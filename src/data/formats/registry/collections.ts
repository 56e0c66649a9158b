import { appendByte, appendClosing, appendComma, fromStart } from "./append.ts";
import { asJson, bind, type Value } from "./value.ts";
import type { Read, Scan } from "./wire.ts";

/** A format's way through a list or a map: the reader that calls `item` for each of its items. */
export type Items = (item: Read) => Read;

function bracketed(each: Items, opening: number, json: Read): Read {
  const items = each((wire, at, writer, row) => {
    const end = json(wire, at, writer, row);
    return end >= 0 && appendComma(wire, writer, row) ? end : -1;
  });
  return (wire, at, writer, row) => {
    appendByte(writer, row, opening);
    const end = items(wire, at, writer, row);
    appendClosing(writer, row, opening + 2);
    return end;
  };
}

/** A map. `entry` appends a key, a colon and a value. */
export function objectValue(each: Items, skip: Scan, entry: Read): Value {
  const json = bracketed(each, 0x7b, entry);
  return { kind: "json", skip, json, direct: (writer) => asJson(json, writer) };
}

export function listValue(each: Items, skip: Scan, item: Value): Value {
  const json = bracketed(each, 0x5b, item.json);
  return {
    kind: "json",
    skip,
    json,
    direct(list, options) {
      if (list.field.type.kind !== "list") return asJson(json, list);
      const [items] = list.children;
      const read = bind(item, items, options);
      return fromStart(
        each((wire, at, writer, row) => {
          const next = writer.offsets[row + 1]++;
          items.reserve(next + 1);
          items.gaps[next] = 0;
          return read(wire, at, items, next);
        }),
      );
    },
  };
}
