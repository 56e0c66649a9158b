import type { Batch } from "../../data/batch.ts";
import { DELETE, TRUNCATE, UPSERT } from "../../data/change.ts";
import type { Refuse } from "./conversion.ts";

/** A field that rows must have, which is -1 if the input lacks it, and the reason for refusing a row without it. */
export interface Needed {
  readonly field: number;
  readonly reason: string;
}

export interface ChangeRecipe {
  /** The field that says what each row does, or -1 if all are upserts. */
  readonly kind: number;
  readonly key: readonly Needed[];
  readonly version: Needed | undefined;
}

/** Refuses the rows up to the kind `last` that lack a field. */
function need({ field, reason }: Needed, last: number, batch: Batch, kinds: Int32Array | undefined, refuse: Refuse) {
  const gaps = batch.columns[field]?.gaps;
  if (field >= 0 && !gaps) return;
  for (let row = 0; row < batch.length; row++) {
    if (gaps?.[row] !== 0 && (!kinds || kinds[row] <= last)) refuse(row, reason);
  }
}

/** Refuses changes that do not say what they do, which row they are for, or how new they are. */
export function checkChanges(recipe: ChangeRecipe, batch: Batch, kinds: Int32Array | undefined, refuse: Refuse): void {
  for (let row = 0; kinds && row < batch.length; row++) {
    if (kinds[row] < UPSERT || kinds[row] > TRUNCATE) refuse(row, "The row is no upsert, delete or truncate.");
  }
  for (const part of recipe.key) need(part, DELETE, batch, kinds, refuse);
  if (recipe.version) need(recipe.version, UPSERT, batch, kinds, refuse);
}

/** Narrows `refuse` to the rows that use a field: a delete uses only its key and version, and a truncate nothing. */
export function refusalFor({ key, version }: ChangeRecipe, kinds: Int32Array, field: number, refuse: Refuse): Refuse {
  const last = [...key, version].some((needed) => needed?.field === field) ? DELETE : UPSERT;
  return (row, reason) => {
    if (kinds[row] <= last) refuse(row, reason);
  };
}
