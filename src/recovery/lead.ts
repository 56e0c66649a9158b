import type { Destination } from "../checkpoint/destination.ts";
import { OnceflowError } from "../data/errors.ts";
import type { Ledger, LedgerEntry } from "../sinks/ledger.ts";

export interface Lead {
  readonly destination: Destination;
  readonly ledger: Ledger;
  readonly entry: LedgerEntry | undefined;
}

/** The places for a ledger that the pipeline's code does not name. */
export interface Keepers {
  /** The database of `--ledger`, which may also be among the destinations. */
  readonly named: Destination | undefined;
  /** The state folder. */
  readonly local: Destination | undefined;
}

export function describe({ sink, inputs }: Destination): string {
  return inputs.length > 0 ? `${sink.kind}:${[...new Set(inputs.map((input) => input.name))].join(",")}` : sink.kind;
}

const misuse = (code: string, message: string) => new OnceflowError("usage", code, message);

async function candidateOf(destination: Destination | undefined): Promise<Lead[]> {
  const ledger = destination?.session.ledger;
  return ledger ? [{ destination, ledger, entry: await ledger.read() }] : [];
}

/** One that holds a checkpoint has followed a lead that is now gone, and a new ledger in it would double its rows. */
async function firstFree(candidates: readonly Lead[]): Promise<Lead | undefined> {
  const rank = ({ destination: { sink, session } }: Lead) => (!session.holds ? 0 : sink.embedded ? 2 : 1);
  for (const candidate of candidates.toSorted((a, b) => rank(a) - rank(b))) {
    if ((await candidate.destination.session.holds?.())?.id === undefined) return candidate;
  }
  return undefined;
}

/** The sink that holds the ledger leads, wherever it now stands in the code. */
export async function findLead(destinations: readonly Destination[], { named, local }: Keepers): Promise<Lead> {
  const [[folder], ...others] = await Promise.all([local, ...new Set([...destinations, named])].map(candidateOf));
  const candidates = others.flat();
  // A ledger in the state folder that has decided nothing gives way to a database.
  const recorded = [...candidates.filter(({ entry }) => entry), ...(folder?.entry?.checkpoint ? [folder] : [])];
  if (recorded.length > 1) {
    const both = recorded.map(({ destination }) => describe(destination)).join(" and ");
    throw recorded[0].entry?.claim.run === recorded[1].entry?.claim.run
      ? misuse("SAME_DATABASE", `${both} are in one database under two URLs. Use one URL for it.`)
      : misuse("TWO_LEDGERS", `${both} each hold a ledger of this name. Give another with --name.`);
  }
  const asked = candidates.find(({ destination }) => destination === named);
  if (named && !asked) throw misuse("NO_LEAD", `${describe(named)} cannot keep a ledger.`);
  if (asked && recorded[0] && recorded[0] !== asked) {
    const what = `This pipeline's ledger is in ${describe(recorded[0].destination)}, and cannot be moved.`;
    throw misuse("LEDGER_ELSEWHERE", `${what} Leave out --ledger, or start a new pipeline with --name.`);
  }
  const lead = recorded[0] ?? asked ?? (await firstFree(candidates)) ?? folder;
  if (!lead) throw misuse("NO_LEAD", "No sink of the pipeline can keep the ledger. Name a database with --ledger.");
  const stuck = destinations.find(
    (other) => other !== lead.destination && !other.session.holds && !other.session.idempotent,
  );
  if (stuck) {
    const what = `${describe(stuck)} can only lead, and the ledger is in ${describe(lead.destination)}.`;
    throw misuse("CANNOT_FOLLOW", `${what} Use a pipeline for each.`);
  }
  return lead;
}
