import { contextOf } from "../checkpoint/letter-context.ts";
import { setAside } from "../checkpoint/owed.ts";
import { offsetsOf } from "../checkpoint/past.ts";
import { cannotRewind } from "../data/errors.ts";
import { fromDate, fromIso, toIso } from "../data/time.ts";
import { witnessesOf } from "../plan/ties.ts";
import { SHARDS } from "../recovery/fingerprint.ts";
import { occupiedTargets, withPast } from "../recovery/past.ts";
import { type Course, courseOf, type Wish } from "../recovery/rewind.ts";
import { survey } from "../recovery/survey.ts";
import type { LedgerEntry, Offsets, Past, Rewinder, SetAside } from "../sinks/ledger.ts";
import type { Log, Positions } from "../sources/source.ts";
import type { Approach } from "./approach.ts";
import { amend, type ConfirmOptions, command } from "./commands.ts";
import type { Program } from "./options.ts";

export interface RewindOptions extends ConfirmOptions {
  /** ISO 8601 with an offset, a `Date`, or `"start"` for every row. */
  readonly to: string | Date;
  /** Tables to leave as they are. They get no record twice. */
  readonly keep?: readonly string[];
  /** The timestamp field that tells the time of rows with no event time. Default: their only one. */
  readonly by?: string;
}

export interface Rewind {
  readonly pipeline: string;
  /** The time from which rows go, in ISO 8601, or undefined for all. Windows can make it earlier than the one asked. */
  readonly from: string | undefined;
  /** The rows that go. `field` holds their time. */
  readonly tables: readonly { readonly name: string; readonly field: string | undefined; readonly rows: number }[];
  readonly kept: readonly string[];
  /** The steps whose state is dropped. */
  readonly steps: readonly string[];
  /** How many offsets are read again. */
  readonly reread: number;
  /** How many dead letters are set aside. */
  readonly deadLetters: number;
  /** How many replayed corrections are to be applied again. */
  readonly corrections: number;
  readonly applied: boolean;
}

/** Where each source is read from again. Throws unless it still holds every record from there on. */
async function positionsOf(found: Approach, past: Past, course: Course, signal: AbortSignal) {
  const rewinder = found.lead.ledger.rewinder as Rewinder;
  const witnesses = witnessesOf(found.plan.declared ?? []).filter((step) => past.witnesses.includes(step));
  // Kafka's own timestamps cannot stand in for marks: they need not agree with event time.
  const witnessed = Object.keys(course.gates).every((step) => witnesses.includes(step));
  const before = course.from !== null && witnessed && course.from > (past.replayed ?? -Infinity) ? course.from : null;
  const positions: Record<string, Positions> = {};
  for (const { source, session } of found.sources.filter(({ source }) => course.sources.includes(source))) {
    const mark = await rewinder.mark(source.id, before);
    if (!mark) throw cannotRewind(`The ledger does not say where ${source.id}, as it now is, was first read from.`);
    const holes = await source.log?.holes?.(signal);
    if (holes) throw cannotRewind(holes);
    const inspection = await session.inspect(mark.positions);
    const [conflict] = inspection.conflicts;
    if (conflict?.code === "OFFSETS_EXPIRED") {
      const advice = before === null ? "" : " A later time may need none of them.";
      throw cannotRewind(`${source.id} no longer holds all the records that those rows may have come from.${advice}`);
    }
    if (conflict) throw cannotRewind(conflict.what);
    positions[source.id] = inspection.positions;
  }
  return positions;
}

/** The letters, or the replayed corrections, that reading from these offsets on could make again. */
async function touched(found: Approach, what: "letters" | "corrections", starts: Offsets, course: Course) {
  const rewinder = found.lead.ledger.rewinder as Rewinder;
  const sinks = found.plan.nodes.filter(({ kind }) => kind === "sink").map(({ id }) => id);
  const aside: SetAside[] = [];
  let page = await rewinder.owing(what, "0");
  for (; page.length > 0; page = await rewinder.owing(what, page[page.length - 1].id)) {
    for (const letter of page.filter(({ step }) => !course.spared.includes(step))) {
      const { source, partition = "", position = 0 } = contextOf(letter);
      if (source === undefined || position >= starts[source]?.[partition]) aside.push(setAside(letter, course, sinks));
    }
  }
  return aside;
}

