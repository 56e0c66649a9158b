/** What a comparison is given. Each file in works/ exports one `Work` as its default, and is named after it. */
export interface Bench {
  readonly brokers: string[];
  /** A scratch database. */
  readonly url: string;
  /** A scratch folder. */
  readonly folder: string;
  readonly records: number;
  readonly runs: number;
  /** The parts of the work that were asked for, as in `--only flink:q5`. Empty for all. */
  readonly parts: readonly string[];
  /** Topics that have a name stay, and those that an earlier run left are used. */
  readonly keep: boolean;
  /** The comparison with Flink runs only Onceflow's side. */
  readonly solo: boolean;
  /** It looks for Flink's best settings instead: these, or with `true` all of them. */
  readonly sweep?: readonly string[] | true;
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
