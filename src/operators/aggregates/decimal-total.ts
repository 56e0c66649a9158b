import type { Column } from "../../data/batch.ts";
import { t } from "../../data/t.ts";
import { textReader } from "../../data/values.ts";
import type { Add, Cell } from "./aggregate.ts";
import { addDecimals, type Decimal, decimalText, parseDecimal } from "./decimal.ts";
import { SideValue } from "./fold.ts";

/* The fixed part is a safe integer of units, their scale, and whether there is a rest. */
const SCALE = 8;
const HAS_REST = 12;
export const DECIMAL_TOTAL_BYTES = 16;

/** A numeral of this many characters has a safe integer of units. */
const SHORT = 15;
const POWERS = Float64Array.from({ length: SHORT }, (_, power) => Number(`1e${power}`));

/** Says whether the sum was still exact. If not, it changes nothing. */
function addUnits(view: DataView, at: number, units: number, scale: number): boolean {
  const had = view.getInt32(at + SCALE, true);
  const wider = Math.max(had, scale);
  const a = view.getFloat64(at, true) * POWERS[wider - had];
  const b = units * POWERS[wider - scale];
  if (Math.abs(a) + Math.abs(b) > Number.MAX_SAFE_INTEGER) return false;
  view.setFloat64(at, a + b, true);
  view.setInt32(at + SCALE, wider, true);
  return true;
}

/** Adds a numeral that is short and has no exponent, and says whether it did. */
function addShort(view: DataView, at: number, text: Uint8Array, start: number, end: number): boolean {
  if (end - start > SHORT) return false;
  const negative = text[start] === 0x2d;
  let units = 0;
  let scale = 0;
  for (let i = negative ? start + 1 : start; i < end; i++) {
    if (text[i] > 0x39) return false;
    if (text[i] === 0x2e) scale = end - i - 1;
    else units = units * 10 + (text[i] - 0x30);
  }
  return addUnits(view, at, negative ? -units : units, scale);
}

/** An exact sum of decimals. What a double holds is added in place, and the rest is kept as text in an entry. */
export class DecimalTotal {
  readonly #at: number;
  readonly #rest: SideValue<string>;

  /** `at` is where it starts in a cell, and `slot` numbers its entry. */
  constructor(at: number, slot: number) {
    this.#at = at;
    this.#rest = new SideValue(t.string().field("sum"), slot);
  }

  adder(column: Column): Add {
    const read = textReader("latin1");
    const [text, offsets] = [column.values as Uint8Array, column.offsets as Int32Array];
    return (cell, row) => {
      if (addShort(cell.view, cell.at + this.#at, text, offsets[row], offsets[row + 1])) return;
      this.#addExactly(cell, parseDecimal(read(column, row)));
    };
  }

  merge(into: Cell, from: Cell): void {
    const [{ view }, at] = [from, from.at + this.#at];
    const [units, scale] = [view.getFloat64(at, true), view.getInt32(at + SCALE, true)];
    if (this.#hasRest(from) || !addUnits(into.view, into.at + this.#at, units, scale)) {
      this.#addExactly(into, this.exact(from));
    }
  }

  exact(cell: Cell): Decimal {
    const [{ view }, at] = [cell, cell.at + this.#at];
    const near = { units: BigInt(view.getFloat64(at, true)), scale: view.getInt32(at + SCALE, true) };
    return this.#hasRest(cell) ? addDecimals(near, parseDecimal(this.#rest.get(cell) as string)) : near;
  }

  drop(cell: Cell): void {
    this.#rest.drop(cell);
  }

  #hasRest(cell: Cell): boolean {
    return cell.view.getInt32(cell.at + this.#at + HAS_REST, true) !== 0;
  }

  /** Moves the whole sum to the rest, which makes room in place again. */
  #addExactly(cell: Cell, value: Decimal): void {
    const total = decimalText(addDecimals(this.exact(cell), value));
    const [{ view }, at] = [cell, cell.at + this.#at];
    view.setFloat64(at, 0, true);
    view.setInt32(at + SCALE, 0, true);
    view.setInt32(at + HAS_REST, 1, true);
    this.#rest.set(cell, total);
  }
}
