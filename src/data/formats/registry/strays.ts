import { ABSENT, NULL } from "../../batch.ts";
import type { ColumnWriter } from "../../writer.ts";
import type { JsonOptions } from "../json/options.ts";
import { appendByte, appendClosing, appendLiteral, appendText, extend, literalOf } from "./append.ts";
import { type Match, type RowReader, type RowType, scratchWriter } from "./value.ts";

/** Reads a row, and puts the members that match no column into `strays`, as one object. */
export function gatheringReader(type: RowType, match: Match, strays: ColumnWriter, options: JsonOptions): RowReader {
  const targets = match.targets.map((target) => target ?? scratchWriter("json"));
  const spare = type.members.flatMap(({ name }, i) =>
    match.targets[i] ? [] : { key: literalOf(`${JSON.stringify(name)}:`), writer: targets[i] },
  );
  const read = type.reader({ ...match, targets }, options);
  return (wire, at, row) => {
    // Each spare column holds the value of this row alone.
    for (const { writer } of spare) {
      writer.reserve(row + 1);
      writer.offsets[row] = 0;
    }
    const end = read(wire, at, row);
    if (end < 0) return -1;
    strays.gaps[row] = 0;
    strays.offsets[row + 1] = strays.offsets[row];
    appendByte(strays, row, 0x7b);
    for (const { key, writer } of spare) {
      if (writer.gaps[row] === ABSENT) continue;
      appendLiteral(strays, row, key);
      if (writer.gaps[row] === NULL) appendText(strays, row, "null");
      const size = writer.offsets[row + 1];
      const out = extend(strays, row, size);
      for (let i = 0; i < size; i++) strays.bytes[out + i] = writer.bytes[i];
      appendByte(strays, row, 0x2c);
    }
    appendClosing(strays, row, 0x7d);
    return end;
  };
}
