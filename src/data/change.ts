import type { Field, Schema } from "./types.ts";

/**
 * A stream of changes has this field, which says what each row does. As an ordinary column it passes through
 * steps, exchanges and the outbox like any other. A stream without it holds only `UPSERT`s.
 */
export const CHANGE: Field = { name: "$change", type: { kind: "int32" }, nullable: false, optional: false };

/** Inserts the row, or sets the fields that it has in the row of its key. */
export const UPSERT = 0;
/** Deletes the row of its key. Its other fields may be absent. */
export const DELETE = 1;
/** Deletes all rows. All its fields are absent. */
export const TRUNCATE = 2;

export function hasChanges(schema: Schema): boolean {
  return schema.some(({ name }) => name === CHANGE.name);
}

/** The fields as a stream of changes has them, since a delete may lack any. */
export function allOptional(schema: Schema): Schema {
  return schema.map((field) => ({ ...field, optional: true }));
}
