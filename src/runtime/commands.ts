import { rm } from "node:fs/promises";
import { inputFolder } from "../checkpoint/folder.ts";
import type { Conflict } from "../data/errors.ts";
import { OnceflowError } from "../data/errors.ts";
import { blankEntry, misfits } from "../recovery/claim.ts";
import { outdatedSteps } from "../recovery/fingerprint.ts";
import { withoutLogs } from "../recovery/past.ts";
import { blockersOf, retentionDeadlines } from "../recovery/risks.ts";
import { requireSameShards } from "../recovery/shards.ts";
import { startsOver, withoutReload } from "../recovery/start-over.ts";
import { followerConflicts, survey, surveyFollowers } from "../recovery/survey.ts";
import type { Amendment, Claim, Ledger, LedgerEntry } from "../sinks/ledger.ts";
import type { Blocker } from "../sinks/sink.ts";
import type { Inspection } from "../sources/source.ts";
import { type Approach, approach } from "./approach.ts";
import { Attempt } from "./attempt.ts";
import { system } from "./environment.ts";
import type { Program, ProgramOptions } from "./options.ts";
import { RunState } from "./run-state.ts";
import { settle } from "./settings.ts";
import { readTrouble, type Trouble } from "./trouble.ts";

export interface Status {
  readonly pipeline: string;
  /** The kind of the sink that keeps the ledger and the dead letters. */
  readonly lead?: string;
  /** Undefined if the pipeline has never run. */
  readonly entry: LedgerEntry | undefined;
  /** By source id. */
  readonly lag: Readonly<Record<string, Inspection["lag"]>>;
  readonly conflicts: readonly Conflict[];
  readonly deadLetters: Awaited<ReturnType<Ledger["deadLetters"]>>;
  /** How many changes wait for the other side of a foreign key. */
  readonly waiting: number;
  /** The error that a run with this state folder has met since the last checkpoint, and has not got over. */
  readonly trouble: Trouble | undefined;
  /** Whose locks a running copy waits for. */
  readonly blockers: readonly Blocker[];
  /** By source id, when retention may first delete a record that is not loaded, in milliseconds since 1970. */
  readonly deadlines: Readonly<Record<string, number>>;
}

export interface ConfirmOptions extends ProgramOptions {
  /** Go ahead, though rows may be lost or doubled. */
  readonly confirm?: boolean;
}

/** A command takes only the options that lead to the pipeline's ledger. */
export function commandState(
  program: Program,
  { params, name, state, ledger }: ProgramOptions,
  guest: boolean,
): RunState {
  return new RunState(program, settle({ params, name, state, ledger }), system, guest);
}

/** Connects, does the work and disconnects. A `guest` leaves the sources alone. */
export function command<T>(
  program: Program,
  options: ProgramOptions,
  work: (found: Approach, signal: AbortSignal) => Promise<T>,
  guest = false,
): Promise<T> {
  const attempt = new Attempt(system.clock, () => undefined);
  return attempt.run(async () => work(await approach(attempt, commandState(program, options, guest)), attempt.signal));
}

async function examine(found: Approach) {
  const { lead, destinations, fingerprint } = found;
  requireSameShards(lead.entry?.fingerprint, fingerprint);
  const surveyed = await survey(found, lead.entry);
  const followers = destinations.filter((destination) => destination !== lead.destination);
  const standings = await surveyFollowers(followers, lead.entry?.checkpoint);
  // Beside a running copy a follower is soon ahead of the entry that was read.
  const steady = (await lead.ledger.read())?.snapshot === lead.entry?.snapshot;
  const conflicts = [
    ...misfits(lead.entry, fingerprint),
    ...surveyed.conflicts,
    ...(steady ? followerConflicts(standings, lead.entry?.checkpoint) : []),
  ];
  return { ...surveyed, standings, conflicts };
}

/** Amends the entry that was examined, under a new claim that fences any running copy. */
export async function amend({ lead }: Approach, change: (claim: Claim) => Amendment): Promise<void> {
  const run = system.randomId();
  await lead.ledger.amend((entry) => {
    if (entry?.snapshot === lead.entry?.snapshot)
      return change({ run, generation: (entry?.claim.generation ?? 0) + 1 });
    throw new OnceflowError(
      "fatal",
      "PIPELINE_RUNNING",
      "The pipeline is running, so nothing was changed. Stop it first.",
    );
  });
}

