import type { Input } from "../../read/input.ts";
import { KeyCache, Names, UNKNOWN } from "../../read/names.ts";
import type { Slot } from "../../read/slot.ts";
import { membersOf, skipColon, skipComma, skipSpace, skipString, skipValue } from "../../read/syntax.ts";
import type { ColumnWriter } from "../../writer.ts";
import { appendByte, appendClosing, appendRun } from "../registry/append.ts";
import type { Wire } from "../registry/wire.ts";

/** Copies the members that match no field, as they were sent, into one object. */
export class Strays {
  readonly #writer: ColumnWriter;
  readonly #names: Names;
  readonly #keys: KeyCache;

  constructor(writer: ColumnWriter, named: readonly Slot[]) {
    this.#writer = writer;
    this.#names = new Names(named.map((slot) => slot.writer.field.name));
    this.#keys = new KeyCache(this.#names, named.length);
  }

  /** The object at `start` must be valid. */
  gather(input: Input, start: number, row: number): void {
    const writer = this.#writer;
    let taken: Set<number> | undefined;
    writer.gaps[row] = 0;
    writer.offsets[row + 1] = writer.offsets[row];
    appendByte(writer, row, 0x7b);
    for (let at = skipSpace(input.bytes, start + 1); input.bytes[at] !== 0x7d; ) {
      const keyEnd = skipString(input, at);
      const key = this.#keys.find(input, at, keyEnd);
      const end = skipValue(input, skipColon(input, keyEnd), 0);
      if (key.loose) taken ??= this.#names.taken(membersOf(input, start) ?? []);
      if (key.index === UNKNOWN || (key.loose && taken?.has(key.index))) {
        appendRun(input as Wire, at, end, writer, row);
        appendByte(writer, row, 0x2c);
      }
      at = skipComma(input, end, 0x7d);
    }
    appendClosing(writer, row, 0x7d);
  }
}
