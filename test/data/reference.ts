import { isNumber, splitNumber } from "lossless-json";
import type { Field, Schema } from "../../src/data/types.ts";

/** A JSON value with its own text, and with repeated keys kept. */
export interface Node {
  readonly raw: string;
  readonly members?: readonly [string, Node][];
  readonly items?: readonly Node[];
}

export const REFUSED = Symbol("refused");
/** A rarer spelling, which has its own examples and which this reference does not judge. */
export const UNSURE = Symbol("unsure");

/** Throws unless the text is JSON whose strings are all well formed. */
export function parse(text: string): Node {
  JSON.parse(text);
  const tokens = [...text.matchAll(/"(?:[^"\\]|\\.)*"|[{}[\]]|[^\s,:{}[\]"]+/gs)];
  if (tokens.some(([token]) => token[0] === '"' && /\p{Surrogate}/u.test(JSON.parse(token)))) throw REFUSED;
  let next = 0;
  const node = (): Node => {
    const first = tokens[next++];
    if (first[0] !== "{" && first[0] !== "[") return { raw: first[0] };
    const members: [string, Node][] = [];
    const items: Node[] = [];
    while (tokens[next][0] !== "}" && tokens[next][0] !== "]") {
      if (first[0] === "{") members.push([JSON.parse(tokens[next++][0]), node()]);
      else items.push(node());
    }
    const raw = text.slice(first.index, tokens[next++].index + 1);
    return first[0] === "{" ? { raw, members } : { raw, items };
  };
  return node();
}

/** A JSON number as a fraction. */
function fraction(text: string): [bigint, bigint] {
  const { sign, digits, exponent } = splitNumber(text);
  if (Math.abs(exponent) > 400) throw UNSURE;
  const shift = BigInt(exponent - digits.length + 1);
  return shift >= 0n ? [BigInt(sign + digits) * 10n ** shift, 1n] : [BigInt(sign + digits), 10n ** -shift];
}

/** Tries the float32 values around the number, by exact distance. */
export function float32(text: string): number {
  const [top, bottom] = fraction(text.replace(/^-/, ""));
  const [bits] = new Uint32Array(Float32Array.of(Math.abs(Number(text))).buffer);
  const distance = (candidate: number) => {
    const size = Math.min(new Float32Array(Uint32Array.of(candidate).buffer)[0], 2 ** 128);
    const difference = BigInt(size * 2 ** 149) * bottom - top * 2n ** 149n;
    return difference < 0n ? -difference : difference;
  };
  const [best] = [bits - 1, bits, bits + 1]
    .filter((candidate) => candidate >= 0 && candidate <= 0x7f800000)
    .sort((a, b) => Number(distance(a) - distance(b)) || (a & 1) - (b & 1));
  return (text[0] === "-" ? -1 : 1) * new Float32Array(Uint32Array.of(best).buffer)[0];
}

function numeric(kind: string, text: string): unknown {
  if (!isNumber(text)) throw /^\s*[-+]?([\d.]+(e[-+]?\d+)?|nan|inf(inity)?)\s*$/i.test(text) ? UNSURE : REFUSED;
  const [top, bottom] = fraction(text);
  if (kind === "decimal") return text;
  if (kind.startsWith("float")) {
    const value = kind === "float32" ? float32(text) : Number(text);
    if (!Number.isFinite(value)) throw REFUSED;
    return value;
  }
  const value = top / bottom;
  if (top % bottom !== 0n || BigInt.asIntN(kind === "int32" ? 32 : 64, value) !== value) throw REFUSED;
  return kind === "int32" ? Number(value) : value;
}

function temporal(kind: string, text: string): unknown {
  const whole = { date: `${text}T00:00:00`, time: `1970-01-01T${text}` }[kind] ?? text;
  const parts = /^(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(?:\.(\d+))?(Z|[+-][01]\d:[0-5]\d)?$/.exec(whole);
  if (!parts || parts[1].endsWith("T24:00:00")) throw UNSURE;
  const [, wall, digits = "", zone] = parts;
  if (wall < "0001" || new Date(`${wall}Z`).toJSON()?.slice(0, 19) !== wall) throw REFUSED;
  if ((zone !== undefined) !== (kind === "timestamp")) throw REFUSED;
  if (kind === "date") return text;
  return BigInt(Date.parse(wall + (zone ?? "Z"))) * 1000n + BigInt(digits.padEnd(6, "0").slice(0, 6));
}

function value({ type, nullable }: Field, { raw, members, items }: Node): unknown {
  if (raw === "null" && nullable) return null;
  if (type.kind === "json") return raw;
  if (raw === "null") throw REFUSED;
  if (type.kind === "list" && items) return items.map((item) => value(type.item, item));
  if (type.kind === "record" && members) return object(type.fields, members);
  const text = raw[0] === '"' ? JSON.parse(raw) : raw;
  if (type.kind === "string") return text;
  if (members || items || type.kind === "list" || type.kind === "record") throw REFUSED;
  if (type.kind === "bool") {
    if (text === "true" || text === "false") return text === "true";
    throw text.trim().length <= 5 ? UNSURE : REFUSED;
  }
  if (type.kind === "bytes") {
    if (raw[0] !== '"') throw REFUSED;
    if (Buffer.from(text, "base64").toString("base64") !== text) throw UNSURE;
    return new Uint8Array(Buffer.from(text, "base64"));
  }
  return /^(int|float|decimal)/.test(type.kind) ? numeric(type.kind, text) : temporal(type.kind, text);
}

function object(schema: Schema, members: readonly [string, Node][]): Record<string, unknown> {
  const fold = (name: string) => name.trim().toLowerCase();
  const entries = schema.flatMap((field) => {
    let given = members.filter(([key]) => key === field.name);
    if (given.length === 0 && schema.filter(({ name }) => fold(name) === fold(field.name)).length === 1) {
      given = members.filter(([key]) => fold(key) === fold(field.name));
    }
    if (given.length > 1 || (given.length === 0 && !field.optional)) throw REFUSED;
    return given.map(([, node]) => [field.name, value(field, node)]);
  });
  return Object.fromEntries(entries);
}

/** The row that a record should give, worked out plainly and with none of the scanner's code. */
export function expectedRow(schema: Schema, bytes: Uint8Array): unknown {
  let root: Node;
  try {
    root = parse(new TextDecoder("utf-8", { fatal: true }).decode(bytes));
  } catch {
    return REFUSED;
  }
  try {
    return root.members ? object(schema, root.members) : REFUSED;
  } catch (verdict) {
    if (verdict === REFUSED || verdict === UNSURE) return verdict;
    throw verdict;
  }
}
