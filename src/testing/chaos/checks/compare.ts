import { DEAD_LETTERS } from "../child/messages.ts";
import type { Multiset } from "../connectors/kinds.ts";
import type { Feed } from "../feed.ts";

/** The rows of each table, by its name in the report. */
export type Output = ReadonlyMap<string, Multiset>;

export interface TableAudit {
  readonly table: string;
  readonly rows: number;
  /** Rows of the undisturbed run that are missing. Left out, like `doubled`, if there was no such run. */
  readonly lost?: number;
  /** Rows too many: repeated, or not in the undisturbed run at all. */
  readonly doubled?: number;
}

export interface Difference {
  readonly table: string;
  /** As JSON. */
  readonly row: string;
  readonly expected: number;
  readonly found: number;
  /** The records that it may stem from, such as `orders[2]@1041`. Empty if no few records stand out. */
  readonly origins: readonly string[];
}

const MOST_DIFFERENCES = 100;
const MOST_ORIGINS = 5;

export function isLetters(table: string): boolean {
  return table.startsWith(DEAD_LETTERS);
}

export function sizeOf(rows: Multiset): number {
  return [...rows.values()].reduce((sum, count) => sum + count, 0);
}

function valuesOf(text: string): string[] {
  try {
    return Object.entries(JSON.parse(text)).map(([name, value]) => `${name.toLowerCase()}=${JSON.stringify(value)}`);
  } catch {
    return [];
  }
}

/** A row does not carry its origin, so it is traced to the records that agree with it in the fields that they share. */
function tracer(feeds: readonly Feed[], rows: readonly string[]): (row: string) => string[] {
  const holders = new Map(rows.flatMap(valuesOf).map((value) => [value, new Set<string>()]));
  for (const feed of feeds) {
    for (const { origin, text } of feed.records()) for (const value of valuesOf(text)) holders.get(value)?.add(origin);
  }
  return (row) => {
    const sets = valuesOf(row).map((value) => holders.get(value) as Set<string>);
    const [rarest = [], ...others] = sets.filter(({ size }) => size > 0).sort((a, b) => a.size - b.size);
    const origins = [...rarest].filter((origin) => others.every((set) => set.has(origin)));
    return origins.length > MOST_ORIGINS ? [] : origins;
  };
}

/** Compares as multisets. Of the rows that differ it gives the first few lost and doubled ones of each table. */
export function compare(expected: Output, found: Output, feeds: readonly Feed[]) {
  const wrong: Omit<Difference, "origins">[] = [];
  const tables = [...found].map(([table, rows]): TableAudit => {
    const due = expected.get(table) as Multiset;
    const tally = { lost: 0, doubled: 0 };
    for (const row of new Set([...due.keys(), ...rows.keys()])) {
      const difference = { table, row, expected: due.get(row) ?? 0, found: rows.get(row) ?? 0 };
      if (difference.expected === difference.found) continue;
      const side = difference.found < difference.expected ? "lost" : "doubled";
      if (tally[side] < MOST_DIFFERENCES) wrong.push(difference);
      tally[side] += Math.abs(difference.found - difference.expected);
    }
    return { table, rows: sizeOf(rows), ...tally };
  });
  const trace = tracer(
    wrong.length > 0 ? feeds : [],
    wrong.map(({ row }) => row),
  );
  const differences = wrong.map((difference): Difference => {
    const { table, row } = difference;
    return { ...difference, origins: isLetters(table) ? [JSON.parse(row).origin] : trace(row) };
  });
  return { tables, differences };
}
