import { readFileSync, writeFileSync } from "node:fs";
import { QUERIES } from "./parts.ts";

const FILE = new URL("../flink/settings.json", import.meta.url);

/** How Flink runs one work. */
export interface Settings {
  readonly parallelism: number;
  readonly objectReuse: boolean;
  readonly collector: "Parallel" | "G1" | "Serial";
  readonly heapMB: number;
  /** For loads. */
  readonly api?: "DataStream" | "SQL";
  readonly sink?: "at-least-once" | "XA";
  readonly batch?: number;
  /** For SQL: a file of flink/src/main/resources, and whether rows are aggregated in small batches and two phases. */
  readonly script: string;
  readonly miniBatch?: boolean;
}

type Stored = Record<string, Partial<Settings>>;

const read = (): Stored => JSON.parse(readFileSync(FILE, "utf8"));

export const isQuery = (work: string) => QUERIES.some((query) => query === work);

/** A work's own settings lie over those of `append` or `q0`. */
export function settingsOf(work: string): Settings {
  const stored = read();
  return { ...stored[isQuery(work) ? "q0" : "append"], script: work, ...stored[work] } as Settings;
}

export function store(work: string, winners: Partial<Settings>): void {
  const stored = read();
  writeFileSync(FILE, `${JSON.stringify({ ...stored, [work]: { ...stored[work], ...winners } }, null, 2)}\n`);
}
