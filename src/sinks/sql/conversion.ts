import { type Column, NULL, type Values } from "../../data/batch.ts";
import { caster } from "../../data/cast.ts";
import type { DataType, Field, ValueOptions } from "../../data/types.ts";
import { textReader } from "../../data/values.ts";
import { ColumnWriter, finishColumns } from "../../data/writer.ts";

export type Refuse = (row: number, reason: string) => void;

/** Checks or rewrites a whole column. A refused row keeps its place, and may hold anything that fits there. */
export type Conversion = (column: Column, length: number, refuse: Refuse) => Column;

export interface Rules extends ValueOptions {
  /** The field's name. */
  readonly name: string;
  /** The database takes each byte for a character. */
  readonly countsBytes?: boolean;
}

export function fieldOf({ name }: Rules, type: DataType): Field {
  return { name, type, nullable: true, optional: true };
}

export function reasonOf({ name }: Rules, fault: string): string {
  return `Field ${JSON.stringify(name)} ${fault}.`;
}

export function chain(...conversions: readonly Conversion[]): Conversion {
  return (column, length, refuse) => conversions.reduce((last, convert) => convert(last, length, refuse), column);
}

export function cast(from: DataType, to: DataType, rules: Rules): Conversion {
  if (from.kind === to.kind) return (column) => column;
  const convert = caster(fieldOf(rules, from), fieldOf(rules, to), rules);
  return (column, length, refuse) => {
    const result = convert(column, length);
    for (const { row, reason } of result.refused) refuse(row, reason);
    return result.column;
  };
}

/** Rewrites or refuses each value as a string, which only the rarer types can afford. Undefined makes it null. */
export function respell(
  rules: Rules,
  spell: (text: string, row: number) => string | undefined | { readonly fault: string },
): Conversion {
  const read = textReader();
  const writer = new ColumnWriter(fieldOf(rules, { kind: "string" }));
  return (column, length, refuse) => {
    writer.reserve(length);
    for (let row = 0; row < length; row++) {
      const spelled = column.gaps?.[row] ? undefined : spell(read(column, row), row);
      writer.gaps[row] = 0;
      if (typeof spelled === "string") writer.setText(row, spelled);
      else writer.gap(row, NULL);
      if (typeof spelled === "object") refuse(row, reasonOf(rules, spelled.fault));
    }
    return finishColumns([writer], length)[0];
  };
}

/** The values as 32-bit words, so that no bigint is made and a float keeps its bits. */
export function wordsOf(values: Values): Int32Array {
  return new Int32Array(values.buffer, values.byteOffset, values.byteLength >> 2);
}
