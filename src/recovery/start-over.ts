import type { Conflict } from "../data/errors.ts";
import type { Plan } from "../plan/plan.ts";
import type { Amendment, Claim, LedgerEntry } from "../sinks/ledger.ts";
import { blankEntry } from "./claim.ts";

/** Whether the plan replaces its tables, and reading all of its input again settles these conflicts. */
export function startsOver({ nodes }: Plan, conflicts: readonly Conflict[]): boolean {
  const reloads = nodes.some((node) => node.kind === "sink" && node.target.reloads);
  return reloads && conflicts.every(({ endsReload }) => endsReload);
}

/** Nothing of an unfinished reload shows, so it can be forgotten. */
export function withoutReload(entry: LedgerEntry | undefined, claim: Claim, detail: string): Amendment {
  const blank = blankEntry(claim);
  const { totals } = entry ?? blank;
  return { entry: { ...blank, totals }, drop: "everything", record: { command: "reset", detail } };
}
