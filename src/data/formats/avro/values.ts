import { joinTypes } from "../../infer.ts";
import type { DataType, ScalarKind } from "../../types.ts";
import { appendByte, appendText } from "../registry/append.ts";
import { listValue, objectValue } from "../registry/collections.ts";
import { stringValue } from "../registry/scalars.ts";
import { asJson, bind, type Value } from "../registry/value.ts";
import { CUT_SHORT, descend, prefixed, type Read, run, type Scan, type Wire, zigzag } from "../registry/wire.ts";

export const scanBytes = prefixed(zigzag);
export const STRING = stringValue(scanBytes);

export const scanBool: Scan = (wire, at) => {
  wire.low = wire.bytes[at];
  wire.high = 0;
  return wire.low > 1 && at < wire.end ? wire.fail("is not true or false") : run(wire, at, 1);
};

/** Scans the number of one of `count` branches or symbols into `wire.low`. */
export function scanChoice(wire: Wire, at: number, count: number): number {
  const end = zigzag(wire, at);
  if (end < 0 || (wire.high === 0 && wire.low >= 0 && wire.low < count)) return end;
  return wire.fail("names a branch or a symbol that its schema does not have");
}

/** Reads each item of an array or a map. They come in blocks, and a block with a negative count also gives its size. */
function eachItem(item: Read): Read {
  return (wire, at, writer, row) => {
    if (!descend(wire)) return -1;
    for (at = zigzag(wire, at); at >= 0 && wire.number !== 0; at = zigzag(wire, at)) {
      const count = Math.abs(wire.number);
      if (wire.high < 0) at = zigzag(wire, at);
      if (at < 0 || count > wire.items) return wire.fail(CUT_SHORT);
      wire.items -= count;
      for (let i = 0; i < count; i++) {
        at = item(wire, at, writer, row);
        if (at < 0) return wire.withinList();
      }
    }
    wire.depth--;
    return at;
  };
}

export function arrayValue(item: Value): Value {
  return listValue(eachItem, eachItem(item.skip) as Scan, item);
}

export function mapValue(value: Value): Value {
  const skipEntry: Scan = (wire, at) => {
    const next = scanBytes(wire, at);
    return next < 0 ? -1 : value.skip(wire, next);
  };
  return objectValue(eachItem, eachItem(skipEntry) as Scan, (wire, at, writer, row) => {
    const next = STRING.json(wire, at, writer, row);
    appendByte(writer, row, 0x3a);
    return next < 0 ? -1 : value.json(wire, next, writer, row);
  });
}

export interface Union extends Value {
  readonly branches: readonly Value[];
  /** The branches without their labels. */
  readonly plain: readonly Value[];
}

export const isUnion = (value: Value): value is Union => "branches" in value;

function choosing(readers: readonly Read[]): Read {
  return (wire, at, writer, row) => {
    const next = scanChoice(wire, at, readers.length);
    return next < 0 ? -1 : readers[wire.low](wire, next, writer, row);
  };
}

/** A branch as an object with one key, its type's name. Without that, two records' fields might not tell them apart. */
function labelled(name: string, value: Value): Value {
  const opening = `{${JSON.stringify(name)}:`;
  const json: Read = (wire, at, writer, row) => {
    appendText(writer, row, opening);
    if (!descend(wire)) return -1;
    const end = value.json(wire, at, writer, row);
    wire.depth--;
    appendByte(writer, row, 0x7d);
    return end;
  };
  return {
    ...value,
    json,
    direct: (writer, options) =>
      writer.field.type.kind === "record" ? bind(value, writer, options) : asJson(json, writer),
  };
}

/** `labels` has the name of each branch that needs one in JSON. */
export function unionValue(plain: readonly Value[], labels: readonly (string | undefined)[]): Union {
  const branches = plain.map((branch, i) => (labels[i] === undefined ? branch : labelled(labels[i], branch)));
  const type = branches.reduce<DataType>((joined, { kind }) => joinTypes(joined, { kind }), { kind: "null" });
  return {
    branches,
    plain,
    kind: type.kind as ScalarKind,
    skip: choosing(branches.map((branch) => branch.skip)) as Scan,
    json: choosing(branches.map((branch) => branch.json)),
    direct: (writer, options) => choosing(branches.map((branch) => bind(branch, writer, options))),
  };
}
