import fc from "fast-check";
import { describe, expect, test, vi } from "vitest";
import { type Type, t } from "../../src/data/t.ts";
import { fromDate, fromIso, parseDuration, toDate, toIso } from "../../src/data/time.ts";
import type { ValueOptions } from "../../src/data/types.ts";
import { SEEDED } from "./arbitraries.ts";
import { readAs } from "./records.ts";

/** A JSON value, what it gives or a pattern for the reason to refuse it, and any options. */
type Example = [string, unknown, ValueOptions?];

function examples(type: Type, list: Example[]): void {
  test.each(list.map(([text, result, options]) => ({ text, result, options })))("$text $options", (example) => {
    const { value, reason } = readAs(type, example.text, example.options);
    if (example.result instanceof RegExp) expect(reason).toMatch(example.result);
    else expect(reason ?? value).toEqual(example.result);
  });
}

const utc = (text: string, micros = 0n) => BigInt(Date.parse(`${text}Z`)) * 1000n + micros;
const berlin = { timeZone: "Europe/Berlin" };
const round = { round: true };

describe("int64", () =>
  examples(t.int64(), [
    ["9007199254740993", 9007199254740993n],
    ["9223372036854775808", /^Field "v" is out of range for a 64-bit integer\.$/],
    ["1.0", 1n],
    ["1e3", 1000n],
    ['" +012 "', 12n],
    ["0e999999999999", 0n],
    ["1e999999999999", /out of range/],
    ["1e-999999999999", 0n, round],
    ["1.5", /--round/],
    ["2.5", 3n, round],
    ["-0.5", -1n, round],
    ["0.05", 0n, round],
    ["9223372036854775807.5", /out of range/, round],
    ['""', /not a number/],
    ["true", /not a number/],
    ["[1]", /is an array, not a number/],
    ["null", /is null/],
  ]));

describe("float64", () =>
  examples(t.float64(), [
    ["-0", -0],
    ["1e400", /out of range/],
    ['"NaN"', Number.NaN],
    ['"-Infinity"', -Infinity],
    ["NaN", /not valid JSON/],
    ['"0x10"', /not a number/],
  ]));

describe("decimal", () =>
  examples(t.decimal(), [
    ["0.12345678901234567890123", "0.12345678901234567890123"],
    ["1.50", "1.50"],
    ['"+007.50"', "7.50"],
    ['"-.5"', "-0.5"],
    ["1e131071", "1e131071"],
    ["1e131072", /more than 131072 digits/],
    ["1e-16384", /16383 after/],
    ['"NaN"', /not a number/],
  ]));

describe("bool", () =>
  examples(t.bool(), [
    ['"TRUE"', true],
    ['"no"', false],
    ["1", true],
    ["2", /not true or false/],
  ]));

describe("string", () =>
  examples(t.string(), [
    ["1.50", "1.50"],
    ["false", "false"],
    ['{"a": [1]}', '{"a": [1]}'],
    ['"\\ud83d\\ude00\\u00e9\\/\\u0000"', "😀é/\0"],
    ['"\ufeffa"', "\ufeffa"],
    ['"\\ud83d"', /^Field "v" holds a lone surrogate/],
    ['"\\ude00\\ud83d"', /lone surrogate/],
  ]));

describe("json", () =>
  examples(t.json(), [
    ['{"n": 7777777777777777771, "n": "\\u00e9"}', '{"n": 7777777777777777771, "n": "\\u00e9"}'],
    ["null", "null"],
    ["[1,]", /not valid JSON/],
  ]));

describe("bytes", () =>
  examples(t.bytes(), [
    ['"+/8="', Uint8Array.of(251, 255)],
    ['"-_8"', Uint8Array.of(251, 255)],
    ['"\\\\xFBff"', Uint8Array.of(251, 255)],
    ['""', new Uint8Array()],
    ['"\\\\xfbf"', /base64/],
    ['"not base64!"', /base64/],
    ["1234", /base64/],
  ]));

describe("timestamp", () =>
  examples(t.timestamp(), [
    ['"2024-05-01T10:00:00.000001Z"', utc("2024-05-01T10:00:00", 1n)],
    ['"2024-05-01 12:00:00,5+02"', utc("2024-05-01T10:00:00.5")],
    ['"2024-05-01T04:30-0530"', utc("2024-05-01T10:00:00")],
    ['"1969-12-31T23:59:59.999999999Z"', -1n],
    ['"20240501T100000Z"', utc("2024-05-01T10:00:00")],
    ['"2024-05-01 12:00:00 +0200 CEST"', utc("2024-05-01T10:00:00")],
    ['"2024-05-01T12:00+02:00[Europe/Berlin]"', utc("2024-05-01T10:00:00")],
    ['"Wed, 01 May 2024 10:00:00 GMT"', utc("2024-05-01T10:00:00")],
    ['"01/May/2024:12:00:00 +0200"', utc("2024-05-01T10:00:00")],
    ['"5/31/2024 12:05 AM UTC"', utc("2024-05-31T00:05:00")],
    ['"2024-04-30T24:00:00Z"', utc("2024-05-01T00:00:00")],
    ['"2024-05-01 10:00:00 EST"', /has a zone that is not/],
    ['"2016-12-31T23:59:60Z"', /does not exist/],
    ['"2023-02-29T00:00:00Z"', /does not exist/],
    ['"now"', /ISO 8601/],
    ['"2024-05-01T12:00:00"', /--time-zone/],
    ['"2024-05-01"', /--time-zone/],
    ['"2024-05-01T12:00:00"', utc("2024-05-01T10:00:00"), berlin],
    ['"2024-03-31 01:59:59"', utc("2024-03-31T00:59:59"), berlin],
    ['"2024-03-31 02:00:00"', /skipped/, berlin],
    ['"2024-03-31 03:00:00"', utc("2024-03-31T01:00:00"), berlin],
    ['"2024-10-27 02:30:00"', /repeated/, berlin],
    ['"1880-01-01 00:53:28"', utc("1880-01-01T00:00:00"), berlin],
    ['"2011-12-30 12:00:00"', /skipped/, { timeZone: "Pacific/Apia" }],
    ["1700000000000", /--epoch-unit/],
    ["1700000000000", utc("2023-11-14T22:13:20"), { epochUnit: "ms" }],
    ['"1700000000000"', utc("2023-11-14T22:13:20"), { epochUnit: "ms", ...berlin }],
    ["1700000000.25", utc("2023-11-14T22:13:20.25"), { epochUnit: "s" }],
    ["1700000000000", /outside the years/, { epochUnit: "s" }],
    ["-1", -1n, { epochUnit: "ns" }],
  ]));

