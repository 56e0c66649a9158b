import type { DataType } from "../../../data/types.ts";
import { type Conversion, cast, chain, type Rules, reasonOf, respell } from "../../sql/conversion.ts";
import { interval, precision, time, zonedTime } from "../../sql/times.ts";
import { uuid } from "../../sql/uuid.ts";
import { type ColumnType, MAX_NAME_BYTES, passageOf, type Wire } from "../types.ts";
import { array } from "./arrays.ts";
import { composite } from "./composites.ts";
import { uniqueKeys } from "./jsonb.ts";
import { numeric } from "./numeric.ts";
import type { Width } from "./rows.ts";
import { atMost, withoutNul } from "./text.ts";
import { date, timeRange, timestamp } from "./times.ts";

export const WIDTHS: Readonly<Record<Wire, Width>> = {
  bool: 1,
  int2: 2,
  int4: 4,
  float4: 4,
  date: 4,
  int8: 8,
  float8: 8,
  time: 8,
  timestamp: 8,
  timestamptz: 8,
  bytea: "variable",
  text: "variable",
  numeric: "variable",
  uuid: "variable",
};

function smallint(rules: Rules): Conversion {
  const reason = reasonOf(rules, "is out of range for a 16-bit integer");
  return (column, length, refuse) => {
    const values = column.values as Int32Array;
    for (let row = 0; row < length; row++) {
      if ((values[row] << 16) >> 16 !== values[row] && !column.gaps?.[row]) refuse(row, reason);
    }
    return column;
  };
}

/** A plain number, or dollars as PostgreSQL prints them. The server's own reading depends on its locale, and rounds. */
function money(modifier: number, rules: Rules): Conversion[] {
  const dollars = /^\s*-?\$-?(\d{1,3}(,\d{3}){1,6}|\d+)(\.\d+)?\s*$/;
  const plain = respell(rules, (text) => (dollars.test(text) ? text.replace(/[$,]/g, "") : text));
  return [plain, cast({ kind: "string" }, { kind: "decimal" }, rules), numeric(modifier, rules)];
}

/** What takes a column of the type's kind to what its wire type holds. */
function conversionsOf({ name, modifier, members }: ColumnType, rules: Rules): Conversion[] {
  if (members) return [composite(members, rules, converter)];
  switch (name) {
    case "int2":
      return [smallint(rules)];
    case "numeric":
      return [numeric(modifier, rules)];
    case "money":
      return money(modifier, rules);
    case "varchar":
    case "bpchar":
      return modifier < 0 ? [] : [atMost(modifier - 4, rules.countsBytes ? "bytes" : "characters", rules)];
    case "name":
      return [atMost(MAX_NAME_BYTES, "bytes", rules)];
    case "char":
      return [atMost(1, "bytes", rules)];
    case "jsonb":
      return [uniqueKeys(rules)];
    case "uuid":
      return [uuid(rules)];
    case "date":
      return [date(rules)];
    case "time":
      return [precision(modifier, rules), time(rules)];
    case "timestamp":
    case "timestamptz":
      return [precision(modifier, rules), timestamp(rules)];
    case "interval":
      return [interval(rules)];
    case "timetz":
      return [zonedTime(rules)];
    default: {
      const range = /^(date|ts|tstz)(?:multi)?range$/.exec(name);
      return range ? [timeRange(range[1] as "date" | "ts" | "tstz", rules)] : [];
    }
  }
}

/** From a column of any type to one that can be written as `type`, or as the elements of that array. */
function scalar(from: DataType, type: ColumnType, rules: Rules): Conversion {
  const { kind, wire } = passageOf(type);
  return chain(
    cast(from, { kind }, rules),
    ...conversionsOf(type, rules),
    ...(wire === "text" ? [withoutNul(rules)] : []),
  );
}

/** From a column of any type to one that can be written as `type`. */
export function converter(from: DataType, type: ColumnType, rules: Rules): Conversion {
  if (!type.delimiter) return scalar(from, type, rules);
  const elements = scalar({ kind: "json" }, type, { ...rules, name: `${rules.name}[]` });
  return array(from, type, rules, { convert: elements, width: WIDTHS[passageOf(type).wire] });
}
