import { type DuckDBAppender, DuckDBDataChunk } from "@duckdb/node-api";
import bindings from "@duckdb/node-bindings";
import { invariant } from "../../data/errors.ts";
import { type Chunk, INLINE_BYTES, type Span, TEXT_WORDS, type Vector } from "./encoder/recipe.ts";

const NO_TEXT = new ArrayBuffer(4 * TEXT_WORDS);

/**
 * Hands the vector all long texts as one value, reads where it has put them, and points each text at its part. The
 * library's own way is a call and a copy for each text.
 */
function pointAtHeap(target: bindings.Vector, bytes: Uint8Array, data: Span, [at, length]: Span): void {
  bindings.copy_data_to_vector(target, 0, NO_TEXT, 0, NO_TEXT.byteLength);
  bindings.vector_assign_string_element_len(target, 0, bytes.subarray(at, at + length));
  const [stored, , low, high] = new Uint32Array(
    Uint8Array.from(bindings.vector_get_data(target, NO_TEXT.byteLength)).buffer,
  );
  invariant(stored === length, "DuckDB did not take a column's texts");
  const words = new Uint32Array(bytes.buffer, data[0], data[1] / 4);
  for (let word = 0; word < words.length; word += TEXT_WORDS) {
    if (words[word] <= INLINE_BYTES) continue;
    const sum = low + words[word + 2];
    words[word + 2] = sum;
    words[word + 3] = sum > 0xffffffff ? high + 1 : high;
  }
}

function fill(target: bindings.Vector, bytes: Uint8Array, { validity, data, heap, children = [] }: Vector): void {
  const buffer = bytes.buffer as ArrayBuffer;
  if (data && heap) pointAtHeap(target, bytes, data, heap);
  if (data?.[1]) bindings.copy_data_to_vector(target, 0, buffer, ...data);
  if (validity?.[1]) {
    bindings.vector_ensure_validity_writable(target);
    bindings.copy_data_to_vector_validity(target, 0, buffer, ...validity);
  }
  for (const [i, child] of children.entries()) {
    if (data) {
      bindings.list_vector_reserve(target, child.length);
      bindings.list_vector_set_size(target, child.length);
    }
    fill(data ? bindings.list_vector_get_child(target) : bindings.struct_vector_get_child(target, i), bytes, child);
  }
}

/** Copies an input's chunks into appenders, a whole vector at a time. One is kept, since only a collection frees it. */
export class ChunkCopier {
  #carrier: DuckDBDataChunk | undefined;

  /** Changes the chunk. */
  copy({ bytes, slices }: Chunk, appender: DuckDBAppender): void {
    this.#carrier ??= DuckDBDataChunk.create(
      Array.from({ length: appender.columnCount }, (_, i) => appender.columnType(i)),
    );
    const carrier = this.#carrier;
    for (const vectors of slices) {
      try {
        for (const [i, vector] of vectors.entries())
          fill(bindings.data_chunk_get_vector(carrier.chunk, i), bytes, vector);
        carrier.rowCount = vectors[0].length;
        appender.appendDataChunk(carrier);
      } finally {
        carrier.reset();
      }
    }
  }
}
