import { deepStrictEqual } from "node:assert";
import { isUtf8 } from "node:buffer";
import { writeFileSync } from "node:fs";
import { isNumber } from "lossless-json";
import { expect, test } from "vitest";
import { OnceflowError } from "../../src/data/errors.ts";
import { csv } from "../../src/data/formats/csv/csv.ts";
import { schemaOf, t } from "../../src/data/t.ts";
import { INFER, Load } from "../csv/loading.ts";
import { expectedRow, REFUSED, UNSURE } from "../data/reference.ts";
import { noWaiting, scratchFile } from "../file/reader.ts";
import { LONG, mutate, oneOf, type Pick, picker, rounds, tally, tokens } from "./fuzzing.ts";

const SCHEMA = schemaOf(
  t.record({
    id: t.int64(),
    name: t.string().nullable(),
    price: t.decimal().nullable(),
    at: t.timestamp(),
    weight: t.float64(),
    note: t.string().nullable(),
  }),
);
const HEADER = `${SCHEMA.map(({ name }) => name)}\n`;
const WORDS = tokens(...'",\n\r \t\\\0.-e09\xc3\xff', '""', '","', '"\n', '\n"', "\r\n", "null", "9223372036854775808");

function rowOf(pick: Pick): string {
  const text = () => oneOf(pick, ["", "Ann", "ZoÃ«", '""', '"a, b"', '"say ""hi"""', '"two\nlines"', "5\\ pipe"]);
  const at = new Date(1_700_000_000_000 + pick(2e9)).toISOString();
  const cells = [pick(10 ** pick(10)), text(), pick(5) ? pick(1e6) / 100 : "", at, pick(1e5) / 8, text()];
  return cells.map((cell) => (pick(9) || /"/.test(`${cell}`) ? cell : `"${cell}"`)) + oneOf(pick, ["\n", "\r\n"]);
}

const FIELD = /"((?:[^"]|"")*)"(?!")[ \r]*(,|\n)|(?!")([^,\n]*?)(,|\r*\n)/y;

/** The documented grammar, on text with a character for each byte. A row with a broken quote has no cells. */
function* rowsIn(text: string) {
  for (let at = 0, line = 2; at < text.length; ) {
    const start = at;
    let cells: (string | null)[] | undefined = [];
    for (let ended = false; !ended; ) {
      FIELD.lastIndex = at;
      const [match, quoted, afterQuoted, bare, afterBare] = FIELD.exec(text) ?? [];
      at = match === undefined ? text.indexOf("\n", at) + 1 : at + match.length;
      if (match === undefined) cells = undefined;
      cells?.push(quoted?.replaceAll('""', '"') ?? (bare || null));
      ended = (afterQuoted ?? afterBare) !== ",";
    }
    const raw = text.slice(start, at);
    if (/[^, \t\r\n]/.test(raw)) yield { line, raw, cells };
    line += raw.split("\n").length - 1;
  }
}

function expected(raw: string, cells: (string | null)[] | undefined): unknown {
  if (cells?.length !== SCHEMA.length || !isUtf8(Buffer.from(raw, "latin1"))) return REFUSED;
  const members = SCHEMA.map(({ name, type }, i) => [name, type.kind === "string" ? cells[i] : cells[i] || null]);
  // Spaces and commas may group digits.
  const spaced = [0, 2, 4].some((i) => cells[i] && !isNumber(cells[i]) && /^[-+\d\s,.e]+$/i.test(cells[i]));
  return spaced ? UNSURE : expectedRow(SCHEMA, Buffer.from(JSON.stringify(Object.fromEntries(members)), "latin1"));
}

test("CSV files, damaged", LONG, async () => {
  noWaiting();
  const counts = tally("right", "refused", "unjudged");
  const pick = picker();
  const format = csv(SCHEMA, { delimiter: ",", headerLine: 1, decimalMark: "." });
  for (let round = 0; round < rounds(10); round++) {
    const rows = Array.from({ length: 500 }, () => Buffer.from(rowOf(pick), "latin1"));
    const body = Buffer.concat([
      ...rows.map((row, i) => (i > 2 && pick(2) ? mutate(row, pick, WORDS) : row)),
      Buffer.of(10),
    ]);
    const load = await new Load(scratchFile(Buffer.concat([Buffer.from(HEADER), body]), "a.csv"), () => format).run();
    const refused = new Set(load.letters.map(({ origin }) => origin));
    for (const { line, raw, cells } of rowsIn(body.toString("latin1"))) {
      const got = refused.delete(`a.csv:${line}`) ? REFUSED : load.rows.shift();
      const due = expected(raw, cells);
      if (due !== UNSURE) deepStrictEqual({ raw, is: got }, { raw, is: due });
      counts[due === UNSURE ? "unjudged" : due === REFUSED ? "refused" : "right"]++;
    }
    expect([load.rows, [...refused]]).toEqual([[], []]);
  }
  expect(Math.min(counts.right, counts.refused)).toBeGreaterThan(500);
});

test("the start of a CSV file of which nothing is declared, damaged", LONG, async () => {
  noWaiting();
  const counts = tally("loaded", "stopped");
  const pick = picker();
  const path = scratchFile("", "a.csv");
  const start = Buffer.from("id,name,price\n1,Ann,2.5\n");
  const rest = [2, 3, 4, 5, 6, 7].map((id) => `${id},n${id},${id}.25`);
  for (let round = 0; round < rounds(100); round++) {
    const damaged = mutate(start, pick, [...WORDS, ...tokens(";", "|", "#", "sep=;\n", "\xef\xbb\xbf")]);
    writeFileSync(path, Buffer.concat([damaged, Buffer.from(`\n${rest.join("\n")}\n`)]));
    const load = await new Load(path, (schema) => csv(schema, INFER)).run().catch((error) => {
      if (!(error instanceof OnceflowError) || error.kind !== "usage") throw error;
    });
    counts[load ? "loaded" : "stopped"]++;
    // Whatever is taken for the header, each sound row is there whole, as a row or as a dead letter.
    const seen = load && [...load.rows.map((row) => Object.values(row).join()), ...load.letters.map((l) => l.payload)];
    if (seen) expect(seen, JSON.stringify(damaged.toString("latin1"))).toEqual(expect.arrayContaining(rest));
  }
  expect(Math.min(counts.loaded, counts.stopped)).toBeGreaterThan(5);
});
