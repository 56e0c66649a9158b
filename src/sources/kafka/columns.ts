import { isUtf8 } from "node:buffer";
import { RecordWalker } from "../../clients/kafka/walker.ts";
import { type Column, NULL, PRESENT } from "../../data/batch.ts";
import { DAY_SECONDS, FIRST_DAY, LAST_DAY } from "../../data/calendar.ts";
import { ColumnWriter, finishColumns, writeText } from "../../data/writer.ts";
import type { MetadataField, MetadataKind } from "./metadata.ts";

const NO_TIMESTAMP = -1;
const FIRST_MS = FIRST_DAY * DAY_SECONDS * 1000;
const END_MS = (LAST_DAY + 1) * DAY_SECONDS * 1000;
const LONG_COPY = 48;

/** Appends bytes to a row, and gives all their bits in one byte, which shows whether they are ASCII. */
function append(writer: ColumnWriter, row: number, bytes: Uint8Array, start: number, length: number): number {
  const at = writer.offsets[row + 1];
  writer.reserveBytes(at + length);
  writer.offsets[row + 1] = at + length;
  const target = writer.bytes;
  if (length >= LONG_COPY) {
    target.set(bytes.subarray(start, start + length), at);
    return 0xff;
  }
  let bits = 0;
  for (let i = 0; i < length; i++) {
    target[at + i] = bytes[start + i];
    bits |= bytes[start + i];
  }
  return bits;
}

function appendText(writer: ColumnWriter, row: number, text: string): void {
  const at = writer.offsets[row + 1];
  writer.reserveBytes(at + 3 * text.length);
  writer.offsets[row + 1] = writeText(text, writer.bytes, at);
}

function needsNoEscape(bytes: Uint8Array, start: number, end: number): boolean {
  for (let i = start; i < end; i++) {
    if (bytes[i] < 0x20 || bytes[i] > 0x7e || bytes[i] === 0x22 || bytes[i] === 0x5c) return false;
  }
  return true;
}

/** Appends the rest of a member whose name has been begun, from the next run of the walker's bytes. */
function appendMember(writer: ColumnWriter, row: number, walker: RecordWalker): void {
  const length = walker.run();
  const { bytes, at: end } = walker;
  if (length < 0) appendText(writer, row, '":null');
  else if (needsNoEscape(bytes, end - length, end)) {
    appendText(writer, row, '":"');
    append(writer, row, bytes, end - length, length);
    appendText(writer, row, '"');
  } else {
    const run = Buffer.from(bytes.buffer, bytes.byteOffset + end - length, length);
    // NUL is valid UTF-8, but it marks binary data, and databases refuse it in JSON.
    const text = isUtf8(run) && !run.includes(0);
    appendText(writer, row, text ? `":${JSON.stringify(run.toString())}` : `Base64":"${run.toString("base64")}"`);
  }
}

/** Makes the metadata columns, a record at a time. */
export class MetadataColumns {
  readonly #kinds: readonly MetadataKind[];
  readonly #writers: readonly ColumnWriter[];
  readonly #headers = new RecordWalker();

  constructor(fields: readonly MetadataField[]) {
    this.#kinds = fields.map(({ kind }) => kind);
    this.#writers = fields.map(({ field }) => new ColumnWriter(field));
  }

  reserve(rows: number): void {
    for (const writer of this.#writers) writer.reserve(rows);
  }

  /** Writes the row of the walker's record, and gives the reason if that record must be refused. */
  write(row: number, record: RecordWalker, partition: number, offset: number, timestamp: number): string | undefined {
    let reason: string | undefined;
    for (let i = 0; i < this.#writers.length; i++) {
      const writer = this.#writers[i];
      const kind = this.#kinds[i];
      writer.gaps[row] = PRESENT;
      if (kind === "offset") writer.setScaled(row, offset, 1, 0);
      else if (kind === "partition") writer.view.setInt32(4 * row, partition, true);
      else if (kind === "headers") this.#writeHeaders(writer, row, record);
      else if (kind === "timestamp") {
        const fits = timestamp >= FIRST_MS && timestamp < END_MS;
        if (fits && timestamp !== NO_TIMESTAMP) writer.setScaled(row, timestamp, 1000, 0);
        else writer.gap(row, NULL);
        if (!fits) reason = "The record's Kafka timestamp lies outside the years 1 to 9999.";
      } else if (record.keyLength < 0) writer.gap(row, NULL);
      else {
        const { bytes, keyStart, keyLength } = record;
        writer.offsets[row + 1] = writer.offsets[row];
        const ascii = append(writer, row, bytes, keyStart, keyLength) < 0x80;
        if (kind === "key" && !ascii && !isUtf8(bytes.subarray(keyStart, keyStart + keyLength))) {
          writer.gap(row, NULL);
          reason = "The record's key is not UTF-8 text. Ask for the metadata keyBytes in place of key.";
        }
      }
    }
    return reason;
  }

  /** Fills the row of a record that cannot be read at all. */
  skip(row: number): void {
    for (const writer of this.#writers) writer.gap(row, NULL);
  }

  finish(rows: number): Column[] {
    return finishColumns(this.#writers, rows);
  }

  /** An array, since names may repeat and their order counts. */
  #writeHeaders(writer: ColumnWriter, row: number, record: RecordWalker): void {
    const walker = this.#headers;
    walker.reset(record.bytes, record.headersStart, record.at);
    writer.offsets[row + 1] = writer.offsets[row];
    const count = walker.varint();
    for (let i = 0; i < count; i++) {
      appendText(writer, row, i === 0 ? '[{"key' : '},{"key');
      appendMember(writer, row, walker);
      appendText(writer, row, ',"value');
      appendMember(writer, row, walker);
    }
    appendText(writer, row, count === 0 ? "[]" : "}]");
  }
}
