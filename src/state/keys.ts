import type { Batch } from "../data/batch.ts";
import { invariant } from "../data/errors.ts";
import type { Schema } from "../data/types.ts";
import { type Encoder, encoder, type Fidelity, inSequence } from "./encode.ts";
import { KEY_GROUPS } from "./state.ts";
import { Words } from "./words.ts";

export function indexOfField(schema: Schema, name: string): number {
  const index = schema.findIndex((field) => field.name === name);
  invariant(index >= 0, `the field "${name}" does not reach the step that reads it`);
  return index;
}

/** For each batch, an encoder of these fields of a row. */
export function fieldsEncoder(
  schema: Schema,
  fields: readonly string[],
  fidelity: Fidelity,
): (batch: Batch) => Encoder {
  const indexes = fields.map((name) => indexOfField(schema, name));
  return (batch) => inSequence(indexes.map((i) => encoder(schema[i].type, batch.columns[i], fidelity)));
}

/** The key of no fields hashes to 0. */
export function groupOf(key: Words): number {
  return key.hash(0) & (KEY_GROUPS - 1);
}

/** Each row's key group. */
export function keyGroups(schema: Schema, fields: readonly string[]): (batch: Batch) => Uint8Array {
  const encoderOf = fieldsEncoder(schema, fields, "key");
  const key = new Words();
  return (batch) => {
    const groups = new Uint8Array(batch.length);
    if (fields.length === 0) return groups;
    const encode = encoderOf(batch);
    for (let row = 0; row < groups.length; row++) {
      encode(key.cut(), row);
      groups[row] = groupOf(key);
    }
    return groups;
  };
}
