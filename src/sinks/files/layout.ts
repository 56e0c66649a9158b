import type { Field, Schema } from "../../data/types.ts";
import type { SinkInput } from "../sink.ts";
import { badTable, type FileOptions } from "./options.ts";

export type Unit = "month" | "date" | "hour";

/** One level of partition folders. */
export interface Level {
  /** What stands before the `=`. */
  readonly key: string;
  readonly column: number;
  readonly unit?: Unit;
}

export interface Layout {
  readonly levels: readonly Level[];
  /** The columns that the files hold. */
  readonly stored: readonly number[];
}

const LONGEST_KEY = 64;

function faultOf({ name, type: { kind } }: Field, unit: Unit | undefined): string | undefined {
  if (kind === "list" || kind === "record" || kind === "bytes") return `a folder cannot be named by a ${kind} field`;
  if (!unit) {
    const instant = kind === "timestamp" || kind === "localTimestamp";
    return instant ? `each instant would get a folder. Write ${name}:date or ${name}:hour` : undefined;
  }
  if (kind === "bool" || kind === "time" || (kind === "date" && unit === "hour")) return `a ${kind} has no ${unit}`;
}

function levelsOf(table: string, schema: Schema, part: string): Level[] {
  const names = schema.map(({ name }) => name);
  const refuse = (why: string) => badTable(table, `it cannot be partitioned by ${JSON.stringify(part)}: ${why}`);
  const timed = names.includes(part) ? null : /^(.*):(month|date|hour)$/s.exec(part);
  const [name, unit] = timed ? [timed[1], timed[2] as Unit] : [part];
  const column = names.indexOf(name);
  if (column < 0) {
    const fields = names.map((field) => JSON.stringify(field)).join(", ");
    throw refuse(`its fields are ${fields}. After a time's name may come :month, :date or :hour`);
  }
  const fault = faultOf(schema[column], unit);
  if (fault) throw refuse(fault);
  if (Buffer.byteLength(name) > LONGEST_KEY) throw refuse(`the name has more than ${LONGEST_KEY} bytes`);
  if (!unit) return [{ key: name, column }];
  return (unit === "hour" ? (["date", "hour"] as const) : [unit]).map((unit) => {
    const key = `${name}_${unit}`;
    if (!names.some((field) => field.toLowerCase() === key.toLowerCase())) return { key, column, unit };
    throw refuse(`readers would take its folders for the field ${JSON.stringify(key)}. Rename that`);
  });
}

/** Throws a usage error if the options do not fit the fields. A load has no fields until its first record. */
export function layoutOf({ name, schema, options }: SinkInput<FileOptions>): Layout {
  const asked = schema.length === 0 ? [] : (options.partitionBy ?? []).flatMap((part) => levelsOf(name, schema, part));
  const levels = [...new Map(asked.map((level) => [level.key, level])).values()];
  const all = [...schema.keys()];
  const others = all.filter((column) => !levels.some((level) => level.column === column && !level.unit));
  return { levels, stored: options.keepPartitionFields || others.length === 0 ? all : others };
}
