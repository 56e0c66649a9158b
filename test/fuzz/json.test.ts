import { deepStrictEqual, ok } from "node:assert";
import fc from "fast-check";
import { expect } from "vitest";
import type { Decoded } from "../../src/data/formats/format.ts";
import { json } from "../../src/data/formats/json/json.ts";
import { rowJson } from "../../src/data/render.ts";
import { schemaOf, t } from "../../src/data/t.ts";
import type { Schema } from "../../src/data/types.ts";
import { batchOf, rowsOf } from "../../src/data/values.ts";
import { table } from "../data/arbitraries.ts";
import { type Line, recordsOf } from "../data/records.ts";
import { expectedRow, type Node, parse, REFUSED, UNSURE } from "../data/reference.ts";
import { loopProofTest, mutate, oneOf, type Pick, picker, rounds, SEED, tally, tokens } from "./fuzzing.ts";

const WORDS = tokens(
  ...'\0\t\n "\\,:{}[]0159-+.eEunZT\x7f\x80\xc0\xc3\xed\xf4\xff',
  ...[
    "null",
    "true",
    '""',
    "{}",
    "[]",
    '\\"',
    "\\\\",
    "\\u0000",
    "\\ud800",
    "\\ud83d\\ude00",
    "\xc3\xa9",
    "\xef\xbb\xbf",
  ],
  ...["00", "-0", "e3", "e-3", ".0", "999999999", "2147483648", "9007199254740993", "9223372036854775808"],
);

/** The same data as another producer might write it, and now and then with a key added, doubled or dropped. */
function respell({ raw, members, items }: Node, pick: Pick): string {
  const space = () => oneOf(pick, ["", "", "", " ", "\r\n\t"]);
  const escaped = (unit: string) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  const quote = (text: string) => (pick(6) ? JSON.stringify(text) : `"${text.split("").map(escaped).join("")}"`);
  if (items) return `[${space()}${items.map((item) => respell(item, pick) + space()).join(`,${space()}`)}]`;
  if (!members) return raw[0] === '"' ? quote(JSON.parse(raw)) : pick(8) || raw === "null" ? raw : `"${raw}"`;
  const list = [...members];
  if (pick(3) === 0) list.push(...list.splice(pick(list.length + 1), 1 + pick(3)).reverse());
  if (pick(4) === 0) list.splice(pick(list.length + 1), 0, ["extra", parse('{"a":[1e2,"\\n",null]}')]);
  if (pick(12) === 0) list.push(...list.slice(0, 1));
  if (pick(12) === 0) list.shift();
  const key = (name: string) => quote(pick(10) ? name : ` ${name.toUpperCase()}`);
  const spelled = list.map(([name, node]) => `${key(name)}${pick(9) ? "" : " "}:${space()}${respell(node, pick)}`);
  return `{${space()}${spelled.join(`${space()},${space()}`)}${space()}}`;
}

/** Each record's row, or the reason why it was refused. */
function resultsOf(schema: Schema, count: number, { batch, refused }: Decoded): unknown[] {
  const results: unknown[] = [];
  for (const [i, row] of rowsOf(schema, batch).entries()) results[batch.origins[i]] = row;
  for (const { row, reason } of refused) results[row] = reason;
  deepStrictEqual([batch.length + refused.length, Object.keys(results).length], [count, count]);
  return results;
}

type Counts = Record<"right" | "refused" | "unjudged", number>;

/**
 * A new decoder must agree with the reference. One that has learnt the usual lines, and wants only some of the fields,
 * must agree with the new one, reasons included, also where the reference has no opinion.
 */
