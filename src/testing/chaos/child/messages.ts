import type { Phase } from "../../../runtime/events.ts";
import type { RunOptions } from "../../../runtime/options.ts";
import type { LedgerEntry } from "../../../sinks/ledger.ts";

/** A named point of the protocol. */
export type Point = `${"before" | "after"}-${Phase}`;

/** The child sends itself `signal` when it next comes to `point`. */
export interface Trap {
  readonly kind: "trap";
  readonly point: Point;
  readonly signal: "SIGKILL" | "SIGSTOP";
}

/** What the harness writes to the child's standard input, a line of JSON each. */
export type Command = Trap | { readonly kind: "kill-worker"; readonly worker: number };

/** The environment variable that holds the `Brief`. Worker threads inherit it. */
export const BRIEF = "ONCEFLOW_CHAOS";

export interface Brief {
  readonly module: string;
  readonly options: Omit<RunOptions, "signal" | "onEvent" | "ledger">;
  /** The scratch places: of sources by id, and of sinks by `sinkId`. */
  readonly places: Readonly<Record<string, unknown>>;
  readonly trap?: Trap;
  /** The pipeline reloads, and is to begin the next reload whenever one is done. */
  readonly repeats: boolean;
}

/** Among the sinks' ids, those of the two keepers of a ledger that a pipeline's code does not name. */
export const STATE_FOLDER = "state folder";
export const NAMED_LEDGER = "ledger";

/** Among the counts of rows by table, the key of the dead letters. */
export const DEAD_LETTERS = "onceflow.dead_letters";

/** A sink is about to commit a checkpoint. Whether it then did is not told. */
export interface Proposal {
  readonly kind: "proposal";
  readonly sink: string;
  readonly id: string;
  readonly parent: string | undefined;
  /** Rows by target. */
  readonly added: Readonly<Record<string, number>>;
  /** Present if the sink leads. */
  readonly decision?: Pick<LedgerEntry, "totals" | "positions"> & { readonly reloaded: boolean };
  /** What the ledger had counted when the sink was opened. Reloads count on from those before them. */
  readonly opening?: LedgerEntry["totals"];
}

/** What the child tells the harness. */
export type Message =
  | Proposal
  | { readonly kind: "started"; readonly state: "none" | "local" | "rebuilt" }
  | { readonly kind: "checkpoint"; readonly id: string }
  | { readonly kind: "recovering"; readonly code: string; readonly message: string }
  | { readonly kind: "notice"; readonly code: string }
  | { readonly kind: "trapped"; readonly epoch: number }
  /** It goes on after the SIGSTOP of a trap. */
  | { readonly kind: "thawed" }
  | { readonly kind: "ended"; readonly ending: string; readonly detail: string };

/** The file descriptor that carries the messages, a line of JSON each. */
export const MESSAGES = 3;
