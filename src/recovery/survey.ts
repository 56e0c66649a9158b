import type { Destination } from "../checkpoint/destination.ts";
import type { Conflict } from "../data/errors.ts";
import type { Checkpoint, LedgerEntry } from "../sinks/ledger.ts";
import type { Held } from "../sinks/sink.ts";
import type { Inspection, Source } from "../sources/source.ts";
import { decideFollow } from "./claim.ts";
import type { Connections } from "./connections.ts";
import { describe, type Lead } from "./lead.ts";
import { endedReload } from "./reload.ts";

export interface Survey {
  /** By source id. */
  readonly inspections: Readonly<Record<string, Inspection>>;
  /** Where each source would go on, with its conflicts accepted. */
  readonly positions: LedgerEntry["positions"];
  readonly conflicts: readonly Conflict[];
}

/** Checks the sources and targets against the ledger. Changes nothing. */
export async function survey({ sources, destinations }: Connections, entry: LedgerEntry | undefined): Promise<Survey> {
  const begun = Object.keys(entry?.positions ?? {}).length > 0;
  const stored = ({ id, joins }: Source) => entry?.positions[id] ?? (joins && begun ? {} : undefined);
  const [inspected, targets] = await Promise.all([
    Promise.all(
      sources.map(async ({ source, session }) => [source.id, await session.inspect(stored(source))] as const),
    ),
    Promise.all(destinations.map(({ session }) => session.inspect?.() ?? [])),
  ]);
  return {
    inspections: Object.fromEntries(inspected),
    positions: Object.fromEntries(inspected.map(([id, { positions }]) => [id, positions])),
    conflicts: [...inspected.flatMap(([, { conflicts }]) => conflicts), ...targets.flat()],
  };
}

export interface Standing<D extends Destination> {
  readonly follower: D;
  readonly held: Held;
  readonly move: ReturnType<typeof decideFollow>;
}

export function surveyFollowers<D extends Destination>(
  followers: readonly D[],
  decided: Checkpoint | undefined,
): Promise<Standing<D>[]> {
  return Promise.all(
    followers.map(async (follower) => {
      const held = (await (follower.receipt?.held() ?? follower.session.holds?.())) as Held;
      return { follower, held, move: decideFollow(held.id, decided) };
    }),
  );
}

function divergence({ follower, held }: Standing<Destination>, decided: Checkpoint | undefined): string {
  if (held.id === undefined) {
    const advice = "If it is a second place for the same rows, give its pipeline another --name";
    return `${describe(follower)} holds none of the checkpoints that the ledger has decided. ${advice}.`;
  }
  if (follower.receipt) {
    const cause = "The lead lost commits, or --ledger or the database is not the same as before";
    return `The state folder shows that ${describe(follower)} was sent checkpoint ${held.id}, which the ledger lacks. ${cause}.`;
  }
  const what = `${describe(follower)} holds checkpoint ${held.id}`;
  if (decided) return `${what}, which is not the ledger's: one of them lost commits.`;
  const lost =
    "The state folder or the database that kept it was lost, or --state or --ledger is not the same as before";
  return `${what}, but the pipeline's ledger has none. ${lost}. Put that right, and the run goes on exactly.`;
}

function consequenceFor({ steps }: Destination): string {
  if (!steps[0]?.target.internal)
    return "It gets again any rows that it holds beyond the ledger, and never gets those that it lacks.";
  const what =
    "It is a shuffle, so the steps and targets after it count twice any rows that it holds beyond the ledger";
  return `${what}, and miss those that it lacks. To be exact, empty the targets, run onceflow reset and load again.`;
}

export function followerConflicts(
  standings: readonly Standing<Destination>[],
  decided: Checkpoint | undefined,
): Conflict[] {
  return standings
    .filter(({ move }) => move === "stop")
    .map((standing) => ({
      code: "FOLLOWER_DIVERGED",
      what: divergence(standing, decided),
      consequence: consequenceFor(standing.follower),
    }));
}

/**
 * The followers' conflicts that are certain before a claim, while another copy may be running. That one soon takes a
 * follower past an entry that was read, so a suspect counts only if it stood still while the ledger was read again.
 */
export async function divergedFollowers(destinations: readonly Destination[], lead: Lead): Promise<Conflict[]> {
  const decidedIn = (entry: LedgerEntry | undefined) => (endedReload(entry) ? undefined : entry?.checkpoint);
  const followers = destinations.filter((destination) => destination !== lead.destination);
  const suspects = (await surveyFollowers(followers, decidedIn(lead.entry))).filter(({ move }) => move === "stop");
  if (suspects.length === 0) return [];
  const decided = decidedIn(await lead.ledger.read());
  const again = await surveyFollowers(
    suspects.map(({ follower }) => follower),
    decided,
  );
  return followerConflicts(
    again.filter(({ held }, i) => held.id === suspects[i].held.id && !held.unsettled),
    decided,
  );
}
