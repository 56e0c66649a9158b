import { ABSENT, NULL } from "../data/batch.ts";
import { bufferOf } from "../data/buffers.ts";
import { dateText, dayOf } from "../data/calendar.ts";
import { OnceflowError } from "../data/errors.ts";
import type { DataType, Field } from "../data/types.ts";
import { columnBuilder, setMember } from "../data/values.ts";
import { roomFor, writeText } from "../data/writer.ts";
import { pushCanonicalDecimal } from "./decimal-key.ts";
import type { Fidelity } from "./encode.ts";
import type { Words } from "./words.ts";

const number = new DataView(new ArrayBuffer(8));
const SHORT_TEXT = Buffer.alloc(1 << 14);

function push(type: DataType, words: Words, value: unknown, fidelity: Fidelity): unknown {
  if (value === null || value === undefined) return words.push(value === null || fidelity === "key" ? -NULL : -ABSENT);
  switch (type.kind) {
    case "null":
    case "bool":
      return words.push(Number(value));
    case "int32":
      return words.push(0).push(value as number);
    case "date":
      return words.push(0).push(dayOf(...((value as string).split("-").map(Number) as [number, number, number])));
    case "float32":
    case "float64": {
      const float = type.kind === "float32" ? Math.fround(value as number) : (value as number);
      return fidelity === "key" ? words.push(0).pushCanonicalFloat(float) : words.push(0).pushFloat(float);
    }
    case "int64":
    case "time":
    case "timestamp":
    case "localTimestamp":
      number.setBigInt64(0, value as bigint, true);
      return words.push(0).pushStored(number, 0, 2);
    case "bytes":
      return words.pushBytes(value as Uint8Array, 0, (value as Uint8Array).length);
    case "decimal":
    case "string":
    case "json": {
      const room = roomFor(value as string);
      const bytes = room <= SHORT_TEXT.length ? SHORT_TEXT : Buffer.allocUnsafe(room);
      const end = writeText(value as string, bytes, 0);
      if (type.kind === "decimal" && fidelity === "key") return pushCanonicalDecimal(words, bytes, 0, end);
      return words.pushBytes(bytes, 0, end);
    }
    case "list":
      words.push((value as unknown[]).length);
      for (const item of value as unknown[]) push(type.item.type, words, item, fidelity);
      return;
    case "record":
      words.push(0);
      for (const { name, type: inner } of type.fields) {
        const inherited = name in Object.prototype && !Object.hasOwn(value, name);
        push(inner, words, inherited ? undefined : (value as Record<string, unknown>)[name], fidelity);
      }
  }
}

/** Making a `Buffer` costs more than reading a short text from it. */
const buffers = new WeakMap<DataView, Buffer>();

function bufferOver(view: DataView): Buffer {
  let buffer = buffers.get(view);
  if (!buffer) {
    buffer = bufferOf(view);
    buffers.set(view, buffer);
  }
  return buffer;
}

let at = 0;

function read(type: DataType, view: DataView): unknown {
  const head = view.getInt32(at, true);
  at += 4;
  const start = at;
  if (head < 0) return head === -NULL ? null : undefined;
  switch (type.kind) {
    case "null":
    case "bool":
      return head !== 0;
    case "int32":
    case "date":
      at += 4;
      return type.kind === "date" ? dateText(view.getInt32(start, true)) : view.getInt32(start, true);
    case "float32":
    case "float64":
      at += 8;
      return view.getFloat64(start, true);
    case "int64":
    case "time":
    case "timestamp":
    case "localTimestamp":
      at += 8;
      return view.getBigInt64(start, true);
    case "bytes":
    case "decimal":
    case "string":
    case "json": {
      at += (head + 3) & ~3;
      const bytes = bufferOver(view);
      const end = start + head;
      return type.kind === "bytes" ? new Uint8Array(bytes.subarray(start, end)) : bytes.toString("utf8", start, end);
    }
    case "list": {
      const items: unknown[] = [];
      while (items.length < head) items.push(read(type.item.type, view));
      return items;
    }
    case "record": {
      const object = {};
      for (const field of type.fields) setMember(object, field.name, read(field.type, view));
      return object;
    }
  }
}

/** Stores values as user functions see them, in the words that `encoder` gives for a column of them. */
export interface ValueCodec<Value = unknown> {
  /** Throws if the value does not fit the field. */
  push(words: Words, value: Value): Words;
  read(view: DataView, at: number): Value;
}

export function valueCodec<Value = unknown>(field: Field, fidelity: Fidelity = "exact"): ValueCodec<Value> {
  const checker = columnBuilder(field);
  return {
    push(words, value) {
      const reason = checker.push(value);
      checker.truncate(0);
      if (reason) throw new OnceflowError("usage", "BAD_VALUE", reason);
      push(field.type, words, value, fidelity);
      return words;
    },
    read(view, start) {
      at = start;
      return read(field.type, view) as Value;
    },
  };
}
