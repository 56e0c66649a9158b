import { expect, test } from "vitest";
import { DuckFile } from "./file.ts";

/** For each type, JSON values with the text that DuckDB gives back, or a part of the reason for refusing them. */
const CASES: Record<string, Record<string, string | RegExp>> = {
  boolean: { true: "true", '"x"': /Field/ },
  tinyint: { "-128": "-128", "128": /outside the range/, "1.5": /--round/ },
  usmallint: { "65535": "65535", "-1": /outside the range/ },
  uinteger: { "4294967295": "4294967295", "4294967296": /outside the range/ },
  bigint: { "9007199254740993": "9007199254740993", "9223372036854775808": /range/ },
  ubigint: { "18446744073709551615": "18446744073709551615", "18446744073709551616": /outside the range/ },
  hugeint: { [`${-(2n ** 127n)}`]: `${-(2n ** 127n)}`, [`${2n ** 127n}`]: /outside the range/, "-3": "-3" },
  uhugeint: { [`${2n ** 128n - 1n}`]: `${2n ** 128n - 1n}`, "0.5": /--round/ },
  bignum: { "-1e45": `-1${"0".repeat(45)}`, "1.5": /--round/ },
  "decimal(4,2)": { "-99.99": "-99.99", "100": /outside the range/, "0.005": /--round/, "1.500e1": "15.00" },
  "decimal(18,4)": { "-99999999999999.9999": "-99999999999999.9999", "-4294967.296": "-4294967.2960" },
  "decimal(38,23)": { "0.12345678901234567890123": "0.12345678901234567890123", "-1.5": `-1.5${"0".repeat(22)}` },
  double: { "0.1": "0.1", '"NaN"': "nan" },
  text: {
    '"twelve bytes"': "twelve bytes",
    '"thirteen byte"': "thirteen byte",
    '"é\\u0000😀 and more"': "é\0😀 and more",
    '""': "",
  },
  json: { '{"n": 7777777777777777771.10}': '{"n": 7777777777777777771.10}' },
  blob: { '"/wAB/wAB/wAB/wAB/wAB"': "\\xFF\\x00\\x01".repeat(5) },
  uuid: { '"F0112233-4455-6677-8899-aabbccddeeff"': "f0112233-4455-6677-8899-aabbccddeeff", '"f0"': /not a UUID/ },
  date: { '"0001-01-01"': "0001-01-01", '"today"': /Field/ },
  time: { '"23:59:59.999999"': "23:59:59.999999" },
  timetz: { '"10:00:00+02"': "10:00:00+02", '"10:00:00Z"': "10:00:00+00", '"10:00:00"': /offset/ },
  timestamp: { '"2024-03-31 02:30:00"': "2024-03-31 02:30:00" },
  timestamptz: { '"2024-05-01T12:00:00.000001+02:00"': "2024-05-01 10:00:00.000001+00", "1700000000": /--epoch-unit/ },
  timestamp_ms: { '"1969-01-01T00:00:00.123"': "1969-01-01 00:00:00.123", '"2024-01-01T00:00:00.0001"': /--round/ },
  timestamp_ns: { '"2024-01-01T00:00:00.000001"': "2024-01-01 00:00:00.000001", '"2999-01-01T00:00:00"': /no value/ },
  interval: {
    '"P1Y2DT3.5S"': "1 year 2 days 00:00:03.5",
    '"2 hours"': "02:00:00",
    "5": /--epoch-unit/,
    '"x"': /no value/,
  },
  "enum ('ok', 'it''s')": { '"it\'s"': "it's", '"angry"': /no value of the type ENUM/ },
  "decimal(20,1)[][]": {
    "[[9007199254740993.1,null],[],null]": "[[9007199254740993.1, NULL], [], NULL]",
    "[[0.05]]": /--round/,
  },
  "text[]": { '["a text of some length",null,""]': "[a text of some length, NULL, '']", '"a"': /not an array/ },
  "int[2]": { "[1,2]": "[1, 2]", "[1]": /2 items/ },
  "struct(a uuid, b tinyint[])": {
    '{"b":[1]}': "{'a': NULL, 'b': [1]}",
    '{"c":1}': /no place/,
    '{"b":[300]}': /range/,
  },
  "map(int, text)": { '{"1":"one","2":null}': "{1=one, 2=NULL}", '{"1":"a","1.0":"b"}': /key twice/, "[]": /object/ },
  variant: { "1": /cannot fill exactly/ },
};

test("every type keeps its values exactly, or refuses them", async () => {
  const types = Object.keys(CASES);
  const file = await DuckFile.with(`CREATE TABLE t (n int, ${types.map((type, i) => `c${i} ${type}`)})`);
  const cases = types.flatMap((type, column) =>
    Object.entries(CASES[type]).map(([sent, wanted]) => ({ type, column, sent, wanted })),
  );
  await file.loader().load(cases.map(({ column, sent }, n) => `{"n":${n},"c${column}":${sent}}`));
  const rows = await file.query("SELECT COLUMNS(*)::text FROM t");
  const letters = await file.letters();
  for (const [n, { type, column, sent, wanted }] of cases.entries()) {
    const { n: _, ...row } = rows.find((one) => one.n === String(n)) ?? {};
    const stored = Object.entries(row).filter(([, value]) => value !== null);
    const reason = letters.find((letter) => letter.startsWith(`${n}|`));
    if (typeof wanted === "string")
      expect.soft(reason ?? stored, `${sent} as ${type}`).toEqual([[`c${column}`, wanted]]);
    else expect.soft(reason ?? String(stored), `${sent} as ${type}`).toMatch(wanted);
  }
});

test("long texts and lists stay with their rows over many vectors, around nulls and refusals", async () => {
  const file = await DuckFile.with("CREATE TABLE t (n smallint, s text, l text[])");
  const text = (n: number) => (n % 7 === 0 ? null : `${n}`.repeat(n % 9));
  const records = Array.from({ length: 7000 }, (_, n) => ({
    n: n % 1000 === 1 ? 40_000 : n,
    s: text(n),
    l: Array(n % 4).fill(text(n)),
  }));
  await file.loader().load(records);
  expect(await file.query("FROM t")).toEqual(records.filter(({ n }) => n < 40_000));
});

test("round rounds halves away from zero", async () => {
  const file = await DuckFile.with("CREATE TABLE t (d decimal(4,1), b bignum, s timestamp_s)");
  await file.loader({ round: true }).load(['{"d":-0.25,"b":-2.5,"s":"2024-01-01T00:00:00.5"}', '{"d":999.95}']);
  expect(await file.rows()).toEqual(["-0.3|-3|2024-01-01 00:00:01"]);
  expect(await file.letters()).toEqual([expect.stringMatching(/^1\|.*outside the range/)]);
});