async function rewindFound(found: Approach, wish: Wish, confirm: boolean, signal: AbortSignal): Promise<Rewind> {
  const { lead, fingerprint, plan, destinations } = found;
  const { entry, ledger } = lead;
  if (entry?.fingerprint[SHARDS]) {
    throw cannotRewind(
      `${plan.name} has several shards, which commit on their own and have no common past to go back to.`,
    );
  }
  if (!entry?.checkpoint) throw cannotRewind(`${plan.name} has loaded nothing yet.`);
  const course = courseOf(plan.declared ?? [], entry, fingerprint, wish);
  const { cuts, kept, steps, sources, rebuilt, gates, fields } = course;
  const follower = destinations
    .flatMap((one) => (one === lead.destination ? [] : one.steps))
    .find(({ id }) => rebuilt.includes(id));
  if (follower) {
    const what = `${follower.target.name} is in a follower, so its rows cannot go back in the lead's transaction.`;
    throw cannotRewind(`${what} Leave it as it is with --keep.`);
  }
  const [blocker] = (await survey(found, entry)).conflicts;
  if (blocker) throw cannotRewind(`${blocker.what} Settle that with onceflow resolve first.`);
  const past = withPast(entry, plan, await occupiedTargets(found, entry)).past as Past;
  const mixed = cuts.find(({ target }) => past.occupied[target]);
  if (mixed) {
    const what = `${mixed.target} held rows before this pipeline wrote to it, and those could not be loaded again.`;
    throw cannotRewind(`${what} Leave it as it is with --keep.`);
  }

  const positions = await positionsOf(found, past, course, signal);
  const offsets = (of: LedgerEntry["positions"]): Offsets =>
    Object.fromEntries(sources.map(({ id, log }) => [id, offsetsOf(log as Log, of[id])]));
  const [starts, ends] = [offsets(positions), offsets(entry.positions)];
  const from = course.from === null ? undefined : toIso(BigInt(course.from));
  const letters = await touched(found, "letters", starts, course);
  const corrections = await touched(found, "corrections", starts, course);
  const erase = { from, cuts, letters, corrections };
  const rows = await (ledger.rewinder as Rewinder).preview(erase);
  const tables = cuts.map(({ target, field }, index) => ({ name: target, field, rows: rows[index] }));
  const reread = sources
    .flatMap(({ id }) => Object.entries(ends[id]).map(([partition, end]) => end - starts[id][partition]))
    .reduce((sum, count) => sum + count, 0);
  if (confirm) {
    await amend(found, (claim) => ({
      entry: {
        ...entry,
        claim,
        snapshot: claim.run,
        positions: { ...entry.positions, ...positions },
        fingerprint,
        past: { ...past, rewound: { from: course.from, rebuilt, gates, fields, ends } },
      },
      drop: steps,
      erase,
      record: { command: "rewind", detail: JSON.stringify({ from, tables, kept, before: ends, after: starts }) },
    }));
  }
  return {
    pipeline: plan.name,
    from,
    tables,
    kept,
    steps,
    reread,
    deadLetters: letters.length,
    corrections: corrections.length,
    applied: confirm,
  };
}

/**
 * Shows what taking a pipeline back to a time would do. With `confirm` it does that in one transaction of the lead,
 * and records it. The next run then rebuilds the rows. Throws `CANNOT_REWIND` unless that would be exact.
 */
export async function rewind(program: Program, options: RewindOptions): Promise<Rewind> {
  const { to, keep = [], by, confirm = false } = options;
  const time = to === "start" ? null : Number(to instanceof Date ? fromDate(to) : fromIso(to));
  if (time !== null && !Number.isSafeInteger(time)) throw cannotRewind(`${to} is outside the years 1685 to 2254.`);
  return command(program, options, (found, signal) => rewindFound(found, { to: time, keep, by }, confirm, signal));
}
