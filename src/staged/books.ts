import { OnceflowError } from "../data/errors.ts";
import type { Json } from "../data/types.ts";
import { endedReload } from "../recovery/reload.ts";
import type { LedgerEntry } from "../sinks/ledger.ts";
import { type Found, withFound } from "../spool/found.ts";
import type { Bookmarks } from "../spool/playing.ts";
import { sweep } from "../spool/record.ts";
import type { Cursor, Spool } from "../spool/spool.ts";
import { type Entry, type Journal, type Pages, pending } from "../workflow/journal.ts";
import type { Stages } from "./stages.ts";
import { noteOf, stagedPages } from "./status.ts";

/** What the journal keeps of the whole run. */
interface RunNote {
  /** For the checkpoints that the ledger may show, how far into the spools each is. */
  readonly marks: readonly (readonly [checkpoint: string, cursor: Cursor])[];
  readonly found: Found;
  /** Those that may hold spools. */
  readonly folders: readonly string[];
}

export const SPOOLS_STALE = "SPOOLS_STALE";

/** One checkpoint is decided, one commits and one fills. */
const MARKS_KEPT = 4;

const runNoteOf = (pages: Pages | undefined): RunNote => ({
  marks: [],
  found: {},
  folders: [],
  ...Object(pages?.note),
});

/**
 * Names the positions and state that a ledger holds. A snapshot's name starts with its checkpoint's id. Between reloads
 * it holds none, and only the time tells that another run has brought newer input than the spools have.
 */
function keyOf(entry: LedgerEntry | undefined): string {
  return entry?.checkpoint && !endedReload(entry) ? entry.snapshot.split(":")[0] : `${entry?.decidedAt ?? ""}`;
}

/** A staged run's journal: which spools hold, and how far the ledger has come in them. */
export class Books implements Bookmarks {
  readonly #journal: Journal;
  #pages: Pages | undefined;
  #note: RunNote;

  constructor(journal: Journal, folder: string, spools: string) {
    this.#journal = journal;
    this.#pages = stagedPages(folder);
    const note = runNoteOf(this.#pages);
    this.#note = { ...note, folders: [...new Set([...note.folders, spools])] };
  }

  get found(): Found {
    return this.#note.found;
  }

  /** Those of the completed stages. */
  get spools(): Spool[] {
    const completed = this.#journal.pages.entries.filter(({ state }) => state === "completed");
    return completed.flatMap((entry) => noteOf(entry)?.spool ?? []);
  }

  /** Whether the ledger shows that this run has replaced its tables. */
  hasReloaded(entry: LedgerEntry | undefined): boolean {
    return endedReload(entry) && this.#note.marks.some(([id]) => id === entry?.checkpoint?.id);
  }

  /**
   * Keeps the stages whose spools hold for this plan and this ledger, and gives how far the ledger is in them. All
   * other stages start from there. `outdated` says that there were spools, and the ledger has moved away from them.
   */
  async align({ spooling, sinks }: Stages, ledger: LedgerEntry | undefined, damaged: Spool | undefined) {
    const before = this.#journal.pages.entries.length > 0 ? this.#journal.pages : this.#pages;
    const known = this.#cursorOf(ledger);
    const kept = new Set<string>();
    const entries = spooling.map(({ step, fingerprint, after }): Entry => {
      const entry = before?.entries.find(({ path }) => path === step);
      const note = noteOf(entry);
      const holds = known && note?.fingerprint === fingerprint && note.spool.id !== damaged?.id;
      if (!entry || !holds || !after.every((above) => kept.has(above))) return pending(step);
      if (entry.state !== "completed") return after.length === 0 ? { ...pending(step), note } : pending(step);
      kept.add(step);
      return entry;
    });
    const cursor = Object.fromEntries(Object.entries(known ?? {}).filter(([author]) => kept.has(author)));
    this.#note = { ...this.#note, marks: [[keyOf(ledger), cursor]] };
    this.#journal.write({
      startedAt: (known && before?.startedAt) || new Date().toISOString(),
      entries: [...entries, pending(sinks.join(", "))],
      note: this.#note as unknown as Json,
    });
    await this.#sweep(entries.flatMap((entry) => noteOf(entry)?.spool ?? []));
    return { cursor, outdated: !known && before !== undefined };
  }

  /** Tells whether any of these schemas is new. */
  learn(found: Found): boolean {
    const all = withFound(this.found, found);
    const more = all !== this.found;
    if (more) this.#keep({ found: all });
    return more;
  }

  find(entry: LedgerEntry): Cursor {
    const cursor = this.#cursorOf(entry);
    if (cursor) return cursor;
    throw new OnceflowError("fatal", SPOOLS_STALE, "The ledger has moved away from what the spools start from.");
  }

  put(checkpoint: string, cursor: Cursor): void {
    const others = this.#note.marks.filter(([id]) => id !== checkpoint);
    this.#keep({ marks: [...others, [checkpoint, cursor] as const].slice(-MARKS_KEPT) });
  }

  /** Deletes the journal and the spools. Tells whether there was a journal. */
  async clear(): Promise<boolean> {
    // The journal goes first: without it the spools are only litter, which the next run sweeps.
    this.#journal.remove();
    await this.#sweep([]);
    return this.#pages !== undefined;
  }

  #cursorOf(entry: LedgerEntry | undefined): Cursor | undefined {
    return this.#note.marks.find(([id]) => id === keyOf(entry))?.[1];
  }

  #keep(change: Partial<RunNote>): void {
    this.#note = { ...this.#note, ...change };
    this.#journal.write({ note: this.#note as unknown as Json });
  }

  async #sweep(kept: readonly Spool[]): Promise<void> {
    for (const folder of this.#note.folders) await sweep(folder, kept);
  }
}
