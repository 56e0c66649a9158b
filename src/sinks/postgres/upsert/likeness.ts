import type { TableOptions } from "../../sql/options.ts";
import type { Table, TableColumn } from "../catalog.ts";
import { FLAGS_PER_MASK } from "../encoder/recipe.ts";
import type { Filling, Layout } from "../layout.ts";
import { HUGE_BYTES } from "../staging.ts";
import { type Staged, showsOrder } from "../statements.ts";
import { passageOf } from "../types.ts";
import type { Keying } from "./keying.ts";
import { FREE, KEY, NULLNESS, RISING, SAME, type Thinning } from "./needless.ts";
import type { Traits } from "./traits.ts";

// A change may be dropped for a later one of its key only if the table would take or refuse the two alike.

/** No index refuses values that take up to this together. */
export const INDEXABLE_BYTES = 2000;

/** Types whose equal values look the same. Otherwise the row keeps the spelling of the key that came first. */
const ONE_SPELLING = /^(bool|int[248]|text|varchar|bytea|uuid|date|time|timestamp|timestamptz)$/;
const INTEGERS = /^(int[248]|date|time|timestamp|timestamptz)$/;

export const partOfKey = ({ key }: Keying, { column }: Filling) => key.findIndex(({ name }) => name === column.name);

export const hasFixedSize = ({ type }: TableColumn) =>
  !type.delimiter && !["text", "bytea", "numeric"].includes(passageOf(type).wire);

export function hasOneSpelling({ column: { type } }: Filling, part: number, { equalities }: Traits): boolean {
  return ONE_SPELLING.test(type.name) && !type.delimiter && equalities[part].exact;
}

/** Whether the table could refuse a value that the server has read, for another reason than a NOT NULL or a CHECK. */
export function isGuarded({ column: { name, type }, parsed }: Filling, options: TableOptions, traits: Traits): boolean {
  const sizedByServer = type.name === "money" || (type.modifier >= 0 && (parsed || !!options.round));
  return sizedByServer || traits.guarded.includes(name);
}

/** Whether the changes of different keys can go in any order, unseen. */
export function isOrderless(table: Table, traits: Traits, shadows: readonly Staged[]): boolean {
  const linked = traits.observed || traits.rivalry || traits.selfKeys.length > 0;
  return !linked && shadows.every((staged) => staged.truncates === 0 && !showsOrder(table, staged));
}

/** How to thin an input's changes before they are staged. Undefined if that could show. */
export function thinningOf(staged: Staged, traits: Traits): Thinning | undefined {
  const { layout } = staged;
  const { table, keying, fillings, recipe, fragile } = layout;
  if (!table || !keying || fragile || !isOrderless(table, traits, [staged])) return undefined;
  const checked = traits.checks.flatMap(({ columns }) => columns);
  const roleOf = (filling: Filling) => {
    const { name, type, required } = filling.column;
    const part = partOfKey(keying, filling);
    if (part >= 0) return hasOneSpelling(filling, part, traits) ? KEY : SAME;
    if (
      filling.parsed ||
      isGuarded(filling, layout.options, traits) ||
      checked.includes(name) ||
      checked.includes(null)
    )
      return SAME;
    if (name === keying.version?.name) return INTEGERS.test(passageOf(type).wire) && !type.delimiter ? RISING : SAME;
    return required ? NULLNESS : FREE;
  };
  const roles = fillings.map(roleOf);
  if (roles.filter((role) => role === KEY).length < keying.key.length) return undefined;
  const changing = (recipe.changes?.kind ?? -1) >= 0;
  const leading = Number(changing) + Math.ceil(fillings.filter(({ absence }) => absence).length / FLAGS_PER_MASK);
  const indexed = fillings.some(({ column }, i) => roles[i] < SAME && traits.indexed.includes(column.name));
  return { roles: [...Array(leading).fill(SAME), ...roles], changing, longest: indexed ? INDEXABLE_BYTES : HUGE_BYTES };
}

/**
 * The length up to which the table refuses none of an input's changes that have all their NOT NULL values. It is 0 if
 * only the server can tell.
 */
export function surelyTaken({ table, keying, fillings, options }: Layout, traits: Traits): number {
  const { checks, guarded, referred, ruled, indexed } = traits;
  if (!table || !keying || checks.length + guarded.length > 0 || referred || ruled || options.waitForParents) return 0;
  if (fillings.some((filling) => filling.parsed || isGuarded(filling, options, traits))) return 0;
  const unfilled = table.columns.filter(({ name }) => !fillings.some(({ column }) => column.name === name));
  if (unfilled.some(({ required, fallback }) => required && fallback === null)) return 0;
  return fillings.some(({ column }) => indexed.includes(column.name) && !hasFixedSize(column))
    ? INDEXABLE_BYTES
    : HUGE_BYTES;
}
