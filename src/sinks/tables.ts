import type { Batch } from "../data/batch.ts";
import type { Refusal } from "../data/errors.ts";
import { type Field, isNumeric, type ScalarKind, type Schema, type ValueOptions } from "../data/types.ts";
import type { SinkInput, Target } from "./sink.ts";

/** What a column is decoded into. `inner` is the kind of the values that it comes to hold, or of its items. */
export function columnField(name: string, kind: ScalarKind, inner: ScalarKind): Field {
  const field = { name, type: { kind }, nullable: true, optional: true };
  return isNumeric({ kind: inner }) && !isNumeric(field.type) ? { ...field, toNumbers: true } : field;
}

export interface TableDescription {
  /** A field for each column, optional and nullable, of the kind that reaches the column with no cast. */
  readonly schema: Schema;
  /** Onceflow created the table, and so adds and widens its columns. */
  readonly owned: boolean;
  /** The columns of its primary key, or else of its only unique index, if it has either. */
  readonly key: readonly string[];
}

export interface TablePreview {
  /** What would create or change the table. */
  readonly statements: readonly string[];
  /** The rows whose values the table's columns could not take. */
  check(batch: Batch): readonly Refusal[];
}

/** What a load asks of one table. The options of an upsert are set only with that mode. */
export interface LoadTable extends ValueOptions {
  readonly mode: "append" | "upsert" | "replace";
  readonly key?: readonly string[];
  readonly version?: string;
  readonly softDelete?: string;
  readonly waitForParents?: boolean | number;
  readonly newFields: "refuse" | "add" | "ignore";
  readonly maxColumns?: number;
  /** Set for a topic. */
  readonly record?: RecordFields;
}

/** The fields that hold the parts of the record that a row was read from. */
export interface RecordFields {
  /** The topic that it was read from. */
  readonly topic?: string;
  /** Set if the value was not decoded. Null is a tombstone. */
  readonly value?: string;
  readonly key?: string;
  readonly headers?: string;
  readonly timestamp?: string;
  /** Those of them that the user did not ask for, and that are no part of the row. */
  readonly hidden: readonly string[];
}

/** What `load` writes to. A description, made in every thread: making one opens nothing. */
export interface LoadTarget {
  /**
   * Throws a usage error for an option that it cannot honour. Until the first record has shown the fields of a table
   * that does not exist, the target is opened with none, and in the mode `append`.
   */
  table(name: string, options: LoadTable): Target;
  /** Undefined for each table that does not exist. Without it, fields are inferred from the records at each start. */
  describe?(names: readonly string[], signal: AbortSignal): Promise<(TableDescription | undefined)[]>;
  /** For `--dry-run`. Changes nothing. */
  preview?(input: SinkInput, signal: AbortSignal): Promise<TablePreview>;
  /** A record with a longer field name is refused. */
  readonly maxNameBytes?: number;
}
