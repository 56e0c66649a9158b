/** What a comparison is given. Each file in works/ exports one `Work` as its default, and is named after it. */
export interface Bench {
  readonly brokers: string[];
  /** A scratch database. */
  readonly url: string;
  /** A scratch folder. */
  readonly folder: string;
  readonly records: number;
  readonly runs: number;
  say(text: string): void;
  /** Called when the work has ended, however it ends. */
  defer(release: () => Promise<unknown>): void;
}

export interface Result {
  readonly work: string;
  readonly against: string;
  /** Onceflow's figure over the other's. */
  readonly ratio: number;
  /** What the figures are, such as "records a second". */
  readonly unit: string;
  readonly onceflow: number;
  readonly other: number;
  readonly [more: string]: unknown;
}

export type Work = (bench: Bench) => Promise<Result[]>;
