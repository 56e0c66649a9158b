import { badOption } from "../../data/errors.ts";
import type { ValueOptions } from "../../data/types.ts";
import type { Sink, Target } from "../sink.ts";

export interface TableOptions extends ValueOptions {
  /**
   * `append`, the default, inserts each row. `upsert` inserts or updates the row of each key, and applies deletes.
   * `replace` exchanges all of the table's rows for those of a finite input, in one transaction at its end.
   */
  readonly mode?: "append" | "upsert" | "replace";
  /** The columns that an upsert finds rows by. Default: the primary key, or else the only unique index. */
  readonly key?: readonly string[];
  /** A column that rises with each change of a row. A change with a lower value than the table knows is skipped. */
  readonly version?: string;
  /** A boolean or timestamp column that a delete sets, instead of removing the row. An upsert clears it. */
  readonly softDelete?: string;
  /**
   * A change that a foreign key refuses waits for the other table to catch up before it is a dead letter: ten
   * minutes, or this many milliseconds. Later changes of its key wait behind it.
   */
  readonly waitForParents?: boolean | number;
  /**
   * What to do with a field that has no column in a table of your own. The default, `refuse`, makes a dead
   * letter of each row that has it. A table that Onceflow created always gains the column.
   */
  readonly newFields?: "refuse" | "add" | "ignore";
  /** No column is added to a table that has this many, and rows that need one are dead letters. Default: 500. */
  readonly maxColumns?: number;
}

export const MAX_COLUMNS = 500;

const isName = (name: unknown) => typeof name === "string" && name !== "";

function faultOf(options: TableOptions): string | undefined {
  const { mode, key, version, softDelete, waitForParents, newFields, maxColumns = MAX_COLUMNS } = options;
  if (![undefined, "append", "upsert", "replace"].includes(mode)) return 'mode must be "append", "upsert" or "replace"';
  if (![undefined, "refuse", "add", "ignore"].includes(newFields))
    return 'newFields must be "refuse", "add" or "ignore"';
  if (!Number.isInteger(maxColumns) || maxColumns < 1 || maxColumns > 1600)
    return "maxColumns must be a whole number from 1 to 1600";
  const misplaced = Object.entries({ key, version, softDelete, waitForParents }).find(([, value]) => value);
  if (misplaced && mode !== "upsert") return `${misplaced[0]} needs the mode "upsert"`;
  if (key !== undefined && !(Array.isArray(key) && key.length > 0 && key.every(isName)))
    return "key must be a list of column names";
  if (![version, softDelete].every((name) => name === undefined || isName(name)))
    return "version and softDelete must each name a column";
  if (typeof (waitForParents ?? false) !== "boolean" && !(Number(waitForParents) >= 0))
    return "waitForParents must be true, false or a number of milliseconds";
}

export function tableTarget(sink: Sink, name: string, options: TableOptions): Target<TableOptions> {
  const fault = faultOf(options);
  if (fault) throw badOption(`Table ${name}: ${fault}.`);
  if (options.mode === "upsert")
    return { sink, name, options, changes: { key: options.key, versioned: options.version !== undefined } };
  return options.mode === "replace" ? { sink, name, options, reloads: true } : { sink, name, options };
}
