import { keyOf } from "../checkpoint/letter-context.ts";
import { bufferOf } from "../data/buffers.ts";
import { CHANGE, TRUNCATE } from "../data/change.ts";
import type { Records } from "../data/formats/format.ts";
import { valueJson } from "../data/render.ts";
import type { Source } from "../sources/source.ts";

/** What a record changes: the rows of some keys, all rows, or, if it cannot be decoded, nobody knows what. */
export type Touch = readonly string[] | "all" | undefined;

/**
 * The database decides which keys are equal, by types and collations. So this errs towards equal: it ignores case,
 * accents, spaces, the punctuation of a UUID, and the spelling of a number.
 */
function loosely(value: string): string {
  const text = value
    .normalize("NFKD")
    .toLowerCase()
    .replace(/[\p{M}\s"{}]|(?<=\w)-/gu, "");
  return /^[+-]?\d+(\.\d*)?$/.test(text)
    ? text
        .replace(/^\+?(-?)0*(?=\d)/, "$1")
        .replace(/(\.\d*?)0*$/, "$1")
        .replace(/\.$/, "")
    : text;
}

/** A record's message key, fit for a `Map`. */
export function messageKey(records: Records, row: number): string | undefined {
  const key = keyOf(records, row);
  return key && bufferOf(key).toString("latin1");
}

/** Tells what each record touches, in the targets whose keys these lists of the source's fields are. */
export function touchReader({ format, metadata }: Source, keys: readonly (readonly string[])[]) {
  const wanted = format.schema.filter(({ name }) => name === CHANGE.name || keys.some((key) => key.includes(name)));
  const decode = format.decoder(wanted.map(({ name }) => name));
  const fields = [...wanted, ...metadata];
  const renders = fields.map(valueJson);
  const indexOf = (field: string) => fields.findIndex(({ name }) => name === field);
  const indexes = keys.map((key) => key.map(indexOf));
  return async (records: Records): Promise<Touch[]> => {
    const { batch } = await decode(records);
    const columns = [...batch.columns, ...(records.metadata ?? [])];
    const kinds = columns[indexOf(CHANGE.name)]?.values;
    const touches = Array.from({ length: records.count }, (): Touch => undefined);
    for (let row = 0; row < batch.length; row++) {
      const record = batch.origins[row];
      const value = (i: number) => loosely(renders[i](columns[i], i < wanted.length ? row : record));
      touches[record] = kinds?.[row] === TRUNCATE ? "all" : indexes.map((key, target) => `${target} ${key.map(value)}`);
    }
    return touches;
  };
}
