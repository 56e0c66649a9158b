import { type Batch, type Column, PRESENT, type Values } from "./batch.ts";

type Vector = Values | Uint32Array;

function allocate<V extends Vector>(like: V, length: number): V {
  // Buffer's own constructor is deprecated, and a pooled Buffer could not be transferred.
  const Type = like instanceof Uint8Array ? Uint8Array : (like.constructor as new (length: number) => Vector);
  return new Type(length) as V;
}

function words(vector: Vector): Int32Array {
  return new Int32Array(vector.buffer, vector.byteOffset, vector.byteLength / 4);
}

/** Copies by width and not by type, so that each loop sees one kind of array and makes no bigint. */
function gather<V extends Vector>(vector: V, rows: Uint32Array): V {
  const count = rows.length;
  const result = allocate(vector, count);
  if (vector instanceof Uint8Array) {
    for (let i = 0; i < count; i++) result[i] = vector[rows[i]];
    return result;
  }
  const from = words(vector);
  const to = words(result);
  if (vector.BYTES_PER_ELEMENT === 4) {
    for (let i = 0; i < count; i++) to[i] = from[rows[i]];
    return result;
  }
  for (let i = 0; i < count; i++) {
    to[2 * i] = from[2 * rows[i]];
    to[2 * i + 1] = from[2 * rows[i] + 1];
  }
  return result;
}

/** The length from which a native copy repays the view that it needs. */
const LONG_COPY = 48;

/** Rows that follow one another are copied as one. */
function gatherBytes(bytes: Uint8Array, from: Int32Array, to: Int32Array, rows: Uint32Array): Uint8Array {
  const result = new Uint8Array(to[rows.length]);
  for (let i = 0; i < rows.length; ) {
    const start = from[rows[i]];
    let out = to[i];
    let end = from[rows[i] + 1];
    while (++i < rows.length && from[rows[i]] === end) end = from[rows[i] + 1];
    if (end - start >= LONG_COPY) result.set(bytes.subarray(start, end), out);
    else for (let at = start; at < end; at++) result[out++] = bytes[at];
  }
  return result;
}

function gatherGaps(gaps: Uint8Array, rows: Uint32Array): Uint8Array | undefined {
  for (let i = 0; i < rows.length; i++) if (gaps[rows[i]] !== PRESENT) return gather(gaps, rows);
}

/** A new column of the given rows, in the given order. A row may repeat. */
export function takeColumn(column: Column, rows: Uint32Array): Column {
  const gaps = column.gaps && gatherGaps(column.gaps, rows);
  const from = column.offsets;
  if (!from) {
    const children = column.children?.map((child) => takeColumn(child, rows));
    return { gaps, values: column.values && gather(column.values, rows), offsets: undefined, children };
  }
  const offsets = new Int32Array(rows.length + 1);
  for (let i = 0; i < rows.length; i++) offsets[i + 1] = offsets[i] + from[rows[i] + 1] - from[rows[i]];
  if (!column.children) {
    const values = gatherBytes(column.values as Uint8Array, from, offsets, rows);
    return { gaps, values, offsets, children: undefined };
  }
  const items = new Uint32Array(offsets[rows.length]);
  for (let i = 0, out = 0; i < rows.length; i++) {
    for (let item = from[rows[i]]; item < from[rows[i] + 1]; item++) items[out++] = item;
  }
  return { gaps, values: undefined, offsets, children: [takeColumn(column.children[0], items)] };
}

/** A new batch of the given rows, which keep their origins, ranks and watermarks. */
export function takeRows(batch: Batch, rows: Uint32Array): Batch {
  return {
    length: rows.length,
    columns: batch.columns.map((column) => takeColumn(column, rows)),
    origins: batch.origins && gather(batch.origins, rows),
    ranks: batch.ranks && gather(batch.ranks, rows),
    watermarks: batch.watermarks && gather(batch.watermarks, rows),
  };
}

/** The row numbers from `start` up to `end`. */
export function rowRange(start: number, end: number): Uint32Array {
  const rows = new Uint32Array(end - start);
  for (let i = 0; i < rows.length; i++) rows[i] = start + i;
  return rows;
}

function join<V extends Vector>(parts: readonly V[]): V {
  const result = allocate(
    parts[0],
    parts.reduce((sum, part) => sum + part.length, 0),
  );
  let at = 0;
  for (const part of parts) {
    (result as Uint8Array).set(part as Uint8Array, at);
    at += part.length;
  }
  return result;
}

function concatColumns(parts: readonly Column[], lengths: readonly number[]): Column {
  const gaps = parts.some((part) => part.gaps)
    ? join(parts.map((part, i) => part.gaps?.subarray(0, lengths[i]) ?? new Uint8Array(lengths[i]).fill(PRESENT)))
    : undefined;
  const inner = parts.map((part, i) => (part.offsets ? part.offsets[lengths[i]] : lengths[i]));
  const values = parts[0].values && join(parts.map((part, i) => (part.values as Values).subarray(0, inner[i])));
  const children = parts[0].children?.map((_, child) =>
    concatColumns(
      parts.map((part) => (part.children as Column[])[child]),
      inner,
    ),
  );
  if (!parts[0].offsets) return { gaps, values, offsets: undefined, children };
  const offsets = new Int32Array(lengths.reduce((sum, length) => sum + length, 1));
  let row = 0;
  parts.forEach((part, i) => {
    const base = offsets[row];
    for (let at = 1; at <= lengths[i]; at++) offsets[++row] = base + (part.offsets as Int32Array)[at];
  });
  return { gaps, values, offsets, children };
}

/** One batch from several of one schema. It has origins, ranks or watermarks only if all of them do. */
export function concatBatches(batches: readonly Batch[]): Batch {
  if (batches.length === 1) return batches[0];
  const lengths = batches.map((batch) => batch.length);
  const joined = <V extends Vector>(of: (batch: Batch) => V | undefined) =>
    batches.every(of) ? join(batches.map((batch) => (of(batch) as V).subarray(0, batch.length) as V)) : undefined;
  return {
    length: lengths.reduce((sum, length) => sum + length, 0),
    columns: batches[0].columns.map((_, column) =>
      concatColumns(
        batches.map((batch) => batch.columns[column]),
        lengths,
      ),
    ),
    origins: joined((batch) => batch.origins),
    ranks: joined((batch) => batch.ranks),
    watermarks: joined((batch) => batch.watermarks),
  };
}

function addBuffers(buffers: Set<ArrayBufferLike | undefined>, { gaps, values, offsets, children = [] }: Column): void {
  buffers.add(gaps?.buffer).add(values?.buffer).add(offsets?.buffer);
  for (const child of children) addBuffers(buffers, child);
}

/** The buffers behind a batch, each once. */
export function buffersOf(batch: Batch): ArrayBuffer[] {
  const buffers = new Set([batch.origins?.buffer, batch.ranks?.buffer, batch.watermarks?.buffer]);
  for (const column of batch.columns) addBuffers(buffers, column);
  buffers.delete(undefined);
  return [...buffers] as ArrayBuffer[];
}

/** The memory that a batch holds on to. */
export function batchBytes(batch: Batch): number {
  return buffersOf(batch).reduce((sum, buffer) => sum + buffer.byteLength, 0);
}
