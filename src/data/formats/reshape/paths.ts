import { ABSENT, type Batch, NULL } from "../../batch.ts";
import { patched, rowsWhere } from "../../patch.ts";
import { KeyCache, Names, UNKNOWN } from "../../read/names.ts";
import { skipColon, skipComma, skipSpace, skipString, skipValue } from "../../read/syntax.ts";
import { takeColumn, takeRows } from "../../select.ts";
import { ColumnWriter } from "../../writer.ts";
import type { Decoded, Format, Records } from "../format.ts";
import { type JsonOptions, json } from "../json/json.ts";
import { type Decoder, foundIn, lateDecoder, wholeDecoder } from "../parts.ts";
import { appendByte, appendClosing, appendRun, appendText } from "../registry/append.ts";
import { Wire } from "../registry/wire.ts";

interface Path {
  /** The start of the member that it makes. */
  readonly opening: string;
  /** The index of the field that it starts in. */
  readonly root: number;
  readonly steps: readonly KeyCache[];
}

/** Where a member of the valid value at `at` starts, or -1. Of null, every member is null. */
function memberAt(wire: Wire, start: number, name: KeyCache): number {
  const { bytes } = wire;
  if (bytes[start] !== 0x7b) return bytes[start] === 0x6e ? start : -1;
  let loose = -1;
  for (let at = skipSpace(bytes, start + 1); bytes[at] !== 0x7d; ) {
    const keyEnd = skipString(wire, at);
    const key = name.find(wire, at, keyEnd);
    at = skipColon(wire, keyEnd);
    if (key.index !== UNKNOWN && !key.loose) return at;
    if (key.loose) loose = at;
    at = skipComma(wire, skipValue(wire, at, 0), 0x7d);
  }
  return loose;
}

/** Makes a JSON object of what the paths lead to in each row, so that the usual rules read and infer those values. */
class Gatherer {
  readonly #wire = new Wire({});
  readonly #writer = new ColumnWriter({ name: "", type: { kind: "json" }, nullable: false, optional: false });
  readonly #paths: readonly Path[];

  constructor(paths: readonly Path[]) {
    this.#paths = paths;
  }

  recordsOf(batch: Batch): Records {
    const writer = this.#writer;
    const count = batch.length;
    writer.reserve(count);
    for (let row = 0; row < count; row++) {
      writer.offsets[row + 1] = writer.offsets[row];
      appendByte(writer, row, 0x7b);
      for (const path of this.#paths) this.#append(path, batch, row);
      appendClosing(writer, row, 0x7d);
    }
    const starts = new Uint32Array(writer.offsets.buffer, 0, count + 1);
    return { count, bytes: writer.bytes, starts, ends: starts.subarray(1), positions: new Float64Array(count) };
  }

  #append({ opening, root, steps }: Path, batch: Batch, row: number): void {
    const [wire, writer] = [this.#wire, this.#writer];
    const { gaps, values, offsets } = batch.columns[root];
    if (gaps?.[row] === NULL) appendText(writer, row, `${opening}null,`);
    if (gaps?.[row] || !offsets || !(values instanceof Uint8Array)) return;
    const size = offsets[row + 1] - offsets[row];
    wire.reserve(size);
    for (let i = 0; i < size; i++) wire.bytes[i] = values[offsets[row] + i];
    wire.bytes[size] = 0;
    let at = skipSpace(wire.bytes, 0);
    // A text field may hold anything.
    if (skipValue(wire, at, 0) < 0) return;
    for (let i = 0; i < steps.length && at >= 0; i++) at = memberAt(wire, at, steps[i]);
    if (at < 0) return;
    appendText(writer, row, opening);
    appendRun(wire, at, skipValue(wire, at, 0), writer, row);
    appendByte(writer, row, 0x2c);
  }
}

function pathDecoder(format: Format, paths: readonly string[], options: JsonOptions): Decoder {
  const { schema } = format;
  const names = new Names(schema.map(({ name }) => name));
  const fields = schema.filter(({ name }) => paths.includes(name));
  const gatherer = new Gatherer(
    paths.map((path) => {
      const [root, ...steps] = path.split(".");
      const keys = steps.map((step) => new KeyCache(new Names([step]), 1));
      return { opening: `${JSON.stringify(path)}:`, root: names.find(root), steps: keys };
    }),
  );
  const decode = wholeDecoder(format);
  // With no field yet, an object that holds none of the paths would be refused as empty.
  const padding = { name: "", type: { kind: "null" }, nullable: true, optional: true } as const;
  const readValues = wholeDecoder(json([...fields, padding], options));
  return async (records) => {
    const rows = await decode(records);
    const values = await readValues(gatherer.recordsOf(rows.batch));
    const { length, origins } = values.batch;
    const batch = (length === rows.batch.length ? rows.batch : takeRows(rows.batch, origins)) as Decoded["batch"];
    const columns = batch.columns.map((column, index) => {
      const nested = values.batch.columns[fields.indexOf(schema[index])];
      if (!nested) return column;
      const given = rowsWhere(length, (row) => nested.gaps?.[row] !== ABSENT);
      return given.length === length ? nested : patched(column, length, takeColumn(nested, given), given);
    });
    const refused = values.refused.map(({ row, reason }) => ({ row: rows.batch.origins[row], reason }));
    const grown = values.found?.filter(({ name }) => name !== padding.name);
    return {
      batch: { ...batch, columns },
      refused: [...rows.refused, ...refused].sort((a, b) => a.row - b.row),
      found: foundIn([rows, { found: grown }]),
    };
  };
}

/**
 * Fills each field that is named by a path, such as `customer.id`, from within the field that the path starts at,
 * which the format must have. `options` has the rules for the values, and for a path that has no field yet.
 */
export function withPaths(format: Format, paths: readonly string[], options: JsonOptions): Format {
  return { ...format, decoder: lateDecoder(format.schema, async () => pathDecoder(format, paths, options)) };
}
