import { ABSENT } from "../../batch.ts";
import { CHANGE, UPSERT } from "../../change.ts";
import { valueJson } from "../../render.ts";
import { ColumnWriter, finishColumns } from "../../writer.ts";
import type { Format } from "../format.ts";
import { type Decoder, lateDecoder, wholeDecoder } from "../parts.ts";

function strayDecoder(format: Format, name: string, strays: readonly string[]): Decoder {
  const { schema } = format;
  const indexOf = (wanted: string) => schema.findIndex((field) => field.name === wanted);
  const [target, change] = [indexOf(name), indexOf(CHANGE.name)];
  const members = strays.map(indexOf).map((index) => ({
    index,
    opening: `${JSON.stringify(schema[index].name)}:`,
    spell: valueJson(schema[index]),
  }));
  const spellOwn = valueJson(schema[target]);
  const writer = new ColumnWriter(schema[target]);
  const decode = wholeDecoder(format);
  return async (records) => {
    const decoded = await decode(records);
    const { length, columns } = decoded.batch;
    const own = columns[target];
    if (members.length === 0 && !own.gaps && schema[target].type.kind === "json") return decoded;
    writer.reserve(length);
    for (let row = 0; row < length; row++) {
      if (change >= 0 && columns[change].values?.[row] !== UPSERT) {
        writer.gap(row, ABSENT);
        continue;
      }
      const gathered = own.gaps?.[row] ? "{}" : spellOwn(own, row).trim();
      let text = gathered[0] === "{" ? gathered.slice(1, -1).trim() : `${JSON.stringify(name)}:${gathered}`;
      for (const { index, opening, spell } of members) {
        if (columns[index].gaps?.[row] !== ABSENT) text += `${text && ","}${opening}${spell(columns[index], row)}`;
      }
      writer.gaps[row] = 0;
      writer.setText(row, `{${text}}`);
    }
    const batch = { ...decoded.batch, columns: columns.with(target, finishColumns([writer], length)[0]) };
    return { ...decoded, batch };
  };
}

/**
 * Makes the `json` field `name` an object of all that has no column. JSON's scanner gathers such members itself.
 * Formats that declare their fields have them found, and they are listed in `strays`.
 */
export function withStrays(format: Format, name: string, strays: readonly string[]): Format {
  return { ...format, decoder: lateDecoder(format.schema, async () => strayDecoder(format, name, strays)) };
}
