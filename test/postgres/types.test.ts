import { describe, expect, test } from "vitest";
import { databaseWith, Loader, like, reasons, texts } from "./loader.ts";

/** For each type: JSON as sent, and the text that the column then shows or the reason for refusing it. */
const TYPES: Record<string, [sent: string, result: string | RegExp][]> = {
  smallint: [
    ["-32768", "-32768"],
    ["32768", /16-bit/],
    ["1.5", /--round/],
  ],
  real: [
    ["0.1", "0.1"],
    ['"NaN"', "NaN"],
    ["1e39", /out of range/],
  ],
  "numeric(5,2)": [
    ["999.99", "999.99"],
    ["1.500", "1.50"],
    ["1.505", /--round/],
    ["1000", /below 1e3/],
    ["-0.00", "0.00"],
  ],
  "numeric(2,-2)": [
    ["9900", "9900"],
    ["150", /--round/],
    ["1e4", /too large/],
  ],
  "numeric(2,4)": [
    ["0.0099", "0.0099"],
    ["0", "0.0000"],
    ["0.01", /too large/],
  ],
  money: [
    ["12.34", "$12.34"],
    ['"-$1,234.50"', "-$1,234.50"],
    ["1.005", /--round/],
    ['"1,5"', /not a number/],
    ["1e30", /out of range/],
  ],
  "varchar(3)": [
    ['"äö😀"', "äö😀"],
    ['"abcd"', /longer than the 3/],
    ['"abc "', /longer than the 3/],
    ["1.0", "1.0"],
  ],
  "char(2)": [
    ['"ab"', "ab"],
    ['"ab "', /longer than the 2/],
  ],
  name: [
    [`"${"n".repeat(63)}"`, "n".repeat(63)],
    [`"${"ä".repeat(32)}"`, /63 bytes/],
  ],
  '"char"': [
    ['"a"', "a"],
    ['"ab"', /1 byte /],
  ],
  "bit(3)": [
    ['"101"', "101"],
    ['"1011"', /length 4/],
    ['"10"', /length 2/],
  ],
  date: [
    ['"0001-01-01"', "0001-01-01"],
    ['"today"', /Field "v"/],
    ['"01/02/2024"', /--date-format/],
  ],
  "time(0)": [
    ['"24:00:00"', "24:00:00"],
    ['"10:00:00.5"', /--round/],
  ],
  "timetz(1)": [
    ['"10:00:00.5+02"', "10:00:00.5+02"],
    ['"10:00:00.55+02"', /--round/],
    ['"10:00"', /offset/],
    ['"now"', /offset/],
  ],
  "timestamptz(3)": [
    ['"1901-02-03T04:05:06.789Z"', "1901-02-03 04:05:06.789+00"],
    ['"1901-02-03T04:05:06.7891Z"', /--round/],
    ['"now"', /Field "v"/],
  ],
  interval: [
    ['"P1Y2DT3.000001S"', "1 year 2 days 00:00:03.000001"],
    ['"-1 2:00:00"', "-1 days +02:00:00"],
    ["5", /--epoch-unit/],
    ['"soon"', /invalid input/],
  ],
  "interval(1)": [
    ['"1.5 s"', "00:00:01.5"],
    ['"1.55 s"', /Field "v".*--round/],
  ],
  "interval day": [
    ['"3 days"', "3 days"],
    ['"3 days 1 hour"', /--round/],
  ],
  "interval(0)[]": [
    ['["1 s",null]', "{00:00:01,NULL}"],
    ['["1.5 s"]', /--round/],
  ],
  uuid: [
    ['"{A0EEBC99-9C0B4EF8-BB6D6BB9-BD380A11}"', "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"],
    ['"a0eebc99"', /not a UUID/],
    ['""', /not a UUID/],
  ],
  json: [['{"a": 1e999999, "a":"\\u0000"}', '{"a": 1e999999, "a":"\\u0000"}']],
  jsonb: [
    ['"text"', '"text"'],
    ["[1e999999]", /Field "v".*overflows/],
    ['{"a":{"a":1,"b":"\\":"},"b":[{"a":1},{"a":2}]}', '{"a": {"a": 1, "b": "\\":"}, "b": [{"a": 1}, {"a": 2}]}'],
    ['{"Aa":1,"BB":2}', '{"Aa": 1, "BB": 2}'],
    ['{"a":1,"b":{},"a":2}', /key twice/],
    ['[{"b":{"a":1, "\\u0061" :2}}]', /key twice/],
    ['{"\\u00e4":1,"ä":2}', /key twice/],
    [`{${Array.from({ length: 100 }, (_, i) => `"k${i % 99}":1`)}}`, /key twice/],
  ],
  bytea: [
    ['"AAH/"', "\\x0001ff"],
    ['"\\\\x00ff"', "\\x00ff"],
    ['""', "\\x"],
  ],
  inet: [
    ['"10.0.0.1/8"', "10.0.0.1/8"],
    ['"10.0.0.256"', /invalid input/],
  ],
  tsquery: [
    ['"a & b"', "'a' & 'b'"],
    ['"a & & b"', /Field "v".*syntax error/],
  ],
  regclass: [
    ['"pg_class"', "pg_class"],
    ['"nowhere"', /does not exist/],
  ],
  tstzrange: [
    ['"[2024-01-01T01:00+01:00,)"', '["2024-01-01 00:00:00+00",)'],
    ['"[2024-01-01 00:00,)"', /offset/],
    ['"[now,)"', /ISO 8601/],
  ],
  daterange: [
    ['"empty"', "empty"],
    ['"[01/02/03,)"', /ISO 8601/],
  ],
  "int[]": [
    ["[]", "{}"],
    ['[ [1, 2], [null, "4"] ]', "{{1,2},{NULL,4}}"],
    ['" { {1} , {NULL} } "', "{{1},{NULL}}"],
    ['"[0:1]={1,2}"', "[0:1]={1,2}"],
    ['"[1,2]"', "{1,2}"],
    ["[[1],[2,3]]", /rectangular/],
    ["[1,[2]]", /rectangular/],
    ["[[]]", /empty array/],
    ["[[[[[[[1]]]]]]]", /6 dimensions/],
    ["[1,2.5]", /"v\[\]".*--round/],
    ['"[0:2]={1,2}"', /bounds/],
    ['"{1,}"', /neither/],
    [`"{${" ".repeat(200_000)}\\""`, /neither/],
    ['"{1}x"', /neither/],
    ["1", /neither/],
  ],
  "varchar(3)[]": [
    [String.raw`"{a b,\"x\\\"\",\"null\",nul\\l}"`, /longer/],
    [String.raw`"{a b,\"x\\\"\",\"\",\\,}"`, String.raw`{"a b","x\"","",","}`],
    ['["abc "]', /longer/],
    ['["\\u0000"]', /NUL/],
  ],
  "numeric(3,1)[]": [
    ["[1.5]", "{1.5}"],
    ['"{1.55}"', /--round/],
  ],
  "timestamptz[]": [
    ['["2024-01-01T00:00:00Z"]', '{"2024-01-01 00:00:00+00"}'],
    ['"{now}"', /"v\[\]"/],
  ],
  "jsonb[]": [
    ['[[1],{"a":2},null]', String.raw`{[1],"{\"a\": 2}",NULL}`],
    [String.raw`"{\"[1, 2]\",3}"`, '{"[1, 2]",3}'],
    ['"{oops}"', /invalid input/],
    ['[{"a":1,"a":2}]', /key twice/],
  ],
  "box[]": [['"{(1,1),(0,0);(2,2),(1,1)}"', "{(1,1),(0,0);(2,2),(1,1)}"]],
  short: [
    ['"ab"', "ab"],
    ['"ab "', /longer than the 2/],
    ['"no"', /short_check/],
  ],
  "short[]": [
    ['["ab"]', "{ab}"],
    ['["ab "]', /longer/],
    ['["no"]', /short_check/],
  ],
  prices: [
    ["[1.5]", "{1.5}"],
    ["[1.55]", /--round/],
  ],
  "prices[]": [['["{1.5}"]', '{"{1.5}"}']],
  pair: [
    ['"(1,a)"', "(1,a)"],
    [String.raw`" (,\"a\"\",\\\\) \"b) "`, String.raw`(,"a"",\\) b")`],
    ['"(1,\\"\\")"', '(1,"")'],
    ['"(a,1)"', /Field "v.a"/],
    ['"(1,a"', /not a row literal/],
    ['"(1,a,b)"', /malformed record literal/],
  ],
  sale: [
    ['"(1.5,ab,2024-01-01T01:00:00+01:00,{1.5},\\"(1,a)\\",,)"', '(1.5,ab,"2024-01-01 00:00:00+00",{1.5},"(1,a)",,)'],
    ['"(1.55,,,,,,)"', /"v.price".*--round/],
    ['"(,ab ,,,,,)"', /"v.code" is longer/],
    ['"(,,now,,,,)"', /"v.at"/],
    ['"(,,2024-01-01 00:00:00,,,,)"', /"v.at".*--time-zone/],
    ['"(,,2024-01-01T00:00:00.5Z,,,,)"', /"v.at".*--round/],
    ['"(,,,{1.55},,,)"', /"v.old\[\]".*--round/],
    ['"(,,,,,1.5 s,)"', /"v.took".*--round/],
    [JSON.stringify('(,,,,,,"{""a"":1,""a"":2}")'), /"v.doc" has a key twice/],
  ],
  "sale[]": [
    ['["(1.5,,,,,,)",null]', '{"(1.5,,,,,,)",NULL}'],
    ['["(1.55,,,,,,)"]', /--round/],
  ],
  span: [
    ['"[2024-01-01T00:00:00Z,)"', '["2024-01-01 00:00:00+00",)'],
    ['"[now,)"', /not a range/],
  ],
};

describe("each type takes its values exactly or not at all", () => {
  test.each(Object.entries(TYPES))("%s", async (type, cases) => {
    const db = await databaseWith(`
      CREATE DOMAIN two AS varchar(2); CREATE DOMAIN short AS two CHECK (VALUE <> 'no');
      CREATE DOMAIN prices AS numeric(3,1)[]; CREATE TYPE pair AS (a int, b text);
      CREATE TYPE sale AS (price numeric(3,1), code two, at timestamptz(0), old prices, p pair, took interval(0), doc jsonb);
      CREATE TYPE span AS RANGE (subtype = timestamptz);
      CREATE TABLE t (id int, v ${type})`);
    const records = [...cases.map(([sent]) => sent), "null"].map((sent, id) => `{"id":${id},"v":${sent}}`);
    await new Loader(db.url).load(records);
    const results = { ...Object.fromEntries(await texts(db, "id, v")), ...(await reasons(db)) };
    expect(Object.values(results)).toEqual([
      ...cases.map(([, result]) => (typeof result === "string" ? result : like(result))),
      null,
    ]);
    expect(await db.count("t")).toBe(cases.filter(([, result]) => typeof result === "string").length + 1);
  });
});