function judge(schema: Schema, usual: readonly string[], lines: readonly Buffer[], pick: Pick, counts: Counts): void {
  const names = (fields: Schema) => fields.map(({ name }) => name);
  const read = (decode: ReturnType<ReturnType<typeof json>["decoder"]>, fields: Schema, piece: readonly Line[]) =>
    resultsOf(fields, piece.length, decode(recordsOf(piece)) as Decoded);
  const agree = (actual: unknown, expected: unknown, line: Buffer) =>
    deepStrictEqual({ line: line.toString("latin1"), is: actual }, { line: line.toString("latin1"), is: expected });

  const cold = read(json(schema).decoder(names(schema)), schema, lines);
  for (const [i, line] of lines.entries()) {
    const expected = expectedRow(schema, line);
    if (typeof cold[i] === "string") ok(/^(Field|The record) .+\.$/s.test(cold[i]), cold[i]);
    if (expected !== UNSURE) agree(typeof cold[i] === "string" ? REFUSED : cold[i], expected, line);
    counts[expected === UNSURE ? "unjudged" : expected === REFUSED ? "refused" : "right"]++;
  }
  for (const wanted of [schema, schema.filter(() => pick(3) === 0)]) {
    const decode = json(schema).decoder(names(wanted));
    decode(recordsOf(Array.from({ length: 600 }, (_, i) => usual[i % usual.length])));
    // Usual lines between the others keep what was learnt in use.
    const warm = read(
      decode,
      wanted,
      lines.flatMap((line) => [line, oneOf(pick, usual), oneOf(pick, usual)]),
    );
    const project = (row: object) => Object.entries(row).filter(([name]) => names(wanted).includes(name));
    for (const [i, result] of cold.entries()) {
      agree(warm[3 * i], typeof result === "string" ? result : Object.fromEntries(project(result as object)), lines[i]);
    }
  }
}

loopProofTest("JSON of any schema, respelled and damaged", () => {
  const counts = tally("right", "refused", "unjudged");
  const pick = picker();
  for (const { schema, rows } of fc.sample(table, { seed: SEED, numRuns: rounds(50) })) {
    if (rows.length === 0) continue;
    const [batch, render] = [batchOf(schema, rows), rowJson(schema)];
    const plain = rows.map((_, row) => render(batch, row));
    const respelled = plain.flatMap((line) => [line, respell(parse(line), pick), respell(parse(line), pick)]);
    const whole = respelled.map((line) => Buffer.from(line));
    const lines = whole.flatMap((line) => [line, mutate(line, pick, WORDS), mutate(line, pick, WORDS)]);
    judge(schema, pick(3) ? plain : [oneOf(pick, respelled)], lines, pick, counts);
  }
  expect(Math.min(counts.right, counts.refused)).toBeGreaterThan(300);
});

const Bid = t.record({ auction: t.int64(), price: t.decimal(), url: t.string(), at: t.timestamp() });
const Seller = t.record({ id: t.int32(), name: t.string(), rating: t.float64().nullable(), tags: t.list(t.string()) });
const EVENT = schemaOf(
  t.record({
    kind: t.int32(),
    bid: Bid.nullable().optional(),
    seller: Seller.nullable().optional(),
    open: t.bool(),
    day: t.date(),
    extra: t.string(),
  }),
);

function event(pick: Pick, undeclared: boolean): object {
  const text = () => "the quick brown fox, née Ω, jumps over a dog".repeat(3).slice(pick(30), 30 + pick(2) * pick(90));
  const digits = () => pick(10 ** (1 + pick(9)));
  const at = new Date(1_700_000_000_000 + pick(2e9) * 7).toISOString();
  const bid = pick(3) ? { auction: digits() * (pick(4) ? 1 : 1e6), price: digits() / 100, url: text(), at } : null;
  const seller = bid ? null : { id: digits(), name: text(), rating: digits() / 1000, tags: [text()].slice(pick(2)) };
  const more = undeclared ? { trace: text(), hops: [digits(), { ok: true }] } : {};
  return { kind: pick(3), bid, seller, ...more, open: pick(2) === 0, day: at.slice(0, 10), extra: text() };
}

loopProofTest("JSON of one producer, damaged", () => {
  const counts = tally("right", "refused", "unjudged");
  const pick = picker();
  for (let round = 0; round < rounds(4); round++) {
    const write = (value: object) => JSON.stringify(value, null, round & 1).replace(/\n */g, " ");
    const usual = Array.from({ length: 60 }, () => write(event(pick, (round & 2) > 0)));
    const lines = Array.from({ length: 700 }, () => mutate(Buffer.from(oneOf(pick, usual)), pick, WORDS));
    judge(EVENT, usual, lines, pick, counts);
  }
  expect(Math.min(counts.right, counts.refused)).toBeGreaterThan(200);
});
