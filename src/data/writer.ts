import { ABSENT, type Column, NULL, type Values } from "./batch.ts";
import { OnceflowError } from "./errors.ts";
import type { DataType, Field } from "./types.ts";

type Kind = DataType["kind"];

interface ValuesType {
  readonly BYTES_PER_ELEMENT: number;
  new (buffer: ArrayBuffer, byteOffset: number, length: number): Values;
}

/** The array behind each kind of fixed width. */
export const FIXED: Readonly<Partial<Record<Kind, ValuesType>>> = {
  bool: Uint8Array,
  int32: Int32Array,
  date: Int32Array,
  float32: Float32Array,
  float64: Float64Array,
  int64: BigInt64Array,
  time: BigInt64Array,
  timestamp: BigInt64Array,
  localTimestamp: BigInt64Array,
};

/** The kinds whose values are runs of bytes. */
export const VARIABLE: ReadonlySet<Kind> = new Set(["decimal", "string", "json", "bytes"]);

/** The fields of a type's child columns. */
export function childFields(type: DataType): readonly Field[] {
  if (type.kind === "list") return [type.item];
  return type.kind === "record" ? type.fields : [];
}

/** What is wrong with a gap that its field does not allow. */
export const GAP_FAULTS: Readonly<Record<number, string>> = {
  [NULL]: "is null, and is not declared nullable",
  [ABSENT]: "is missing, and is not declared optional",
};

/** Offsets are 32 bits wide. */
const MAX_COLUMN_BYTES = 2 ** 31 - 1;
/** What a writer may hold on to between batches, so that one huge record does not cost memory for good. */
const KEPT_BYTES = 8 * 1024 * 1024;
const NO_BYTES = new Uint8Array(0);
const NO_VIEW = new DataView(NO_BYTES.buffer);

const aligned = (bytes: number) => Math.ceil(bytes / 8) * 8;

/**
 * A column being made, in buffers that are used again for the next one. Rows are written in order, and
 * writing a row again drops it and all after it: so a refused record needs no undoing. One class serves
 * all kinds, which keeps the loops that call it monomorphic.
 */
export class ColumnWriter {
  readonly field: Field;
  readonly children: readonly ColumnWriter[];
  /** The rows that there is room for. */
  capacity = 0;
  /** Whoever writes a value sets its entry to `PRESENT`. */
  gaps = NO_BYTES;
  offsets = new Int32Array(1);
  bytes = NO_BYTES;
  view = NO_VIEW;
  /** `bytes.length`, which is quicker to compare as a small integer. */
  room = 0;
  /** The bytes of a value, or 0 if they vary. */
  readonly width: number;
  readonly #variable: boolean;
  readonly #record: boolean;
  readonly #hasOffsets: boolean;
  #gapped = false;

  constructor(field: Field) {
    const { kind } = field.type;
    this.field = field;
    this.children = childFields(field.type).map((child) => new ColumnWriter(child));
    this.width = FIXED[kind]?.BYTES_PER_ELEMENT ?? 0;
    this.#variable = VARIABLE.has(kind);
    this.#record = kind === "record";
    this.#hasOffsets = kind === "list" || this.#variable;
  }

  /** Makes room for this many rows. */
  reserve(rows: number): void {
    if (this.#record) this.#reserveChildren(rows);
    if (rows > this.capacity) this.#grow(rows);
  }

  #reserveChildren(rows: number): void {
    for (const child of this.children) child.reserve(rows);
  }

