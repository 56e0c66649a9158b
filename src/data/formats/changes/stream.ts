import { allOptional, CHANGE, hasChanges } from "../../change.ts";
import { badOption } from "../../errors.ts";
import { Names, UNKNOWN } from "../../read/names.ts";
import type { Schema } from "../../types.ts";
import type { Decoded, Format } from "../format.ts";

/** The schema of the changes to a format's rows. */
export function changeSchema(wrapper: string, format: Format): Schema {
  if (!format?.schema) throw badOption(`${wrapper} takes a format, such as json(Order).`);
  if (format.keyed) throw badOption(`${wrapper} takes a plain format, and this one reads keys and tombstones already.`);
  if (hasChanges(format.schema)) throw badOption(`No field can be named ${CHANGE.name}: Onceflow keeps that name.`);
  return [...allOptional(format.schema), CHANGE];
}

/** The fields that a delete must have. */
export function keyFields(schema: Schema, key: readonly string[]): Schema {
  if (!Array.isArray(key)) throw badOption('The option key must be a list of fields, such as ["id"].');
  const names = new Names(schema.map(({ name }) => name));
  return key.map((name) => {
    const index = names.find(name);
    if (index === UNKNOWN) throw badOption(`The key names ${JSON.stringify(name)}, and there is no such field.`);
    return { ...schema[index], optional: false };
  });
}

/** Adds the column that says what these rows do. */
export function marked(decoded: Decoded, change: number): Decoded {
  const { batch } = decoded;
  const values = new Int32Array(batch.length).fill(change);
  return { ...decoded, batch: { ...batch, columns: [...batch.columns, { values }] } };
}

/** A found schema that also tells the names in the message key. No record's field has the name that carries them. */
export function withMessageKey(found: Schema, key: Schema): Schema {
  return [...found, { ...CHANGE, type: { kind: "record", fields: key } }];
}

export function splitFound(found: Schema): { readonly schema: Schema; readonly key: string[] | undefined } {
  const type = found.find(({ name }) => name === CHANGE.name)?.type;
  return {
    schema: found.filter(({ name }) => name !== CHANGE.name),
    key: type?.kind === "record" ? type.fields.map(({ name }) => name) : undefined,
  };
}