/** The last checkpoint, the lag, the dead letters, and anything that would stop a run. Changes nothing. */
export function status(program: Program, options: ProgramOptions = {}): Promise<Status> {
  return command(program, options, async (found) => {
    const { inspections, conflicts, positions } = await examine(found);
    const { entry, ledger } = found.lead;
    const lag = Object.fromEntries(Object.entries(inspections).map(([id, inspection]) => [id, inspection.lag]));
    const reloads = found.lead.destination.steps.some(({ target }) => target.reloads);
    const waiting = entry && !reloads ? ((await ledger.heldOver?.()) ?? 0) : 0;
    const noted = readTrouble(settle({ state: options.state }).state, found.plan.name);
    return {
      pipeline: found.plan.name,
      lead: found.lead.destination.sink.kind,
      entry,
      lag,
      conflicts,
      deadLetters: await ledger.deadLetters(),
      waiting,
      trouble: noted && noted.at >= (entry?.decidedAt ?? 0) ? noted : undefined,
      blockers: await blockersOf(found),
      deadlines: await retentionDeadlines(found, positions),
    };
  });
}

/** Lists what stops a run. With `confirm` it accepts all of that, and records it in the lead's history. */
export function resolve(
  program: Program,
  options: ConfirmOptions = {},
): Promise<{ readonly pipeline: string; readonly conflicts: readonly Conflict[]; readonly applied: boolean }> {
  return command(program, options, async (found) => {
    const { plan, lead, destinations, fingerprint } = found;
    const { conflicts, positions, standings, inspections } = await examine(found);
    // Offsets mean other records in a log that was re-created or cut back.
    const unmark = Object.keys(inspections).filter((id) =>
      inspections[id].conflicts.some(({ code }) => code !== "OFFSETS_EXPIRED"),
    );
    if (conflicts.length === 0 || !options.confirm) return { pipeline: plan.name, conflicts, applied: false };
    await amend(found, (claim) => {
      const entry = lead.entry ?? blankEntry(claim);
      const drop = outdatedSteps(entry.fingerprint, fingerprint);
      const detail = conflicts.map(({ code, what, consequence }) => `${code}: ${what} ${consequence}`).join("\n");
      // Its rows so far would come again, and be in the new table twice.
      if (startsOver(plan, conflicts)) return withoutReload(entry, claim, detail);
      const snapshot = drop.length > 0 ? claim.run : entry.snapshot;
      return {
        entry: { ...withoutLogs(entry, unmark), claim, positions, fingerprint, snapshot },
        drop,
        unmark,
        record: { command: "resolve", detail },
      };
    });
    for (const destination of destinations) {
      const standing = standings.find(({ follower }) => follower === destination);
      // A follower that only lacks the last checkpoint still gets it from the outbox.
      await destination.session.accept?.(standing?.move === "apply" ? standing.held.id : lead.entry?.checkpoint?.id);
      if (standing?.move === "stop") await destination.receipt?.forget();
    }
    return { pipeline: plan.name, conflicts, applied: true };
  });
}

/** The targets that hold rows, or cannot tell. */
export async function occupiedIn(destinations: Approach["destinations"]): Promise<string[]> {
  const held = destinations.map(({ session, inputs }) => session.occupied?.() ?? inputs.map((input) => input.name));
  return (await Promise.all(held)).flat();
}

/** Forgets positions and state, so that the next run starts over. Needs `confirm` if a target holds rows. */
export function reset(
  program: Program,
  options: ConfirmOptions = {},
): Promise<{ readonly pipeline: string; readonly occupied: readonly string[]; readonly applied: boolean }> {
  return command(program, options, async (found) => {
    const { plan, lead, destinations } = found;
    requireSameShards(lead.entry?.fingerprint, found.fingerprint);
    const occupied = lead.entry?.checkpoint ? await occupiedIn(destinations) : [];
    if (occupied.length > 0 && !options.confirm) return { pipeline: plan.name, occupied, applied: false };
    if (lead.entry) {
      const detail = JSON.stringify({ positions: lead.entry.positions, occupied });
      await amend(found, (claim) => ({
        // An idempotent sink's versions go on rising from the last decision's time.
        entry: { ...blankEntry(claim), decidedAt: lead.entry?.decidedAt },
        drop: "everything",
        record: { command: "reset", detail },
      }));
    }
    for (const destination of destinations) {
      if (destination !== lead.destination) await destination.session.accept?.(undefined);
      await destination.receipt?.forget();
    }
    await rm(inputFolder(settle({ state: options.state }).state, plan.name), { recursive: true, force: true });
    return { pipeline: plan.name, occupied, applied: true };
  });
}
