import { DECIMAL_BYTES, type SchemaElement } from "./schema.ts";

type Bound = number | bigint | Uint8Array;

/** How plain values of one type are ordered. */
interface Order {
  /** Without it, each value starts with its length. */
  readonly width?: number;
  /** Negative if the value at `a` is the lesser, and NaN if they have no order. */
  compare(view: DataView, a: number, b: number): number;
  read(value: Buffer): Bound;
}

/** Longer text is not worth remembering. */
const LONGEST = 1024;

const compareFloats = (a: number, b: number) => (a === b ? 0 : a - b);

const ORDERS: Readonly<Record<string, Order>> = {
  INT32: {
    width: 4,
    compare: (view, a, b) => view.getInt32(a, true) - view.getInt32(b, true),
    read: (value) => value.readInt32LE(),
  },
  INT64: {
    width: 8,
    compare: (view, a, b) =>
      view.getInt32(a + 4, true) - view.getInt32(b + 4, true) || view.getUint32(a, true) - view.getUint32(b, true),
    read: (value) => value.readBigInt64LE(),
  },
  FLOAT: {
    width: 4,
    compare: (view, a, b) => compareFloats(view.getFloat32(a, true), view.getFloat32(b, true)),
    read: (value) => value.readFloatLE(),
  },
  DOUBLE: {
    width: 8,
    compare: (view, a, b) => compareFloats(view.getFloat64(a, true), view.getFloat64(b, true)),
    read: (value) => value.readDoubleLE(),
  },
  DECIMAL: {
    width: DECIMAL_BYTES,
    compare(view, a, b) {
      let order = view.getInt32(a) - view.getInt32(b);
      for (let at = 4; order === 0 && at < DECIMAL_BYTES; at += 4)
        order = view.getUint32(a + at) - view.getUint32(b + at);
      return order;
    },
    read: (value) => (value.readBigInt64BE() << 64n) + value.readBigUInt64BE(8),
  },
  UTF8: {
    compare(view, a, b) {
      const first = view.getInt32(a, true);
      const second = view.getInt32(b, true);
      for (let at = 4, end = 4 + Math.min(first, second); at < end; at++) {
        const order = view.getUint8(a + at) - view.getUint8(b + at);
        if (order !== 0) return order;
      }
      return first - second;
    },
    read: (value) => value.subarray(4),
  },
};

const orderOf = ({ type, converted_type }: SchemaElement): Order | undefined =>
  ORDERS[converted_type ?? ""] ?? ORDERS[type ?? ""];

const sizeAt = ({ width }: Order, view: DataView, at: number) => width ?? 4 + view.getInt32(at, true);

/**
 * The least and the greatest of plain values, still plain and as Latin-1 text, which is cheap to send and to keep.
 * Empty if there are no values, and undefined if they have no bounds that a reader could rely on.
 */
export function boundsOf(element: SchemaElement, values: Uint8Array): string | undefined {
  const order = orderOf(element);
  if (!order) return undefined;
  if (values.length === 0) return "";
  const view = new DataView(values.buffer, values.byteOffset, values.length);
  let [least, greatest] = [0, 0];
  for (let at = 0; at < values.length; at += sizeAt(order, view, at)) {
    const above = order.compare(view, at, greatest);
    if (above >= 0) greatest = at;
    else if (Number.isNaN(above)) return undefined;
    else if (order.compare(view, at, least) < 0) least = at;
  }
  const bounds = [least, greatest].map((at) => values.subarray(at, at + sizeAt(order, view, at)));
  return bounds.some(({ length }) => length > LONGEST) ? undefined : Buffer.concat(bounds).toString("latin1");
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
