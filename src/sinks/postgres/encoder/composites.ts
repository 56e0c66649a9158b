import type { Column } from "../../../data/batch.ts";
import type { DataType } from "../../../data/types.ts";
import { textReader } from "../../../data/values.ts";
import { type Conversion, cast, chain, type Rules, respell } from "../../sql/conversion.ts";
import { type ColumnType, isRoundedUnseen, type Member, passageOf } from "../types.ts";

/** Makes the conversion of a whole column, as for a table's. */
export type Converter = (from: DataType, type: ColumnType, rules: Rules) => Conversion;

const TEXT: DataType = { kind: "string" };
const TIMES = ["date", "time", "timestamp", "localTimestamp"];
/** The server reads these exactly or not at all, in spellings of its own. */
const EXACT = ["bool", "bytea"];

/** The members of a row literal, as the server splits it. An empty one is null. */
function split(literal: string): (string | undefined)[] | undefined {
  const text = literal.trim();
  if (text[0] !== "(") return undefined;
  const members: (string | undefined)[] = [];
  let member: string | undefined;
  for (let at = 1, quoted = false; at < text.length; at++) {
    const char = text[at];
    if (!quoted && (char === "," || char === ")")) {
      members.push(member);
      member = undefined;
      if (char === ")") return at === text.length - 1 ? members : undefined;
      continue;
    }
    member ??= "";
    if (char === "\\" || (quoted && char === '"' && text[at + 1] === '"')) member += text[++at];
    else if (char === '"') quoted = !quoted;
    else member += char;
  }
  return undefined;
}

const quote = (member: string | undefined) => (member === undefined ? "" : `"${member.replace(/["\\]/g, "\\$&")}"`);

/** Checks a member's text by the rules of its type, and gives text that the server reads as the same value. */
function memberOf({ name, type }: Member, outer: Rules, convert: Converter): Conversion {
  const { kind, wire } = passageOf(type);
  // The elements of an array stay as they were spelled, so they must not rest on an option.
  const unaided = type.delimiter && { epochUnit: undefined, timeZone: undefined, dateFormat: undefined };
  const rules = { ...outer, ...unaided, name: `${outer.name}.${name}` };
  if (EXACT.includes(type.name)) return (column) => column;
  if (isRoundedUnseen(type) && !rules.round)
    return respell(rules, () => ({ fault: "has a precision that could round it unseen. Pass --round to allow that" }));
  const check = convert(kind === "json" && !type.delimiter ? { kind } : TEXT, type, rules);
  if (wire === "text" && !type.delimiter) return check;
  const iso = TIMES.includes(kind) && !type.delimiter;
  const spell = iso ? chain(cast(TEXT, { kind }, rules), cast({ kind }, TEXT, rules)) : chain();
  return (column, length, refuse) => {
    check(column, length, refuse);
    return spell(column, length, refuse);
  };
}

/** The server would round and cut the members of a row literal, guess their zone and take `now`. */
export function composite(members: readonly Member[], rules: Rules, convert: Converter): Conversion {
  const read = textReader();
  let rows: (string | undefined)[][] = [];
  const parse = respell(rules, (text, row) => {
    const parts = split(text);
    rows[row] = parts ?? [];
    return parts ? "" : { fault: "is not a row literal such as (1,a)" };
  });
  const conversions = members.map((member, i) =>
    chain(
      respell(rules, (_, row) => rows[row][i]),
      memberOf(member, rules, convert),
    ),
  );
  let columns: Column[] = [];
  // Whether there are as many members as the type has now is for the server to say.
  const join = respell(rules, (_, row) => {
    const spelled = rows[row].map((part, i) => (!columns[i] || columns[i].gaps?.[row] ? part : read(columns[i], row)));
    return `(${spelled.map(quote)})`;
  });
  return (column, length, refuse) => {
    const parsed = parse(column, length, refuse);
    columns = conversions.map((conversion) => conversion(parsed, length, refuse));
    const joined = join(parsed, length, refuse);
    [rows, columns] = [[], []];
    return joined;
  };
}
