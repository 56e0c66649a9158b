import type { Batch, Column } from "../../data/batch.ts";
import { dateText, floorDivide } from "../../data/calendar.ts";
import { caster } from "../../data/cast.ts";
import type { Refusal } from "../../data/errors.ts";
import type { Field, ScalarKind, Schema, ValueOptions } from "../../data/types.ts";
import { valueReader } from "../../data/values.ts";
import type { Level, Unit } from "./layout.ts";
import { escaped, NO_VALUE } from "./names.ts";

/** What common file systems allow a name, and what leaves room in a path for the folder's own. */
const LONGEST_NAME = 255;
const LONGEST_PATH = 768;
const HOUR = 3_600_000_000n;

/** The rows of a batch that belong in one folder. */
export interface Group {
  /** Empty, or ends in a slash. */
  readonly path: string;
  readonly rows: number[];
}

/** Reads a column by one level. Rows with equal keys share a folder, which `name` gives. */
interface Reading {
  readonly as: ScalarKind;
  key(column: Column, row: number): unknown;
  name(key: unknown): string;
}

function valueReading(field: Field): Reading {
  const { kind } = field.type;
  // A string in a json field has quotes, and a float as a key would lose the sign of its zero.
  const as =
    kind === "json" || kind === "float32" || kind === "float64" || kind === "time" ? "string" : (kind as ScalarKind);
  return { as, key: valueReader({ ...field, type: { kind: as } }), name: String };
}

function timeReading({ type: { kind } }: Field, unit: Unit): Reading {
  const name = (key: unknown) => {
    const day = Math.floor((key as number) / 24);
    if (unit === "hour") return String((key as number) - day * 24).padStart(2, "0");
    return unit === "month" ? dateText(day).slice(0, -3) : dateText(day);
  };
  if (kind === "date") return { as: kind, key: ({ values }, row) => (values as Int32Array)[row] * 24, name };
  // Neighbouring rows mostly share their hour, and dividing a bigint is slow.
  let [hour, from, to] = [0, 0n, HOUR];
  const key: Reading["key"] = ({ values }, row) => {
    const micros = (values as BigInt64Array)[row];
    if (micros >= from && micros < to) return hour;
    const hours = floorDivide(micros, HOUR);
    [hour, from, to] = [Number(hours), hours * HOUR, (hours + 1n) * HOUR];
    return hour;
  };
  return { as: kind === "localTimestamp" ? kind : "timestamp", key, name };
}

/** Splits groups by one more level. */
function splitter(level: Level, field: Field, options: ValueOptions, foldsCase: boolean) {
  const { as, key, name } = level.unit ? timeReading(field, level.unit) : valueReading(field);
  const cast = caster(field, { name: field.name, type: { kind: as }, nullable: true, optional: true }, options);
  const prefix = `${escaped(level.key, false)}=`;
  const tooLong = `Field ${JSON.stringify(field.name)} is too long to name a folder. Partition by a shorter one.`;

  return (batch: Batch, groups: readonly Group[], refuse: (row: number, reason: string) => void): Group[] => {
    const { column, refused } = cast(batch.columns[level.column], batch.length);
    const unread = new Map(refused.map(({ row, reason }) => [row, reason]));
    const byPath = new Map<string, number[]>();
    const rowsIn = (parent: string, value: unknown) => {
      const text = value === null ? NO_VALUE : name(value);
      const own = prefix + (value === null || text.length > LONGEST_NAME ? text : escaped(text, foldsCase));
      const path = `${parent}${own}/`;
      if (own.length > LONGEST_NAME || path.length > LONGEST_PATH) return undefined;
      return byPath.get(path) ?? byPath.set(path, []).get(path);
    };
    for (const { path, rows } of groups) {
      const byKey = new Map<unknown, number[] | undefined>();
      for (const row of rows) {
        const gap = column.gaps?.[row];
        const value = gap ? null : key(column, row);
        const own = byKey.get(value) ?? byKey.set(value, rowsIn(path, value)).get(value);
        if (!own || (gap && unread.has(row))) refuse(row, unread.get(row) ?? tooLong);
        else own.push(row);
      }
    }
    return [...byPath].flatMap(([path, rows]) => (rows.length > 0 ? [{ path, rows }] : []));
  };
}

/** Sorts rows into their folders, and keeps their order in each. */
export function partitioner(
  schema: Schema,
  levels: readonly Level[],
  options: ValueOptions,
  foldsCase: boolean,
): (batch: Batch) => { groups: Group[]; refused: Refusal[] } {
  const splits = levels.map((level) => splitter(level, schema[level.column], options, foldsCase));
  return (batch) => {
    const refused: Refusal[] = [];
    const rows: number[] = new Array(batch.length);
    for (let row = 0; row < batch.length; row++) rows[row] = row;
    let groups: Group[] = [{ path: "", rows }];
    for (const split of splits) groups = split(batch, groups, (row, reason) => refused.push({ row, reason }));
    return { groups, refused };
  };
}