describe("localTimestamp", () =>
  examples(t.localTimestamp(), [
    ['"2024-03-31 02:30:00"', utc("2024-03-31T02:30:00"), berlin],
    ['"2024-05-01T10:00:00Z"', /--time-zone/],
    ['"2024-05-01T10:00:00Z"', utc("2024-05-01T12:00:00"), berlin],
    ["86400", utc("1970-01-02T00:00:00"), { epochUnit: "s" }],
    ["86400", utc("1970-01-02T01:00:00"), { epochUnit: "s", ...berlin }],
  ]));

describe("date", () =>
  examples(t.date(), [
    ...["31/01/2024", "1/31/2024", "2024/1/31", "31.01.2024", "20240131", "31-JAN-2024", "January 31st, 2024"].map(
      (text): Example => [`"${text}"`, "2024-01-31"],
    ),
    ['"Jun 12 1998"', "1998-06-12"],
    ['"02/02/2024"', "2024-02-02"],
    ['"01/02/2024"', /--date-format/],
    ['"01/02/2024"', "2024-02-01", { dateFormat: "dmy" }],
    ['"01/02/2024"', "2024-01-02", { dateFormat: "mdy" }],
    ['"31/01/2024"', /does not exist in the order mdy/, { dateFormat: "mdy" }],
    ['"31/01/24"', /--date-format/],
    ['"24/01/31"', "2024-01-31", { dateFormat: "ymd" }],
    ['"0000-00-00"', /does not exist/],
    ['"2024-01-31T00:00:00Z"', "2024-01-31"],
    ['"2024-01-31T23:30:00Z"', /--round/],
    ['"2024-01-31T23:30:00Z"', "2024-01-31", round],
    ['"2024-01-31T23:00:00Z"', "2024-02-01", berlin],
    ["20240131", /--epoch-unit/],
  ]));

describe("time", () =>
  examples(t.time(), [
    ['"10:30"', 37_800_000_000n],
    ['"1:30:00.5 pm"', 48_600_500_000n],
    ['"24:00:00"', 86_400_000_000n],
    ['"24:00:01"', /does not exist/],
    ['"10:30Z"', /has a zone/],
    ["1500", 1_500_000n, { epochUnit: "ms" }],
  ]));

test("counts since 1970 keep every digit", () => {
  const units = { s: 6, ms: 3, us: 0, ns: -3 } as const;
  const nanos = fc.oneof(fc.bigInt({ min: 0n, max: 10n ** 19n }), fc.constant(9_007_199_253_999_999_000n));
  fc.assert(
    fc.property(nanos, fc.constantFrom("s", "ms", "us", "ns"), (count, epochUnit) => {
      const scale = 10n ** BigInt(units[epochUnit] + 3);
      const text = `${count / scale}.${String(scale + (count % scale)).slice(1) || 0}`;
      expect(readAs(t.timestamp(), text, { epochUnit })).toEqual({ value: count / 1000n });
    }),
    { ...SEEDED, numRuns: 500 },
  );
});

test("the host's zone changes nothing", ({ onTestFinished }) => {
  onTestFinished(() => void vi.unstubAllEnvs());
  vi.stubEnv("TZ", "Europe/Berlin");
  expect(new Date(0).getTimezoneOffset()).toBe(-60);
  expect(readAs(t.localTimestamp(), '"31 Mar 2024 02:30"')).toEqual({ value: utc("2024-03-31T02:30:00") });
  expect(readAs(t.date(), '"2024-03-31"')).toEqual({ value: "2024-03-31" });
});

test("times convert for user functions", () => {
  expect(toIso(fromIso("2024-05-01T12:00:00.000001+02:00"))).toBe("2024-05-01T10:00:00.000001Z");
  expect(fromIso("2024-05-01 12:00", "Europe/Berlin")).toBe(fromDate(new Date("2024-05-01T10:00:00Z")));
  expect(toDate(-1n).toISOString()).toBe("1969-12-31T23:59:59.999Z");
  expect(() => fromIso("2024-05-01 12:00")).toThrow(/zone/);
  expect(() => fromIso("2024-05-01 12:00", "Mars/Olympus")).toThrow(/IANA/);
  expect(() => fromDate(new Date(Number.NaN))).toThrow(/invalid/);
});

test("a duration needs its unit", () => {
  expect(["500ms", "1.1s", "1m", "7 days", "0s"].map(parseDuration)).toEqual([500, 1100, 60_000, 604_800_000, 0]);
  for (const text of ["5", "", "-1s", "soon", "1M"]) expect(() => parseDuration(text)).toThrow(/not a duration/);
});
