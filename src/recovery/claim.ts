import type { Conflict } from "../data/errors.ts";
import type { Checkpoint, Claim, Fingerprint, LedgerEntry } from "../sinks/ledger.ts";
import { differences } from "./fingerprint.ts";
import { endedReload, requireSameMode } from "./reload.ts";
import { requireSameShards } from "./shards.ts";

export interface Claimant {
  readonly run: string;
  /** What this run has claimed before. Undefined at start-up. */
  readonly held: Claim | undefined;
  readonly fingerprint: Fingerprint;
  /** Where each source starts if the ledger has nothing for it. */
  readonly startPoints: LedgerEntry["positions"];
}

/** A start that cannot go on. */
export type Stop =
  { readonly kind: "replaced" } | { readonly kind: "conflict"; readonly conflicts: readonly Conflict[] };

export function blankEntry(claim: Claim): LedgerEntry {
  const totals = { records: 0, rows: 0, deadLetters: 0 };
  return {
    claim,
    checkpoint: undefined,
    snapshot: claim.run,
    positions: {},
    fingerprint: {},
    totals,
    decidedAt: undefined,
  };
}

/** Another run at a lower generation means that the database went back, and not that we were replaced. */
function isReplaced(entry: LedgerEntry | undefined, held: Claim | undefined): boolean {
  return !!entry && !!held && entry.claim.run !== held.run && entry.claim.generation >= held.generation;
}

/** Before the first decision, and after a reload, nothing is stored that a changed pipeline could misread. */
export function misfits(entry: LedgerEntry | undefined, fingerprint: Fingerprint): Conflict[] {
  requireSameShards(entry?.fingerprint, fingerprint);
  if (!entry?.checkpoint || endedReload(entry)) return [];
  requireSameMode(entry.fingerprint, fingerprint);
  return differences(entry.fingerprint, fingerprint);
}

/** What a start or a recovery does about the ledger that it finds. */
export function decideClaim(
  entry: LedgerEntry | undefined,
  { run, held, fingerprint, startPoints }: Claimant,
): Stop | { readonly kind: "claim"; readonly entry: LedgerEntry } {
  if (isReplaced(entry, held)) return { kind: "replaced" };
  const conflicts = misfits(entry, fingerprint);
  if (conflicts.length > 0) return { kind: "conflict", conflicts };
  const claim = held ?? { run, generation: (entry?.claim.generation ?? 0) + 1 };
  const positions = Object.fromEntries(
    Object.entries(startPoints).map(([id, start]) => [id, entry?.positions[id] ?? start]),
  );
  const checkpoint = endedReload(entry) ? undefined : entry?.checkpoint;
  return { kind: "claim", entry: { ...(entry ?? blankEntry(claim)), checkpoint, claim, fingerprint, positions } };
}

/** What a follower that holds `id` does about the last decided checkpoint. */
export function decideFollow(id: string | undefined, decided: Checkpoint | undefined): "skip" | "apply" | "stop" {
  if (id === decided?.id) return "skip";
  return decided && id === decided.parent ? "apply" : "stop";
}
