import type { ScalarKind } from "../types.ts";
import type { Reader } from "./input.ts";
import { plainDecimal, plainInt64, readDecimal, readFloat32, readFloat64, readInt32, readInt64 } from "./numbers.ts";
import { plainBool, plainString, readBool, readBytes, readJson, readString } from "./text.ts";
import {
  plainDate,
  plainLocalTimestamp,
  plainTimestamp,
  readDate,
  readLocalTimestamp,
  readTime,
  readTimestamp,
} from "./times.ts";

const readNothing: Reader = (input) => input.fail("has a value, and its type holds only null");

/** The value rules: how each kind is read from JSON. Scanning and casting both come down to these. */
export const READERS: Readonly<Record<ScalarKind, Reader>> = {
  null: readNothing,
  bool: readBool,
  int32: readInt32,
  int64: readInt64,
  float32: readFloat32,
  float64: readFloat64,
  decimal: readDecimal,
  string: readString,
  json: readJson,
  bytes: readBytes,
  date: readDate,
  time: readTime,
  timestamp: readTimestamp,
  localTimestamp: readLocalTimestamp,
};

/**
 * The kinds that are inferred, narrowest first, with readers that take only what the kind holds without
 * loss or interpretation. A value's own kind is the first that takes it. They need not note a fault.
 */
export const PLAIN_READERS: ReadonlyMap<string, Reader> = new Map<ScalarKind, Reader>([
  ["null", readNothing],
  ["bool", plainBool],
  ["int64", plainInt64],
  ["decimal", plainDecimal],
  ["date", plainDate],
  ["timestamp", plainTimestamp],
  ["localTimestamp", plainLocalTimestamp],
  ["string", plainString],
  ["json", readJson],
]);
