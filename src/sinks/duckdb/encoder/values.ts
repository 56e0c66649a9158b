import type { DataType } from "../../../data/types.ts";
import { type Conversion, cast, chain, type Rules, respell } from "../../sql/conversion.ts";
import { interval, precision, time, zonedTime } from "../../sql/times.ts";
import { uuid } from "../../sql/uuid.ts";
import { type ColumnType, GROWING, passageOf } from "../types.ts";
import { nested } from "./nested.ts";
import { plain, scaled, wholeNumber, within } from "./numbers.ts";

const SMALL: Readonly<Record<string, readonly [number, number]>> = {
  TINYINT: [-128, 127],
  UTINYINT: [0, 255],
  SMALLINT: [-32_768, 32_767],
  USMALLINT: [0, 65_535],
  UINTEGER: [0, 2 ** 32 - 1],
};

const LARGE: Readonly<Record<string, readonly [bigint, bigint]>> = {
  UBIGINT: [0n, 2n ** 64n - 1n],
  HUGEINT: [-(2n ** 127n), 2n ** 127n - 1n],
  UHUGEINT: [0n, 2n ** 128n - 1n],
};

/** DuckDB keeps a UUID as a little-endian number with its top bit flipped, so that it sorts as its text does. */
const asNumber: Conversion = (column, length) => {
  const bytes = column.values as Uint8Array;
  for (let at = 0; at < 16 * length; at += 16) {
    bytes[at] ^= 0x80;
    bytes.subarray(at, at + 16).reverse();
  }
  return column;
};

const part = (letter: string) => String.raw`(?:([+-]?\d+(?:\.\d+)?)${letter})?`;
const ISO_DURATION = new RegExp(`^P(?=.)${[..."YMWD"].map(part).join("")}(?:T${[..."HMS"].map(part).join("")})?$`);
const UNITS = ["years", "months", "weeks", "days", "hours", "minutes", "seconds"];

/** DuckDB does not read ISO 8601's durations. */
function duration(rules: Rules): Conversion {
  return respell(rules, (text) => {
    const counts = ISO_DURATION.exec(text)?.slice(1);
    return counts ? counts.flatMap((count, i) => (count ? `${count} ${UNITS[i]}` : [])).join(" ") : text;
  });
}

/** What takes a column of the type's kind to what its wire type holds. */
function conversionsOf({ name, size = 0, scale = 0 }: ColumnType, rules: Rules): Conversion[] {
  if (SMALL[name]) return [within(...SMALL[name], rules)];
  if (LARGE[name] || name === "BIGNUM") return [wholeNumber(LARGE[name], rules)];
  switch (name) {
    case "DECIMAL":
      return [scaled(size, scale, rules)];
    case GROWING:
      return [plain(rules)];
    case "UUID":
      return [uuid(rules), asNumber];
    case "TIME":
    case "TIME_NS":
      return [time(rules)];
    case "TIME_TZ":
      return [
        zonedTime(rules),
        respell(rules, (text) =>
          text
            .trim()
            .replace(/ ?(Z|UTC)$/i, "+00")
            .replace(" ", ""),
        ),
      ];
    case "TIMESTAMP_S":
      return [precision(0, rules)];
    case "TIMESTAMP_MS":
      return [precision(3, rules)];
    case "INTERVAL":
      return [interval(rules), duration(rules)];
    case "UNION":
    case "VARIANT":
      return [
        respell(rules, () => ({ fault: `is for a column of the type ${name}, which Onceflow cannot fill exactly` })),
      ];
    default:
      return [];
  }
}

/** From a column of any type to one that can be written as `type`. */
export function converter(from: DataType, type: ColumnType, rules: Rules): Conversion {
  const read = cast(from, { kind: passageOf(type).kind }, rules);
  return chain(read, ...(type.members ? [nested(type, rules, converter)] : conversionsOf(type, rules)));
}
