// What the thread that runs a pass and the one that watches say to each other. Plain data.

/** What to do to the cache before a preview. With no step, `refresh` and `clear` mean all that are cached. */
export type Order =
  | { readonly do: "cache" | "from"; readonly step: string }
  | { readonly do: "refresh" | "clear"; readonly step?: string };

export interface PassOptions {
  readonly file: string;
  readonly state: string;
  /** How many records of a source are previewed, and how many rows of a step are cached. */
  readonly rows: number;
  readonly orders: readonly Order[];
}

export interface StepPreview {
  readonly id: string;
  readonly kind: string;
  /** By the indexes of steps. */
  readonly inputs: readonly { readonly step: number; readonly output: number }[];
  /** By output: how many rows, and the first as JSON. For a sink, what it would get. Undefined if it was not run. */
  readonly outputs: readonly { readonly count: number; readonly rows: readonly string[] }[] | undefined;
  readonly refused: number;
  /** The first dead letter of each of its first reasons. */
  readonly faults: readonly { readonly reason: string; readonly origin: string }[];
  readonly cache: "cached" | "stale" | undefined;
}

export interface Report {
  readonly pipeline: string;
  readonly steps: readonly StepPreview[];
  readonly warnings: readonly string[];
  /** What kept the pass from loading, caching or running. */
  readonly errors: readonly string[];
}

export type FromPass =
  | { readonly kind: "files"; readonly files: readonly string[] }
  | { readonly kind: "notice"; readonly message: string }
  | { readonly kind: "report"; readonly report: Report };
