import { letterSource } from "../checkpoint/letter-source.ts";
import { OnceflowError } from "../data/errors.ts";
import type { Fingerprint, LedgerEntry } from "../sinks/ledger.ts";
import type { Connections } from "./connections.ts";
import { RELOAD } from "./fingerprint.ts";

/** Whether the targets reload. Throws if starting over would double other rows, or if the swap would never come. */
export function reloadsOf({ sources, destinations }: Connections): boolean {
  const targets = destinations.flatMap(({ steps }) => steps.map(({ target }) => target));
  const reloading = targets.find(({ reloads }) => reloads);
  if (!reloading) return false;
  const other = targets.find(({ reloads }) => !reloads);
  if (other || destinations.length > 1) {
    const what = other
      ? `${other.name} is not, and would get its rows again in each run`
      : "another sink is written too, or keeps the ledger";
    const message = `${reloading.name} is replaced, but ${what}. Use a pipeline for each.`;
    throw new OnceflowError("usage", "RELOAD_MIXED", message);
  }
  if (sources.some(({ source }) => source.id === letterSource.id)) {
    const message = `${reloading.name} is replaced in the last checkpoint, whose dead letters could reach no stream. Use onceflow dead-letters export.`;
    throw new OnceflowError("usage", "RELOAD_MIXED", message);
  }
  if (!sources.every(({ session }) => session.finite)) {
    const message = `${reloading.name} is replaced when the input ends, and this input is followed for ever. Pass --until-end, and leave out --follow.`;
    throw new OnceflowError("usage", "RELOAD_ENDLESS", message);
  }
  return true;
}

/** The last checkpoint ended a reload, so the next run starts over. */
export function endedReload(entry: LedgerEntry | undefined): boolean {
  return (
    !!entry?.checkpoint &&
    Object.keys(entry.fingerprint).length === 0 &&
    entry.snapshot === entry.checkpoint.id &&
    Object.keys(entry.positions).length === 0
  );
}

/** Going on from the other mode's positions would replace a table with part of its input, or strand a reload's rows. */
export function requireSameMode(stored: Fingerprint, planned: Fingerprint): void {
  if (stored[RELOAD] === planned[RELOAD]) return;
  const what = stored[RELOAD]
    ? "This pipeline is in the middle of replacing its tables. Finish that with --mode replace, or drop it"
    : "This pipeline has read part of its input in another mode, and replacing a table takes all of it. Start over";
  throw new OnceflowError("usage", "MODE_CHANGED", `${what} with "onceflow reset".`);
}
