import { parse } from "csv-parse/sync";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { type CsvOptions, csv } from "../../src/data/formats/csv/csv.ts";
import { t } from "../../src/data/t.ts";
import { noWaiting, scratchFile } from "../file/reader.ts";
import { INFER, Load } from "./loading.ts";

const infer = (content: string | Uint8Array, options?: CsvOptions, encoding?: string) =>
  new Load(scratchFile(content, "a.csv"), (schema) => csv(schema, { ...INFER, ...options }), encoding).run();
const declare = (fields: Parameters<typeof t.record>[0], content: string | Uint8Array, options?: CsvOptions) =>
  new Load(scratchFile(content, "a.csv"), () => csv(t.record(fields), options)).run();
const text = t.string().nullable();

test("any fields come back as csv-parse reads them", async () => {
  const cell = fc.string({ unit: fc.constantFrom('"', ",", ";", "\n", "\r\n", " ", "\\", "a", "1", "é", "😀", "\t") });
  const row = fc.tuple(fc.boolean(), fc.array(cell, { minLength: 3, maxLength: 3 }));
  const file = fc.tuple(
    fc.array(row, { maxLength: 8 }),
    fc.constantFrom(",", ";", "\t"),
    fc.constantFrom("\n", "\r\n"),
  );
  const property = fc.asyncProperty(file, async ([rows, delimiter, newline]) => {
    const lines = rows.map(([always, cells]) =>
      ["x", ...cells.map((c) => (always || /["\n,;\t]/.test(c) ? `"${c.replaceAll('"', '""')}"` : c))].join(delimiter),
    );
    const content = [["k", "a", "b", "c"].join(delimiter), ...lines, ""].join(newline);
    const cast = (value: string, { quoting }: { quoting: boolean }) => (value === "" && !quoting ? null : value);
    const load = await declare({ k: text, a: text, b: text, c: text }, content);
    expect([load.rows, load.letters]).toEqual([parse(content, { columns: true, delimiter, cast }), []]);
  });
  await fc.assert(property, { seed: 5, numRuns: 300 });
});

test("an empty field is null, and in quotes empty text", async () => {
  const { rows } = await infer('id,note,n\n1,"",""\n2,,5\n');
  expect(rows).toEqual([
    { id: 1n, note: "", n: null },
    { id: 2n, note: null, n: 5n },
  ]);
});

const CLEAN = "id,name,price,day\n1,Zoë €,12.50,2024-01-31\n2,Bo,1234.5,2024-02-01\n";
const ROWS = [
  { id: 1n, name: "Zoë €", price: "12.50", day: "2024-01-31" },
  { id: 2n, name: "Bo", price: "1234.5", day: "2024-02-01" },
];
const Order = { id: t.int64(), name: t.string(), price: t.decimal(), day: t.date() };
const german = CLEAN.replaceAll(",", ";").replaceAll(".", ",");

describe("as people save it", () => {
  test.each<[string, string | Uint8Array]>([
    ["clean", CLEAN],
    ["semicolons", CLEAN.replaceAll(",", ";")],
    ["tabs", CLEAN.replaceAll(",", "\t")],
    ["bars", CLEAN.replaceAll(",", "|")],
    ["decimal commas", german],
    ["grouped digits", german.replace("1234", "1.234")],
    ["a sep line", `sep=;\r\n${german}`],
    ["a byte-order mark", `\ufeff${CLEAN}`],
    ["UTF-16", Buffer.from(`\ufeff${CLEAN}`, "utf16le")],
    ["big-endian UTF-16", Buffer.from(`\ufeff${CLEAN}`, "utf16le").swap16()],
    ["CRLF", CLEAN.replaceAll("\n", "\r\n")],
    ["CR", CLEAN.replaceAll("\n", "\r")],
    ["blank rows", `\n${CLEAN.replaceAll("\n", "\n,,,\n \n")}`],
    ["a title", `Orders\n${CLEAN}`],
    ["a title with a comma", `Orders, May 2024\n\n${german}`],
    ["a padded title", `Orders,,,\nMade by:,Ann,,\n,,,\n${CLEAN}`],
    ["spaces after commas", CLEAN.replaceAll(",", ", ").replace("Bo", '"Bo"')],
    ["every field in quotes", CLEAN.replace(/[^,\n]+/g, '"$&"')],
    ["a delimiter after each row", CLEAN.replace(/(\d)\n/g, "$1,\n")],
    ["a delimiter after the header", CLEAN.replace("\n", ",\n")],
  ])("%s", async (_, content) => {
    for (const { rows, letters } of [await infer(content), await declare(Order, content)]) {
      expect([rows, letters]).toEqual([ROWS, []]);
    }
  });

  test("a word for null in the first row is no second header", async () => {
    expect((await infer("name,qty\nw,n/a\nx,1\ny,2\n")).rows.map(({ qty }) => qty)).toEqual(["n/a", "1", "2"]);
  });

  test("header case and spaces", async () => {
    expect((await declare(Order, CLEAN.replace("id,name", "ID , Name"))).rows).toEqual(ROWS);
  });

  test("another encoding needs its name", async () => {
    const bytes = Buffer.from(CLEAN.replace("€", "\x80"), "latin1");
    expect((await infer(bytes)).letters).toMatchObject([{ reason: expect.stringContaining("--encoding") }]);
    expect((await infer(bytes, {}, "windows-1252")).rows).toEqual(ROWS);
  });

  test.each<[string, RegExp, CsvOptions, object]>([
    ["1,a\n2,b\n", /no header.*--columns/, { columns: ["n", "s"] }, { n: 1n, s: "a" }],
    ["a,b;c\nx,y;z\n", /"," or ";".*--delimiter/, { delimiter: ";" }, { "a,b": "x,y", c: "z" }],
    [
      "People\nfirst,last\nAnn,Lee\n",
      /title or the header.*--header-line/,
      { headerLine: 2 },
      { first: "Ann", last: "Lee" },
    ],
    ["Sales,Q1\nname,qty\nx,1\ny,2\n", /words on line 2.*--header-line 2/, { headerLine: 2 }, { name: "x", qty: 1n }],
    [
      "name,mass\n,kg\nx,1\ny,2\n",
      /--columns if it holds units/,
      { headerLine: 2, columns: ["s", "n"] },
      { s: "x", n: 1n },
    ],
    ["name,qty\nw,few\nx,1\ny,2\n", /--header-line 1 if it is data/, { headerLine: 1 }, { name: "w", qty: "few" }],
    ["a,a\n1,2\n", /"a" twice/, { headerLine: 1, columns: ["a", "b"] }, { a: 1n, b: 2n }],
  ])("%j stops with the flag that settles it", async (content, message, options, first) => {
    await expect(infer(content)).rejects.toThrow(message);
    expect((await infer(content, options)).rows[0]).toEqual(first);
  });

  test.each<[string, "." | ",", string]>([
    ["k;n\na;1.234\n", ".", "1.234"],
    ["k;n\na;1.234\n", ",", "1234"],
    ["k;n\na;1,234\n", ",", "1.234"],
    ['k,n\na,"1,234"\n', ".", "1234"],
    ['k,n\na,"12,5"\n', ",", "12.5"],
  ])("%j needs its decimal mark, such as %s", async (content, decimalMark, n) => {
    for (const { rows, letters } of [await infer(content), await declare({ n: t.decimal() }, content)]) {
      expect([rows, letters]).toMatchObject([
        [],
        [{ origin: "a.csv:2", reason: expect.stringContaining("--decimal-mark") }],
      ]);
    }
    expect((await declare({ n: t.decimal() }, content, { decimalMark })).rows).toEqual([{ n }]);
    expect(String((await infer(content, { decimalMark })).rows[0].n)).toBe(n);
  });

  test("a date that reads two ways needs its order", async () => {
    const content = "k,day\na,01/02/2024\n";
    expect((await declare({ day: t.date() }, content)).letters[0].reason).toMatch(/--date-format/);
    expect((await declare({ day: t.date() }, content, { dateFormat: "dmy" })).rows).toEqual([{ day: "2024-02-01" }]);
  });

  test("a word for null needs to be named, and is text in quotes", async () => {
    const content = 'n,s\nNULL,NULL\n1,"NULL"\n';
    const fields = { n: t.int32().nullable(), s: text };
    expect((await declare(fields, content)).letters[0].reason).toMatch(/--null 'NULL'/);
    expect((await declare(fields, content, { nullText: "NULL" })).rows).toEqual([
      { n: null, s: null },
      { n: 1, s: "NULL" },
    ]);
  });
});

describe("inference", () => {
  test.each([
    [["007", "12"], "string"],
    [["+4930", "12"], "string"],
    [["1.5", "12E3"], "string"],
    [["192.168.100.200", "555 123 456"], "string"],
    [["1", "12345678901234567890123"], "decimal"],
    [["9007199254740993", "-1"], "int64"],
    [["1", "2.50"], "decimal"],
    [["1", "null"], "string"],
    [["01/02/2024", "2024-01-31"], "string"],
    [["[1]", "\\u0041"], "string"],
  ])("%j is %s, as written", async (values, kind) => {
    const { rows, types } = await infer(`k,v\n${values.map((value) => `a,${value}\n`).join("")}`);
    expect([types.v, rows.map(({ v }) => String(v))]).toEqual([kind, values]);
  });

  test("a value that first appears late widens its column", async () => {
    const { rows, types, letters } = await infer(`a,b,c\n${"1,2,3\n".repeat(12_000)}1.5,x,03\n`);
    expect([types, letters]).toEqual([{ a: "decimal", b: "string", c: "string" }, []]);
    expect(rows.at(-1)).toEqual({ a: "1.5", b: "x", c: "03" });
  });

  test("dates in other spellings are text, with a notice, until their order is named", async () => {
    const content = "day,at,version\n01/02/2024,1.2.2024 10:30,1.2.10\n";
    expect(await infer(content)).toMatchObject({ rows: [{ day: "01/02/2024" }], notices: ["CSV_DATES"] });
    expect((await infer(content, { dateFormat: "dmy" })).rows).toEqual([
      { day: "2024-02-01", at: 1706783400000000n, version: "1.2.10" },
    ]);
  });

  test("a row of totals does not turn numbers into text", async () => {
    const { rows, letters } = await infer("id,n\n1,5\nTotal,5\n");
    expect([rows, letters]).toMatchObject([[{ id: 1n, n: 5n }], [{ payload: "Total,5" }]]);
  });

  test("a column with no name counts once it has a value", async () => {
    expect((await infer(",a,\n0,x,\n")).rows).toEqual([{ column_1: 0n, a: "x" }]);
  });
});

test("declared types take their usual spellings", async () => {
  const fields = {
    ok: t.bool(),
    at: t.timestamp(),
    x: t.float64(),
    doc: t.json(),
    list: t.list(t.int32()),
    raw: t.bytes(),
  };
  const content = 'ok,at,x,doc,list,raw\nt,2024-01-31 10:00:00+01, 1e3 ,"{""a"": 1.0}","[1,2]",\\x00ff\n';
  expect((await declare(fields, content)).rows).toEqual([
    { ok: true, at: 1706691600000000n, x: 1000, doc: '{"a": 1.0}', list: [1, 2], raw: Uint8Array.of(0, 255) },
  ]);
});

test("columns that match no field", async () => {
  const content = "id,more\n1,007\n";
  const id = t.int32();
  expect((await declare({ id }, content, { newFields: "refuse" })).letters[0].reason).toMatch(/"more" is not in the/);
  expect((await declare({ id, rest: t.json().optional() }, content, { strays: "rest" })).rows).toEqual([
    { id: 1, rest: '{"more":"007"}' },
  ]);
  expect((await declare({ other: id.optional() }, content)).letters[0].reason).toMatch(/No column/);
  expect((await declare({ id, other: id }, content)).letters[0].reason).toMatch(/"other" is missing/);
});

test("a broken row is a dead letter that takes no other with it", async () => {
  noWaiting();
  const lines = [
    "id,s",
    "1,a",
    "2",
    "3,b,c",
    '4,"open',
    "5,d",
    '6,"two\nlines"',
    '7,"x"y',
    '8,5" pipe',
    "id,s",
    '9,"end',
    "10,e",
    "",
  ];
  const { rows, letters } = await infer(lines.join("\n"));
  expect(rows.map(({ id, s }) => `${id} ${s}`)).toEqual(["1 a", "5 d", "6 two\nlines", '8 5" pipe', "10 e"]);
  expect(letters.map(({ origin, payload, reason }) => [origin, payload, reason.split(".")[0]])).toEqual([
    ["a.csv:3", "2", "The row has 1 field, and the header has 2"],
    ["a.csv:4", "3,b,c", "The row has 3 fields, and the header has 2"],
    ["a.csv:5", '4,"open', "The row has a quote that is not closed"],
    ["a.csv:9", '7,"x"y', "The row has text after a closing quote"],
    ["a.csv:11", "id,s", "The row repeats the header"],
    ["a.csv:12", '9,"end', "The row has a quote that is not closed"],
  ]);
});

test("quotes can be ordinary text", async () => {
  expect((await infer('id\ts\n1\t"Hi" he said\n', { quote: "none" })).rows).toEqual([{ id: 1n, s: '"Hi" he said' }]);
});
