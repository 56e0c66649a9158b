import type { DataType, Schema } from "../../../data/types.ts";
import type { Target } from "../../../sinks/sink.ts";
import type { SuiteOptions } from "../rules.ts";

/** A row as the text of a JSON object, or as an object of the values that user functions see. */
export type ReadRow = string | Readonly<Record<string, unknown>>;

/** What a rule is going to write. */
export interface SinkSetting {
  readonly schema: Schema;
  /** If set, the target must apply a stream of changes by these fields. */
  readonly key?: readonly string[];
}

/** An empty place to write to, such as a new database, folder or topic. */
export interface SinkPlace {
  /** Describes the target. It is called for each session, as each process would. */
  target(): Target;
  /** The rows that a reader sees now, in any order. None if the target does not exist. Other fields are ignored. */
  read(): Promise<readonly ReadRow[]> | readonly ReadRow[];
  close?(): unknown;
}

export type SinkRole = "lead" | "follower" | "idempotent";

export interface SinkSuiteOptions extends SuiteOptions {
  /** Called once for each rule. */
  create(setting: SinkSetting): Promise<SinkPlace> | SinkPlace;
  /** Default: every role that the sink's sessions offer. */
  readonly role?: SinkRole;
  /** The sink applies streams of changes, so `create` may be given a `key`. */
  readonly changes?: boolean;
  /** `create` sets the place up to refuse each row whose field `note` is `refuse me`. */
  readonly refuses?: boolean;
  /** The column types that the sink does not take. */
  readonly without?: readonly DataType["kind"][];
}
