import { MAX_SCALE, MAX_WHOLE_DIGITS } from "../../read/numbers.ts";
import type { ColumnWriter } from "../../writer.ts";
import { appendNumber, appendText, fromStart } from "./append.ts";
import type { Value } from "./value.ts";
import type { Read, Scan, Wire } from "./wire.ts";

const TOO_LONG = `has more than ${MAX_WHOLE_DIGITS} digits before the point or ${MAX_SCALE} after it`;
/** A byte holds more than two digits. */
const MAX_BYTES = (MAX_WHOLE_DIGITS + MAX_SCALE) / 2;

/** Appends a big-endian integer in two's complement, divided by ten to the `scale`. False after `Input.fail`. */
export function appendDecimal(
  wire: Wire,
  at: number,
  end: number,
  scale: number,
  writer: ColumnWriter,
  row: number,
): boolean {
  const { view } = wire;
  // A type of fixed size is padded with its sign.
  while (end - at > 6 && view.getInt8(at) === view.getInt8(at + 1) >> 7) at++;
  if (end - at > MAX_BYTES || scale > MAX_SCALE || -scale > MAX_WHOLE_DIGITS) return wire.fail(TOO_LONG) >= 0;
  if (end - at <= 6 && scale >= 0) {
    let value = at < end ? view.getInt8(at) : 0;
    for (at++; at < end; at++) value = value * 256 + view.getUint8(at);
    appendNumber(writer, row, value, scale);
    return true;
  }
  const hex = Buffer.from(view.buffer, at, end - at).toString("hex");
  const value = BigInt.asIntN(8 * (end - at), BigInt(`0x0${hex}`));
  const digits = String(value < 0n ? -value : value).padStart(scale + 1, "0");
  if (digits.length - scale > MAX_WHOLE_DIGITS) return wire.fail(TOO_LONG) >= 0;
  const zeros = value === 0n || scale > 0 ? "" : "0".repeat(-scale);
  const text = scale > 0 ? `${digits.slice(0, -scale)}.${digits.slice(-scale)}` : digits + zeros;
  appendText(writer, row, value < 0n ? `-${text}` : text);
  return true;
}

/** A decimal, given the reader that appends its digits. */
export function decimalValue(skip: Scan, json: Read): Value {
  const read = fromStart(json);
  return { kind: "decimal", skip, json, direct: (writer) => (writer.field.type.kind === "decimal" ? read : undefined) };
}
