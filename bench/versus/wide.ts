import { draw } from "../orders.ts";

const START = Date.UTC(2024, 4, 1);
const WORDS = ["north", "east", "south", "west", "zürich", 'the \\"old\\" mill', "harbour road", "unit 7b"];
const TIMES = Array.from({ length: 4096 }, (_, i) => `"${new Date(START + 7919 * i).toISOString()}"`);

/** Each kind of column, how many there are of it, and its JSON for a random number. */
const KINDS: readonly [name: string, type: string, count: number, json: (n: number) => string][] = [
  ["count", "int", 12, (n) => `${n % 100_000}`],
  ["ref", "bigint", 6, (n) => `${n * 1009}`],
  ["label", "text", 14, (n) => `"${WORDS[n % WORDS.length]} ${n % 997}"`],
  ["amount", "numeric(12,2)", 5, (n) => `${(n % 10_000_000) / 100}`],
  ["score", "float8", 3, (n) => `${(n % 1_000_000) / 1000}`],
  ["flag", "bool", 4, (n) => `${n % 2 === 0}`],
  ["seen", "timestamptz", 3, (n) => TIMES[n % TIMES.length]],
  ["detail", "jsonb", 2, (n) => `{"source":{"app":"shop","build":${n % 500}},"tags":["t${n % 9}","t${n % 31}"]}`],
];

const FIELDS = KINDS.flatMap(([name, type, count, json]) =>
  Array.from({ length: count }, (_, i) => ({ name: `${name}_${i + 1}`, type, json, optional: i % 2 === 1 })),
).map((field, salt) => ({ ...field, salt, key: `,"${field.name}":` }));

export const WIDE_COLUMNS = ["id bigint", ...FIELDS.map(({ name, type }) => `${name} ${type}`)].join(", ");

const REQUIRED = FIELDS.filter(({ optional }) => !optional);
const OPTIONAL = FIELDS.filter(({ optional }) => optional);

/** A record for 50 columns. After the id and 26 required fields come about two thirds of the 23 optional ones, shuffled. */
export function wideJson(id: number): string {
  const fields = [...REQUIRED];
  for (const field of OPTIONAL) {
    if (draw(id, 100 + field.salt, 3) === 0) continue;
    const place = REQUIRED.length + draw(id, 200 + field.salt, fields.length - REQUIRED.length + 1);
    fields.push(fields[place]);
    fields[place] = field;
  }
  let text = `{"id":${id}`;
  for (const { key, json, salt } of fields) text += key + json(draw(id, 10 + salt, 2 ** 30));
  return `${text}}`;
}
