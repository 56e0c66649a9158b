import { homedir } from "node:os";
import type { LoadTarget } from "../../sinks/tables.ts";
import type { LoadOptions } from "../options.ts";

/** The path after a scheme. A shell leaves a tilde after a colon as it is. */
export const pathOf = (url: string) => url.replace(/^\w+:(\/\/)?/, "").replace(/^~(?=\/|$)/, () => homedir());

/** One kind of TARGET on the command line. */
export interface Scheme {
  readonly pattern: RegExp;
  /** How it is written, for help and errors. */
  readonly form: string;
  /**
   * It stores records, as a topic does. A load from Kafka then hands on keys, headers, times and tombstones, and decodes
   * values only if it is asked to.
   */
  readonly keepsRecords?: boolean;
  /** Runs in every thread, and opens nothing. */
  open(url: string, load: LoadOptions): LoadTarget;
  /** It takes the options in `files`. */
  readonly writesFiles?: boolean;
  /** The table that the URL itself names, so that `--table` can be left out. */
  table?(url: string): string | undefined;
  /**
   * A part of the load's default name, for a target that keeps no ledger: two such loads of one topic share a state
   * folder, and only their names keep them apart. It holds no host and no secret.
   */
  label?(url: string): string;
  /** For a target that cannot be asked what it holds: the part of the URL that says who receives the rows. */
  receiver?(url: string): string;
}
