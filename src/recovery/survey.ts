import type { Destination } from "../checkpoint/destination.ts";
import { type Conflict, OnceflowError } from "../data/errors.ts";
import type { Checkpoint, Ledger, LedgerEntry } from "../sinks/ledger.ts";
import type { Held } from "../sinks/sink.ts";
import type { Inspection, Source } from "../sources/source.ts";
import { decideFollow } from "./claim.ts";
import type { Connections } from "./connections.ts";

export interface Lead {
  readonly destination: Destination;
  readonly ledger: Ledger;
  readonly entry: LedgerEntry | undefined;
}

function describe({ sink, inputs }: Destination): string {
  return `${sink.kind}:${[...new Set(inputs.map((input) => input.name))].join(",")}`;
}

/** The sink that holds the ledger leads, wherever it now stands in the code. */
export async function findLead(destinations: readonly Destination[]): Promise<Lead> {
  const candidates = await Promise.all(
    destinations.flatMap((destination) => {
      const { ledger } = destination.session;
      return ledger ? ledger.read().then((entry) => ({ destination, ledger, entry })) : [];
    }),
  );
  const leading = candidates.filter(({ entry }) => entry);
  if (leading.length > 1) {
    const both = leading.map(({ destination }) => describe(destination)).join(" and ");
    throw new OnceflowError(
      "usage",
      "TWO_LEDGERS",
      `${both} each hold a ledger of this name. Give another with --name.`,
    );
  }
  const lead = leading[0] ?? candidates.find(({ destination }) => !destination.session.holds) ?? candidates[0];
  if (!lead) {
    throw new OnceflowError(
      "usage",
      "NO_LEAD",
      "No sink of the pipeline can keep the ledger. Write to a PostgreSQL table.",
    );
  }
  const stuck = destinations.find((destination) => destination !== lead.destination && !destination.session.holds);
  if (stuck) {
    const what = `${describe(stuck)} is in another database than ${describe(lead.destination)}, and cannot follow it.`;
    throw new OnceflowError("usage", "CANNOT_FOLLOW", `${what} Use one database, or a pipeline for each.`);
  }
  return lead;
}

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
      const held = (await follower.session.holds?.()) as Held;
      return { follower, held, move: decideFollow(held.id, decided) };
    }),
  );
}

export function followerConflicts(standings: readonly Standing<Destination>[]): Conflict[] {
  return standings
    .filter(({ move }) => move === "stop")
    .map(({ follower, held }) => ({
      code: "FOLLOWER_DIVERGED",
      what:
        held.id === undefined
          ? `${describe(follower)} holds none of the checkpoints that the ledger has decided.`
          : `${describe(follower)} holds checkpoint ${held.id}, which is not the ledger's: one of them lost commits.`,
      consequence: "It gets again any rows that it holds beyond the ledger, and never gets those that it lacks.",
    }));
}
