import type { Column, Values } from "../../../data/batch.ts";
import { allocate } from "../../../data/buffers.ts";
import { type ColumnType, passageOf } from "../types.ts";
import { INLINE_BYTES, type Span, TEXT_WORDS, type Vector } from "./recipe.ts";

const bytesOf = (view: ArrayBufferView) => new Uint8Array(view.buffer, view.byteOffset, view.byteLength);

function validityOf(gaps: Uint8Array | undefined): Uint8Array | undefined {
  if (!gaps) return undefined;
  const bits = new Uint8Array(8 * Math.ceil(gaps.length / 64)).fill(0xff);
  for (let row = 0; row < gaps.length; row++) if (gaps[row] !== 0) bits[row >> 3] &= ~(1 << (row & 7));
  return bits;
}

/** Lays columns out as DuckDB does, in one buffer. */
export class VectorWriter {
  readonly #parts: [at: number, bytes: Uint8Array][] = [];
  #size = 0;

  /** Values of 16 bytes come as a column of bytes. `outer` holds the gaps of the struct that it is a member of. */
  write(type: ColumnType, column: Column, start: number, end: number, outer?: Uint8Array): Vector {
    const { values, offsets, children } = column;
    const { members } = type;
    const own = column.gaps?.subarray(start, end);
    const gaps = own && outer ? own.map((gap, row) => gap | outer[row]) : (own ?? outer);
    const bits = validityOf(gaps);
    const base = { length: end - start, validity: bits && this.#add(bits) };
    if (!offsets && members && children)
      return { ...base, children: children.map((child, i) => this.write(members[i].type, child, start, end, gaps)) };
    if (!offsets) return { ...base, data: this.#add((values as Values).subarray(start, end)) };
    const bounds = offsets.subarray(start, end + 1);
    if (members && children) {
      const item = type.name === "MAP" ? { name: "STRUCT", members } : members[0].type;
      const items = this.write(item, children[0], offsets[start], offsets[end]);
      return { ...base, data: this.#entries(bounds), children: [items] };
    }
    const { wire } = passageOf(type);
    if (wire === "VARCHAR" || wire === "BLOB") return { ...base, ...this.#texts(values as Uint8Array, bounds, gaps) };
    return { ...base, data: this.#add((values as Values).subarray(offsets[start], offsets[end])) };
  }

  finish(): Uint8Array {
    const bytes = allocate(this.#size);
    for (const [at, part] of this.#parts) bytes.set(part, at);
    return bytes;
  }

  #add(view: ArrayBufferView): Span {
    const at = this.#size;
    this.#parts.push([at, bytesOf(view)]);
    this.#size += 8 * Math.ceil(view.byteLength / 8);
    return [at, view.byteLength];
  }

  /** A list is its first item and its length, in 64 bits each. */
  #entries(offsets: Int32Array): Span {
    const words = new Int32Array(4 * (offsets.length - 1));
    for (let row = 0; row < offsets.length - 1; row++) {
      words[4 * row] = offsets[row] - offsets[0];
      words[4 * row + 2] = offsets[row + 1] - offsets[row];
    }
    return this.#add(words);
  }

  #texts(text: Uint8Array, offsets: Int32Array, gaps: Uint8Array | undefined): Pick<Vector, "data" | "heap"> {
    const rows = offsets.length - 1;
    const words = new Int32Array(TEXT_WORDS * rows);
    const bytes = bytesOf(words);
    // The heap is made of runs of whole values, so that it is valid UTF-8 whatever a gap's slot holds.
    const runs: Uint8Array[] = [];
    let [runStart, before, long] = [offsets[0], 0, false];
    for (let row = 0; row < rows; row++) {
      const start = offsets[row];
      const length = offsets[row + 1] - start;
      if (gaps !== undefined && gaps[row] !== 0) {
        if (length === 0) continue;
        runs.push(text.subarray(runStart, start));
        before += start - runStart;
        runStart = start + length;
        continue;
      }
      const word = TEXT_WORDS * row;
      words[word] = length;
      for (let i = 0, inline = length > INLINE_BYTES ? 4 : length; i < inline; i++)
        bytes[4 * word + 4 + i] = text[start + i];
      if (length <= INLINE_BYTES) continue;
      words[word + 2] = before + start - runStart;
      long = true;
    }
    const data = this.#add(words);
    if (!long) return { data };
    const last = text.subarray(runStart, offsets[rows]);
    return { data, heap: this.#add(runs.length > 0 ? Buffer.concat([...runs, last]) : last) };
  }
}
