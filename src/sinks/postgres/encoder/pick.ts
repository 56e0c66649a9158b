import { allocate, viewOf } from "../../../data/buffers.ts";
import { type Chunk, ORDINAL_BYTES } from "./recipe.ts";

type Rows = Pick<Chunk, "bytes" | "offsets">;

/** The length from which a native copy repays the view that it needs. */
const LONG_COPY = 256;

/** Copies rows, each given by its chunk's index in `from` and its own in `rows`. The buffer has room for ordinals. */
export function pickRows(chunks: readonly Rows[], from: Uint32Array, rows: Uint32Array): Rows {
  const starts = chunks.map(({ offsets }) => offsets);
  const views = chunks.map(({ bytes }) => viewOf(bytes));
  const offsets = new Uint32Array(rows.length + 1);
  for (let i = 0; i < rows.length; i++)
    offsets[i + 1] = offsets[i] + starts[from[i]][rows[i] + 1] - starts[from[i]][rows[i]];
  const bytes = allocate(offsets[rows.length] + rows.length * ORDINAL_BYTES).subarray(0, offsets[rows.length]);
  const view = viewOf(bytes);
  for (let i = 0; i < rows.length; i++) {
    const source = views[from[i]];
    const start = starts[from[i]][rows[i]] | 0;
    const at = offsets[i] | 0;
    const size = (offsets[i + 1] | 0) - at;
    if (size >= 4 && size < LONG_COPY) {
      // The last word overlaps the one before it, which saves a loop over the odd bytes.
      for (let k = 0; k < size - 4; k += 4) view.setInt32(at + k, source.getInt32(start + k, true), true);
      view.setInt32(at + size - 4, source.getInt32(start + size - 4, true), true);
    } else bytes.set(chunks[from[i]].bytes.subarray(start, start + size), at);
  }
  return { bytes, offsets };
}
