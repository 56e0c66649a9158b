import type { Column, Values } from "../../../data/batch.ts";
import { Input } from "../../../data/read/input.ts";
import { membersOf, skipSpace, skipValue } from "../../../data/read/syntax.ts";
import type { DataType } from "../../../data/types.ts";
import { type Conversion, cast, chain, fieldOf, type Rules, reasonOf, respell } from "../../sql/conversion.ts";
import type { ColumnType, Member } from "../types.ts";

type Converter = (from: DataType, type: ColumnType, rules: Rules) => Conversion;

const ANY: DataType = { kind: "json" };

function struct(members: readonly Member[], rules: Rules, converter: Converter): Conversion {
  const split = cast(ANY, { kind: "record", fields: members.map(({ name }) => fieldOf({ name }, ANY)) }, rules);
  const inner = members.map(({ name, type }) => converter(ANY, type, { ...rules, name: `${rules.name}.${name}` }));
  return chain(split, ({ gaps, children = [] }, length, refuse) => ({
    gaps,
    children: children.map((child, i) =>
      inner[i](child, length, (row, reason) => {
        if (!gaps?.[row]) refuse(row, reason);
      }),
    ),
  }));
}

function list(items: Conversion, rules: Rules): Conversion {
  return chain(cast(ANY, { kind: "list", item: fieldOf(rules, ANY) }, rules), (column, length, refuse) => {
    const offsets = column.offsets as Int32Array;
    let row = 0;
    const converted = items((column.children as Column[])[0], offsets[length], (item, reason) => {
      if (item < offsets[row]) row = 0;
      while (offsets[row + 1] <= item) row++;
      if (!column.gaps?.[row]) refuse(row, reason);
    });
    return { ...column, children: [converted] };
  });
}

/** Refuses the lists for which `fault` gives one. */
function checked(rules: Rules, fault: (items: Column, start: number, end: number) => string | undefined): Conversion {
  return (column, length, refuse) => {
    const offsets = column.offsets as Int32Array;
    for (let row = 0; row < length; row++) {
      const found = !column.gaps?.[row] && fault((column.children as Column[])[0], offsets[row], offsets[row + 1]);
      if (found) refuse(row, reasonOf(rules, found));
    }
    return column;
  };
}

/** From a JSON object to an array of its entries, with the values' text as it was. */
function entries(rules: Rules): Conversion {
  const input = new Input(rules);
  const decoder = new TextDecoder();
  return respell(rules, (text) => {
    input.load(text);
    const start = skipSpace(input.bytes, 0);
    const members = input.bytes[start] === 0x7b ? membersOf(input, start) : undefined;
    if (!members) return { fault: "is not an object" };
    const valueAt = (at: number) => decoder.decode(input.bytes.subarray(at, skipValue(input, at, 0)));
    return `[${members.map(({ name, at }) => `{"key":${JSON.stringify(name)},"value":${valueAt(at)}}`)}]`;
  });
}

/** Keys are compared as they are stored, since "1" and "1.0" can be one number. */
function repeatedKey({ children = [] }: Column, start: number, end: number): string | undefined {
  const { values, offsets } = children[0];
  if (!values) return undefined;
  const seen = new Set<unknown>();
  for (let at = start; at < end; at++)
    seen.add(offsets ? (values as Values).subarray(offsets[at], offsets[at + 1]).join() : values[at]);
  return seen.size < end - start ? "has a key twice" : undefined;
}

/** From JSON to a struct, a map, an array or a list, whose parts follow the same rules as a column's values. */
export function nested({ name, size, members = [] }: ColumnType, rules: Rules, converter: Converter): Conversion {
  if (name === "STRUCT") return struct(members, rules, converter);
  if (name === "MAP")
    return chain(entries(rules), list(struct(members, rules, converter), rules), checked(rules, repeatedKey));
  const items = list(converter(ANY, members[0].type, { ...rules, name: `${rules.name}[]` }), rules);
  if (name === "LIST") return items;
  const fault = `does not have the ${size} items that its column takes`;
  return chain(
    items,
    checked(rules, (_, start, end) => (end - start === size ? undefined : fault)),
  );
}
