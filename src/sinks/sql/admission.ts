import { ABSENT, type Batch } from "../../data/batch.ts";
import type { Refusal } from "../../data/errors.ts";
import { rowRange } from "../../data/select.ts";
import { type ChangeRecipe, checkChanges, refusalFor } from "./changes.ts";
import type { Refuse } from "./conversion.ts";

/** What a table asks of rows, whatever their values are. Fields are given by their index in the input's schema. */
export interface Admission {
  /** Fields that have nowhere to go, with the reason for refusing a row that has one. */
  readonly unplaced: readonly { readonly field: number; readonly reason: string }[];
  /** The reason for refusing every row, if there is no table. */
  readonly homeless: string | undefined;
  /** Set in upsert mode. */
  readonly changes?: ChangeRecipe;
}

/** Gathers the rows of one batch that an encoder refuses, each with its first reason. */
export class Refusals {
  /** Each row's kind of change, if the input has that. */
  readonly kinds: Int32Array | undefined;
  readonly #reasons = new Map<number, string>();
  readonly #changes: ChangeRecipe | undefined;
  readonly #length: number;

  constructor({ unplaced, homeless, changes }: Admission, batch: Batch) {
    this.kinds = batch.columns[changes?.kind ?? -1]?.values as Int32Array | undefined;
    this.#changes = changes;
    this.#length = batch.length;
    for (const { field, reason } of unplaced) {
      const { gaps } = batch.columns[field];
      const refuse = this.of(field);
      for (let row = 0; row < batch.length; row++) if (gaps?.[row] !== ABSENT) refuse(row, reason);
    }
    if (homeless) for (let row = 0; row < batch.length; row++) this.#refuse(row, homeless);
    if (changes) checkChanges(changes, batch, this.kinds, this.#refuse);
  }

  /** Refuses a row for its value of a field, unless its kind of change makes no use of that. */
  of(field: number): Refuse {
    return this.#changes && this.kinds ? refusalFor(this.#changes, this.kinds, field, this.#refuse) : this.#refuse;
  }

  /** The other rows, or undefined if none is refused. */
  kept(): Uint32Array | undefined {
    return this.#reasons.size > 0 ? rowRange(0, this.#length).filter((row) => !this.#reasons.has(row)) : undefined;
  }

  list(): Refusal[] {
    return [...this.#reasons].map(([row, reason]) => ({ row, reason })).sort((a, b) => a.row - b.row);
  }

  readonly #refuse: Refuse = (row, reason) => {
    if (!this.#reasons.has(row)) this.#reasons.set(row, reason);
  };
}
