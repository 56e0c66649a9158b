import { OnceflowError } from "../../data/errors.ts";
import { reasonsOf } from "../../data/tally.ts";

/** As for the engine's own flood rule. */
const SHORTEST_FLOOD = 1000;
/** The swap's dead letters are held in memory. */
const MOST_REFUSALS = 1_000_000;

export function kept(code: string, name: string, why: string, advice: string): OnceflowError {
  return new OnceflowError("fatal", code, `${name} keeps its old rows: ${why.replace(/\.$/, "")}. ${advice}`);
}

export const START_OVER = 'For other input, run "onceflow reset" first.';

export function emptyReload(name: string): OnceflowError {
  const advice = `To empty a table, use DELETE. ${START_OVER}`;
  return kept("REPLACE_EMPTY", name, "the input has no good record for it", advice);
}

/** A reload that lost all or most of its rows must not take the place of a good table. */
export function requireEnough(
  name: string,
  rows: number,
  refused: readonly { readonly reason: string }[],
  share: number,
): void {
  const flood = rows >= SHORTEST_FLOOD && refused.length > share * rows;
  if (refused.length < rows && !flood && refused.length <= MOST_REFUSALS) return;

  const why = `it refused ${refused.length} of ${rows} new ones. The commonest reason: ${reasonsOf(refused)[0].reason}`;
  throw kept("FLOOD", name, why, `Fix the table and run again. ${START_OVER}`);
}
