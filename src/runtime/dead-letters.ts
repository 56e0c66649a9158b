import { noLetters } from "../checkpoint/letter-source.ts";
import { badOption, OnceflowError } from "../data/errors.ts";
import { fromIso, toIso } from "../data/time.ts";
import { SHARDS } from "../recovery/fingerprint.ts";
import type { Correction, LetterFilter, LetterStore, ReplayStanding, StoredLetter } from "../sinks/letters.ts";
import { type Approach, approach } from "./approach.ts";
import { Attempt } from "./attempt.ts";
import { sleep } from "./clock.ts";
import { type ConfirmOptions, command, commandState } from "./commands.ts";
import { system } from "./environment.ts";
import { type ExportFormat, exportedLines } from "./letter-files.ts";
import type { Program, ProgramOptions, RunOptions } from "./options.ts";
import { runIn } from "./run.ts";

export type StoredDeadLetter = Omit<StoredLetter, "context">;

export interface DeadLetterOptions extends ProgramOptions, LetterFilter {
  /** The most letters to give. Default: all. */
  readonly limit?: number;
  /** The most bytes of each payload to give. Default: all. */
  readonly payloadBytes?: number;
}

export interface ReplayOptions extends RunOptions, LetterFilter {
  /** The letters to replay, in place of a filter, each with any new payload or key. */
  readonly corrections?: Iterable<Correction> | AsyncIterable<Correction>;
  /** The step that has taken the place of the one that refused them. */
  readonly at?: string;
  /** How long to leave the letters to a running copy before replaying them here, in milliseconds. Default: 3000. */
  readonly patience?: number;
}

export interface Replay extends ReplayStanding {
  readonly pipeline: string;
  /** They have left the table. Of the others, `queued` are left only if the replay was stopped. */
  readonly replayed: number;
  /** The corrections whose letters were no longer there. */
  readonly missing: number;
}

const PAGE = 1000;
/** In milliseconds. */
const PATIENCE = 3000;
const LOOK_EVERY = 200;
const NEVER = new AbortController().signal;

function idOf(id: string): string {
  if (/^\d{1,18}$/.test(id)) return String(BigInt(id));
  throw badOption(`${JSON.stringify(String(id))} is not the id of a dead letter, which is a whole number.`);
}

function filterOf({ ids, after, step, reason, since, before }: LetterFilter): LetterFilter {
  const time = (text: string | undefined) => (text === undefined ? text : toIso(fromIso(text)));
  const first = after === undefined ? after : idOf(after);
  return { ids: ids?.map(idOf), after: first, step, reason, since: time(since), before: time(before) };
}

function storeOf({ lead }: Approach): LetterStore {
  if (!lead.ledger.letters) throw noLetters();
  return lead.ledger.letters;
}

/** A pipeline's dead letters, oldest first, read a page at a time. It connects to no source, and changes nothing. */
export async function* deadLetters(
  program: Program,
  options: DeadLetterOptions = {},
): AsyncGenerator<StoredDeadLetter> {
  const { limit = Infinity, payloadBytes } = options;
  const filter = filterOf(options);
  for (const [option, value] of Object.entries({ limit: options.limit, payloadBytes })) {
    if (value !== undefined && !(Number.isInteger(value) && value >= 0))
      throw badOption(`${option} must be a whole number.`);
  }
  const attempt = new Attempt(system.clock, () => undefined);
  try {
    const store = storeOf(await approach(attempt, commandState(program, options, true)));
    for (let { after } = filter, left = limit; left > 0; ) {
      const page = await store.page({ ...filter, after }, Math.min(left, PAGE), payloadBytes);
      if (page.length === 0) return;
      for (const { context, ...letter } of page) yield letter;
      after = page[page.length - 1].id;
      left -= page.length;
    }
  } finally {
    await attempt.close();
  }
}

/** The same letters as the lines of a file that `readDeadLetters` reads back exactly. Default: JSON Lines. */
export function exportDeadLetters(
  program: Program,
  options: Omit<DeadLetterOptions, "payloadBytes"> & { readonly format?: ExportFormat } = {},
): AsyncGenerator<string> {
  return exportedLines(deadLetters(program, { ...options, payloadBytes: undefined }), options.format ?? "jsonl");
}

