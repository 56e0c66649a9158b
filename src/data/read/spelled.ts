import type { ColumnWriter } from "../writer.ts";
import type { Input, Reader } from "./input.ts";
import { isNested, skipValue } from "./syntax.ts";

/** Stores a scalar from its text, or says what is wrong with it. */
export type Parse = (
  text: string,
  writer: ColumnWriter,
  row: number,
  input: Input,
  quoted: boolean,
) => string | undefined;

/** The reader for a kind's rarer spellings, which can afford a string. `what` is such as "a number". */
export function spelled(what: string, parse: Parse): Reader {
  return (input, at, writer, row) => {
    const first = input.bytes[at];
    if (isNested(first)) return input.fail(`is ${first === 0x7b ? "an object" : "an array"}, not ${what}`);
    const end = skipValue(input, at, input.depth);
    if (end < 0) return -1;
    const fault = parse(input.text(at, end).trim(), writer, row, input, first === 0x22);
    return fault === undefined ? end : input.fail(fault);
  };
}