  #grow(rows: number): void {
    this.capacity = Math.max(rows, 2 * this.capacity);
    const gaps = new Uint8Array(this.capacity);
    gaps.set(this.gaps);
    this.gaps = gaps;
    if (this.#hasOffsets) {
      const offsets = new Int32Array(this.capacity + 1);
      offsets.set(this.offsets);
      this.offsets = offsets;
    }
    this.reserveBytes(this.capacity * this.width);
  }

  /** Makes `bytes` at least this long. */
  reserveBytes(size: number): void {
    if (size <= this.room) return;
    if (size > MAX_COLUMN_BYTES) {
      const message = `Field ${JSON.stringify(this.field.name)} holds more than 2 GiB in one batch.`;
      throw new OnceflowError("fatal", "COLUMN_TOO_LARGE", message);
    }
    this.room = Math.min(Math.max(size, 2 * this.room, 128), MAX_COLUMN_BYTES);
    const bytes = new Uint8Array(this.room);
    bytes.set(this.bytes);
    this.bytes = bytes;
    this.view = new DataView(bytes.buffer);
  }

  /** Whether the field may be `NULL`, or `ABSENT`. */
  allows(gap: number): boolean {
    return gap === NULL ? this.field.nullable : this.field.optional;
  }

  /** Makes a row `NULL` or `ABSENT`. Its slot is cleared, so that equal rows have equal bytes. */
  gap(row: number, gap: number): void {
    this.#gapped = true;
    this.gaps[row] = gap;
    const width = this.width;
    if (this.#hasOffsets) this.offsets[row + 1] = this.offsets[row];
    else if (width === 8) this.view.setFloat64(row * 8, 0, true);
    else if (width === 4) this.view.setInt32(row * 4, 0, true);
    else if (width === 1) this.bytes[row] = 0;
    else for (let i = 0; i < this.children.length; i++) this.children[i].gap(row, gap);
  }

  /**
   * Stores an integer as 64 bits with no bigint, given its low 32 bits and a double near it, and says whether it
   * fits. A double's error is far too small to reach the high word.
   */
  setNear(row: number, low: number, near: number): boolean {
    const upper = Math.floor((near - (low >>> 0)) * 2 ** -32 + 0.5);
    this.view.setInt32(row * 8, low, true);
    this.view.setInt32(row * 8 + 4, upper, true);
    return upper >= -(2 ** 31) && upper < 2 ** 31;
  }

  /** The same for `high * scale + low`. All three are safe integers, and `scale` is below 2^31. */
  setScaled(row: number, high: number, scale: number, low: number): boolean {
    return this.setNear(row, (Math.imul(high, scale) + (low | 0)) | 0, high * scale + low);
  }

  setBytes(row: number, value: Uint8Array): void {
    const at = this.offsets[row];
    this.reserveBytes(at + value.length);
    this.bytes.set(value, at);
    this.offsets[row + 1] = at + value.length;
  }

  /** The text must be well formed. */
  setText(row: number, text: string): void {
    const at = this.offsets[row];
    this.reserveBytes(at + roomFor(text));
    this.offsets[row + 1] = writeText(text, this.bytes, at);
  }

  /** The size of the first `length` rows, children included. */
  size(length: number): number {
    const inner = this.#hasOffsets ? this.offsets[length] : length;
    const own = (this.#gapped ? aligned(length) : 0) + (this.#hasOffsets ? aligned(4 * length + 4) : 0);
    return this.children.reduce((sum, child) => sum + child.size(inner), own + aligned(this.#valueBytes(length)));
  }

  /** Copies the first `length` rows out, through a function that gives each array's place in `buffer`. */
  copy(length: number, buffer: ArrayBuffer, place: (bytes: Uint8Array) => number): Column {
    const { kind } = this.field.type;
    const inner = this.#hasOffsets ? this.offsets[length] : length;
    const gaps = this.gaps.subarray(0, length);
    const gapped = this.#gapped && (gaps.includes(ABSENT) || gaps.includes(NULL));
    const Values = FIXED[kind] ?? (this.#variable ? Uint8Array : undefined);
    const offsets = this.#hasOffsets ? new Uint8Array(this.offsets.buffer, 0, 4 * length + 4) : undefined;
    const nested = kind === "list" || kind === "record";
    // Always all four, since V8 compiles the steps again for each new shape that they meet.
    return {
      gaps: gapped ? new Uint8Array(buffer, place(gaps), length) : undefined,
      values: Values && new Values(buffer, place(this.bytes.subarray(0, this.#valueBytes(length))), inner),
      offsets: offsets && new Int32Array(buffer, place(offsets), length + 1),
      children: nested ? this.children.map((child) => child.copy(inner, buffer, place)) : undefined,
    };
  }

  /** Ends a batch, and lets go of buffers that have grown unusually large. */
  reset(): void {
    this.#gapped = false;
    for (const child of this.children) child.reset();
    if (this.room > KEPT_BYTES || this.capacity > KEPT_BYTES / 8) this.#release();
  }

  #release(): void {
    this.capacity = 0;
    this.room = 0;
    this.gaps = NO_BYTES;
    this.bytes = NO_BYTES;
    this.view = NO_VIEW;
    this.offsets = new Int32Array(1);
  }

  #valueBytes(length: number): number {
    return this.#variable ? this.offsets[length] : length * this.width;
  }
}

const encoder = new TextEncoder();

/** Enough bytes for the text in UTF-8. Only a long one is worth measuring. */
export function roomFor(text: string): number {
  return text.length < 4096 ? 3 * text.length : Buffer.byteLength(text);
}

/** Writes UTF-8 where there is room for it, and gives its end. Short ASCII is quicker without a native call. */
export function writeText(text: string, bytes: Uint8Array, at: number): number {
  let i = 0;
  if (text.length <= 64) for (; i < text.length && text.charCodeAt(i) < 0x80; i++) bytes[at + i] = text.charCodeAt(i);
  return at + (i === text.length ? i : encoder.encodeInto(text, bytes.subarray(at)).written);
}

/** The first `length` rows of each writer, in one buffer of just their size. The writers start again. */
export function finishColumns(writers: readonly ColumnWriter[], length: number): Column[] {
  const target = new Uint8Array(writers.reduce((sum, writer) => sum + writer.size(length), 0));
  let next = 0;
  const place = (bytes: Uint8Array) => {
    const at = next;
    target.set(bytes, at);
    next += aligned(bytes.length);
    return at;
  };
  const columns = writers.map((writer) => writer.copy(length, target.buffer, place));
  for (const writer of writers) writer.reset();
  return columns;
}