/** Counts the dead letters that match. With `confirm` it deletes them, and records that in the lead's history. */
export async function discardDeadLetters(
  program: Program,
  options: ConfirmOptions & LetterFilter = {},
): Promise<{ readonly pipeline: string; readonly count: number; readonly applied: boolean }> {
  const filter = filterOf(options);
  const applied = !!options.confirm;
  const discard = async (store: LetterStore) => (applied ? store.discard(filter) : store.count(filter));
  const work = async (found: Approach) => ({
    pipeline: found.plan.name,
    count: await discard(storeOf(found)),
  });
  return { ...(await command(program, options, work, true)), applied };
}

async function* checked(corrections: NonNullable<ReplayOptions["corrections"]>): AsyncIterable<Correction> {
  for await (const { id, origin, payload, key } of corrections) {
    if (![payload, key].every((bytes) => bytes === undefined || bytes instanceof Uint8Array))
      throw badOption(`The payload and the key of the correction ${id} must be bytes, such as Buffer.from(text).`);
    yield { id: idOf(id), origin, payload, key };
  }
}

/** Waits for as long as a running copy takes letters off the queue, and tells whether any are left. */
async function leftOver(store: LetterStore, ticket: string, patience: number, signal: AbortSignal): Promise<boolean> {
  const { clock } = system;
  for (let left = Infinity, until = 0; ; await sleep(clock, LOOK_EVERY, signal)) {
    const { queued } = await store.standing(ticket);
    if (queued < left) until = clock.elapsed() + patience;
    left = queued;
    if (left === 0 || signal.aborted || clock.elapsed() >= until) return left > 0;
  }
}

/**
 * Sends dead letters in again at the steps that refused them. They are queued in the lead, where a running copy finds
 * them. If none does, they are replayed here, with no source read and no copy evicted. Each letter leaves the table in
 * the transaction of its rows, so a kill loses and doubles nothing: what is still queued goes in with the next run.
 */
export async function replayDeadLetters(program: Program, options: ReplayOptions = {}): Promise<Replay> {
  const { corrections, at, patience = PATIENCE, signal = NEVER } = options;
  const filter = filterOf(options);
  if (corrections && Object.values(filter).some((value) => value !== undefined))
    throw badOption(
      "Corrections name their letters, so they take no filter. Remove those that are not to be replayed.",
    );
  const ticket = system.randomId();
  const work = async (found: Approach) => {
    const { plan } = found;
    const store = storeOf(found);
    const steps = plan.declared?.map(({ id }) => id) ?? [];
    if (at !== undefined && !steps.includes(at)) throw badOption(`There is no step ${at}, only ${steps.join(", ")}.`);
    if (at !== undefined && !corrections && filter.step === undefined && !filter.ids)
      throw badOption("With --at, say which letters are meant: give their --step, or their ids.");
    const { queued, missing } = await store.queue({ ticket, letters: corrections ? checked(corrections) : filter, at });
    if (queued === 0) return { pipeline: plan.name, replayed: 0, missing, queued, refused: 0, held: 0, reasons: [] };
    // Only a shard can replay its letters, so they wait for it.
    if ((await leftOver(store, ticket, patience, signal)) && !found.lead.entry?.fingerprint[SHARDS]) {
      const outcome = await runIn(system, program, options, true);
      const stay = "The dead letters stay queued for the next run.";
      if (outcome.kind === "failed") {
        const { kind, code, message, cause } = outcome.error;
        throw new OnceflowError(kind, code, `${message} ${stay}`, { cause });
      }
      if (outcome.kind === "conflict") {
        const { code, what } = outcome.conflicts[0];
        throw new OnceflowError("fatal", code, `${what} Settle that with onceflow resolve. ${stay}`);
      }
    }
    const left = await store.standing(ticket);
    return { pipeline: plan.name, replayed: queued - left.queued - left.refused - left.held, missing, ...left };
  };
  return command(program, options, work, true);
}
