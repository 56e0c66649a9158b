import { Input } from "../../read/input.ts";
import { skipSpace, skipValue } from "../../read/syntax.ts";

const scratch = new Input({});

/** The JSON that a string holds, if that is all that it holds. */
export function embeddedJson(text: string): string | undefined {
  const size = scratch.load(text);
  const end = skipValue(scratch, skipSpace(scratch.bytes, 0), 0);
  const whole = end >= 0 && skipSpace(scratch.bytes, end) === size;
  scratch.reset();
  return whole ? text.trim() : undefined;
}
