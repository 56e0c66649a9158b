import { t } from "../../src/index.ts";
import type { MemorySink } from "../../src/testing/index.ts";
import { recordOf } from "../plan/running.ts";

export const Sale = t.record({ id: t.int32(), sku: t.string(), qty: t.int32(), at: t.timestamp() });
export const START = Date.parse("2024-01-01T00:00:00Z");

/** Some are late, one in 50 cannot be read, and the ids repeat. */
export function sales(from: number, to: number): string[] {
  return Array.from({ length: to - from }, (_, i) => from + i).map((n) =>
    n % 50 === 49
      ? `{"id":"bad ${n}"}`
      : recordOf({
          id: n % 180,
          sku: `s${n % 5}`,
          qty: n % 7,
          at: new Date(START + 1000 * (n - (n % 13 === 0 ? 12 : n % 3))),
        }),
  );
}

const lettersOf = (sink: MemorySink) =>
  sink.deadLetters
    .map(({ origin, step, reason, payload }) => `${origin} ${step} ${reason} ${Buffer.from(payload)}`)
    .sort();

export const contentsOf = (sink: MemorySink, ...tables: string[]) => ({
  tables: tables.map((table) => sink.rows(table)),
  letters: lettersOf(sink),
  positions: sink.contents.books.entry?.positions,
  totals: sink.contents.books.entry?.totals,
});
