import { bind, constant, type Value } from "../registry/value.ts";
import { STRING } from "./source.ts";

const ESCAPES: Readonly<Record<string, string>> = { a: "\x07", b: "\b", f: "\f", n: "\n", r: "\r", t: "\t", v: "\v" };

function bytesOf(literal: string): Buffer {
  const latin1 = (text: string) => Buffer.from(text).toString("latin1");
  const strings = (literal.match(STRING) ?? []).map((string) =>
    latin1(string.slice(1, -1)).replace(
      /\\(?:([0-7]{1,3})|x([\da-fA-F]{1,2})|(u.{4}|U.{8})|(.))/g,
      (_, octal, hex, point, other) => {
        if (point) return latin1(String.fromCodePoint(Number.parseInt(point.slice(1), 16)));
        return other ? (ESCAPES[other] ?? other) : String.fromCharCode(Number.parseInt(octal ?? hex, octal ? 8 : 16));
      },
    ),
  );
  return Buffer.from(strings.join(""), "latin1");
}

function jsonOf(kind: Value["kind"], literal: string): string {
  if (kind === "bytes") return `"${bytesOf(literal).toString("base64")}"`;
  if (kind === "string") return JSON.stringify(new TextDecoder("utf8", { fatal: true }).decode(bytesOf(literal)));
  if (kind === "bool") return String(literal === "true");
  const [, sign, size] = /^([+-]?)(.*)$/.exec(literal) as RegExpExecArray;
  const minus = sign === "-" ? sign : "";
  if (/^(0x[\da-f]+|\d+)$/i.test(size)) return minus + BigInt(size.replace(/^0(?=\d)/, "0o"));
  if (size === "inf") return `"${minus}Infinity"`;
  return Number.isFinite(Number(size)) ? minus + Number(size) : '"NaN"';
}

export function scalarDefault({ kind }: Value, literal: string): Value {
  return constant(kind, jsonOf(kind, literal));
}

/** Like any value of an enum, it is a number in a column of numbers. */
export function enumDefault(numbers: Readonly<Record<string, number>>, name: string): Value {
  const number = constant("int32", String(numbers[name]));
  return {
    ...constant("string", JSON.stringify(name)),
    direct: (writer, options) =>
      ["int32", "int64", "decimal"].includes(writer.field.type.kind) ? bind(number, writer, options) : undefined,
  };
}
