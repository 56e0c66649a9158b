import { ABSENT } from "../../batch.ts";
import type { Reader } from "../../read/input.ts";
import { skipSpace } from "../../read/syntax.ts";
import { GAP_FAULTS } from "../../writer.ts";
import { uuidOf } from "../avro/placeholders.ts";
import { ORDINARY } from "../json/options.ts";

export interface Unavailable {
  /** The text that stands for an unchanged large value. */
  readonly unavailable: string;
  /** If set, such a value is refused with this fault. */
  readonly unavailableFault?: string;
}

/** How Debezium writes the placeholder as text, bytes, arrays of each kind and hstore. */
function spellings(text: string): Buffer[] {
  const bytes = Buffer.from(text);
  const base64 = bytes.toString("base64");
  const map = { [text]: text };
  const values = [text, base64, JSON.stringify(map), map, [text], [base64], [uuidOf(bytes).toString()], [...bytes]];
  return values.map((value) => Buffer.from(JSON.stringify(value)));
}

/** The end of a value that is spelled so, apart from space between its tokens, or -1. */
function endOf(spelling: Uint8Array, bytes: Uint8Array, at: number): number {
  let quoted = false;
  for (let i = 0; i < spelling.length; i++) {
    if (!quoted) at = skipSpace(bytes, at);
    if (bytes[at++] !== spelling[i]) return -1;
    if (spelling[i] === 0x22 && spelling[i - 1] !== 0x5c) quoted = !quoted;
  }
  return at;
}

/** Reads the placeholder in JSON as an absent value. */
export function placeholderReader({ unavailable, unavailableFault }: Unavailable): Reader {
  const all = spellings(unavailable);
  const seconds = new Uint8Array(256).fill(1, 0, 0x21);
  for (const spelling of all) seconds[spelling[1]] = 1;
  return (input, at, writer, row) => {
    if (seconds[input.bytes[at + 1]] === 0) return ORDINARY;
    for (let i = 0; i < all.length; i++) {
      const end = endOf(all[i], input.bytes, at);
      if (end < 0) continue;
      if (unavailableFault || !writer.field.optional) return input.fail(unavailableFault ?? GAP_FAULTS[ABSENT]);
      writer.gap(row, ABSENT);
      return end;
    }
    return ORDINARY;
  };
}
