import ms from "ms";
import type { RunEvent } from "../../runtime/events.ts";
import type { Totals } from "../../sinks/ledger.ts";
import { counted, grouped } from "../text.ts";

type ProgressEvent = Extract<RunEvent, { kind: "progress" }>;

const BAR_WIDTH = 20;
/** Rates are taken over this many milliseconds. */
const WINDOW = 5000;

export function amount(count: number, unit: "records" | "bytes"): string {
  if (unit === "records") return counted(count, "record");
  return count < 1e6 ? counted(count, "byte") : `${grouped(count / 1e6)} MB`;
}

/** Turns progress events into one line of text. */
export class Progress {
  #samples: { readonly at: number; readonly records: number; readonly share: number }[] = [];
  #committed: Totals = { records: 0, rows: 0, deadLetters: 0 };

  /** Sources count from nothing again after a recovery. */
  restart(): void {
    this.#samples = [];
  }

  commit(run: Totals): void {
    this.#committed = run;
  }

  line({ records, finite, sources }: ProgressEvent, now: number, columns: number): string {
    const all = Object.values(sources);
    // Bytes and records cannot be added up, so the source that is furthest behind stands for all.
    const shares = all.filter(({ done, left }) => done + left > 0).map(({ done, left }) => done / (done + left));
    const share = shares.length > 0 ? Math.min(...shares) : 0;
    this.#samples = [...this.#samples.filter(({ at }) => now - at <= WINDOW), { at: now, records, share }];
    const [oldest] = this.#samples;
    const elapsed = now - oldest.at;

    const parts: string[] = [];
    if (finite) {
      const filled = Math.floor(share * BAR_WIDTH);
      parts.push(`${"█".repeat(filled)}${"░".repeat(BAR_WIDTH - filled)} ${Math.floor(share * 100)}%`);
      if (share > oldest.share && share < 1) {
        parts.push(`${ms(Math.max(1000, ((1 - share) * elapsed) / (share - oldest.share)))} left`);
      }
    }
    parts.push(counted(records, "record"));
    if (this.#committed.deadLetters > 0) parts.push(counted(this.#committed.deadLetters, "dead letter"));
    if (!finite) {
      const behind = all.filter(({ left }) => left > 0).map(({ left, unit }) => amount(left, unit));
      parts.push(behind.length > 0 ? `${behind.join(" and ")} behind` : "caught up");
    }
    if (elapsed > 0) parts.push(`${grouped((Math.max(0, records - oldest.records) * 1000) / elapsed)}/s`);
    parts.push(`${grouped(this.#committed.records)} committed`);

    while (parts.length > 1 && parts.join(" · ").length >= columns) parts.pop();
    return parts.join(" · ");
  }
}
