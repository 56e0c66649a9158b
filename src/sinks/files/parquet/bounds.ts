import { viewOf } from "../../../data/buffers.ts";
import { DECIMAL_BYTES, type SchemaElement } from "./schema.ts";

type Bound = number | bigint | Uint8Array;

/** Longer text is not worth remembering. */
const LONGEST = 1024;

/** Where the least and the greatest of some plain values start. Undefined if they have no order. */
type Scan = (view: DataView) => [least: number, greatest: number] | undefined;

interface Order {
  /** Without it, each value starts with its length. */
  readonly width?: number;
  readonly scan: Scan;
  read(value: Buffer): Bound;
}

// A loop for each kind of value, since a comparison that is called through a variable takes most of the time.

function scanNumbers(view: DataView, width: number, float: boolean): ReturnType<Scan> {
  let [least, greatest] = [0, 0];
  let [low, high] = [Infinity, -Infinity];
  for (let at = 0, end = view.byteLength; at < end; at += width) {
    const value = width === 8 ? view.getFloat64(at, true) : float ? view.getFloat32(at, true) : view.getInt32(at, true);
    if (Number.isNaN(value)) return undefined;
    if (value < low) {
      low = value;
      least = at;
    }
    if (value > high) {
      high = value;
      greatest = at;
    }
  }
  return [least, greatest];
}

const below64 = (view: DataView, a: number, b: number) =>
  (view.getInt32(a + 4, true) - view.getInt32(b + 4, true) || view.getUint32(a, true) - view.getUint32(b, true)) < 0;

const scanInt64: Scan = (view) => {
  let [least, greatest] = [0, 0];
  for (let at = 8, end = view.byteLength; at < end; at += 8) {
    if (below64(view, greatest, at)) greatest = at;
    else if (below64(view, at, least)) least = at;
  }
  return [least, greatest];
};

function belowDecimal(view: DataView, a: number, b: number): boolean {
  let order = view.getInt32(a) - view.getInt32(b);
  for (let at = 4; order === 0 && at < DECIMAL_BYTES; at += 4) order = view.getUint32(a + at) - view.getUint32(b + at);
  return order < 0;
}

const scanDecimals: Scan = (view) => {
  let [least, greatest] = [0, 0];
  for (let at = DECIMAL_BYTES, end = view.byteLength; at < end; at += DECIMAL_BYTES) {
    if (belowDecimal(view, greatest, at)) greatest = at;
    else if (belowDecimal(view, at, least)) least = at;
  }
  return [least, greatest];
};

function belowText(view: DataView, a: number, b: number): boolean {
  const first = view.getInt32(a, true);
  const second = view.getInt32(b, true);
  const end = 4 + Math.min(first, second);
  let at = 4;
  while (at + 4 <= end && view.getInt32(a + at, true) === view.getInt32(b + at, true)) at += 4;
  for (; at < end; at++) {
    const order = view.getUint8(a + at) - view.getUint8(b + at);
    if (order !== 0) return order < 0;
  }
  return first < second;
}

const scanText: Scan = (view) => {
  let [least, greatest] = [0, 0];
  for (let at = 0, end = view.byteLength; at < end; at += 4 + view.getInt32(at, true)) {
    if (belowText(view, greatest, at)) greatest = at;
    else if (belowText(view, at, least)) least = at;
  }
  return [least, greatest];
};

const ORDERS: Readonly<Record<string, Order>> = {
  INT32: { width: 4, scan: (view) => scanNumbers(view, 4, false), read: (value) => value.readInt32LE() },
  FLOAT: { width: 4, scan: (view) => scanNumbers(view, 4, true), read: (value) => value.readFloatLE() },
  DOUBLE: { width: 8, scan: (view) => scanNumbers(view, 8, true), read: (value) => value.readDoubleLE() },
  INT64: { width: 8, scan: scanInt64, read: (value) => value.readBigInt64LE() },
  DECIMAL: {
    width: DECIMAL_BYTES,
    scan: scanDecimals,
    read: (value) => (value.readBigInt64BE() << 64n) + value.readBigUInt64BE(8),
  },
  UTF8: { scan: scanText, read: (value) => value.subarray(4) },
};

const orderOf = ({ type, converted_type }: SchemaElement): Order | undefined =>
  ORDERS[converted_type ?? ""] ?? ORDERS[type ?? ""];

/**
 * The least and the greatest of plain values, still plain and as Latin-1 text, which is cheap to send and to keep.
 * Empty if there are no values, and undefined if they have no bounds that a reader could rely on.
 */
export function boundsOf(element: SchemaElement, values: Uint8Array): string | undefined {
  const order = orderOf(element);
  if (!order) return undefined;
  if (values.length === 0) return "";
  const view = viewOf(values);
  const bounds = order.scan(view)?.map((at) => values.subarray(at, at + (order.width ?? 4 + view.getInt32(at, true))));
  return bounds?.every(({ length }) => length <= LONGEST) ? Buffer.concat(bounds).toString("latin1") : undefined;
}

/** The statistics by which a reader skips a row group, from the bounds of its pages. */
export function rangeOf(
  element: SchemaElement,
  pages: readonly (string | undefined)[],
): { min_value?: Bound; max_value?: Bound } {
  const bounds = pages.includes(undefined) ? undefined : boundsOf(element, Buffer.from(pages.join(""), "latin1"));
  if (!bounds) return {};
  const { width, read } = orderOf(element) as Order;
  const bytes = Buffer.from(bounds, "latin1");
  const cut = width ?? 4 + bytes.readInt32LE();
  const [least, greatest] = [read(bytes.subarray(0, cut)), read(bytes.subarray(cut))];
  // The format wants a range that ends at zero to hold both zeros.
  return { min_value: least === 0 ? -0 : least, max_value: greatest === 0 ? 0 : greatest };
}
