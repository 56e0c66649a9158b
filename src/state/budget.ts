import { OnceflowError } from "../data/errors.ts";
import { Spill, spillFailure } from "./spill.ts";
import { KEY_GROUPS, type StateOptions } from "./state.ts";
import { type Lane, NONE, type Table } from "./table.ts";

/** Entries are 31-bit offsets, so one table spills past this size whatever the budget. */
const MAX_TABLE_BYTES = 1 << 30;
const MIN_LOADED_BYTES = 4096;
const MAX_WAITING_WRITES = 16_384;

/** Keeps the tables of one worker within its memory, and lets one piece of disk work run at a time. */
export class Budget {
  readonly tables = new Set<Table>();
  /** Set while disk work runs. No table may be touched until it is over. */
  busy: Promise<unknown> | undefined;
  readonly #options: StateOptions;
  #spill: Spill | undefined;
  #closed = false;

  constructor(options: StateOptions) {
    this.#options = options;
  }

  /** The changes that wait in memory for a barrier, though their entries were evicted. No eviction frees them. */
  get evictedBytes(): number {
    let bytes = 0;
    if (this.#spill) for (const table of this.tables) bytes += table.evictedBytes;
    return bytes;
  }

  /** Runs `work` after any other. A failure sticks, since the tables may then lack entries. */
  exclusive<Result>(work: () => Promise<Result>): Promise<Result> {
    const done: Promise<Result> = Promise.resolve(this.busy).then(async () => {
      try {
        const result = await work();
        if (this.busy === done) this.busy = undefined;
        return result;
      } catch (error) {
        throw error instanceof OnceflowError ? error : spillFailure(this.#options.spillFolder, error);
      }
    });
    // The run may end for another reason before anyone has waited for this.
    done.catch(() => {});
    this.busy = done;
    return done;
  }

  /** Frees what it can at once, and gives something to wait for if entries have to be written out. */
  settle(): Promise<unknown> | undefined {
    if (this.busy || this.#closed) return this.busy;
    const work = this.#tidy();
    return work && this.exclusive(work);
  }

  /** Brings in the spilled entries of a table whose timers come first: some thousand, or a small part of the budget. */
  loadTimers(table: Table, lane: Lane): Promise<unknown> {
    return this.exclusive(async () => {
      // First, since afterwards the entries might be evicted before they have fired.
      await this.#tidy()?.();
      let room = this.#bytes / KEY_GROUPS / 4 + MIN_LOADED_BYTES;
      await table.spilled?.loadTimers(lane, (key) => {
        const entry = table.find(key);
        if (entry !== NONE) room -= 4 * key.length + table.valueBytes(entry);
        return room > 0;
      });
    });
  }

  get #bytes(): number {
    return this.#options.memoryBytes / (this.#options.sharers?.[0] || 1);
  }

  /** Once there is a spill index, half of the budget is left to its buffers, mapped files and filters. */
  get #room(): number {
    return this.#bytes / (this.#spill ? 2 : 1);
  }

  /** Gives the disk work that has to follow, if any. */
  #tidy(): (() => Promise<void>) | undefined {
    const spill = this.#spill;
    const waiting = spill?.waiting ?? 0;
    let bytes = 0;
    let largest = 0;
    for (const table of this.tables) {
      table.tidy();
      bytes += table.memoryBytes;
      largest = Math.max(largest, table.memoryBytes);
    }
    if (bytes > this.#room || largest > MAX_TABLE_BYTES) return () => this.#evict();
    // An entry that was dropped from memory no longer hides its spilled copy, which therefore has to go first.
    if (spill && (spill.waiting > waiting || waiting >= MAX_WAITING_WRITES)) return () => spill.flush();
  }

  async close(): Promise<void> {
    this.#closed = true;
    await this.busy?.catch(() => {});
    await this.#spill?.close();
  }

  async #evict(): Promise<void> {
    this.#spill ??= await Spill.open(this.#options.spillFolder);
    const spill = this.#spill;
    const tables = [...this.tables];
    let bytes = tables.reduce((sum, table) => sum + table.memoryBytes, 0);
    do {
      const table = tables.reduce((a, b) => (b.memoryBytes > a.memoryBytes ? b : a));
      bytes -= table.memoryBytes;
      table.evict(table.spilled ?? spill.group());
      bytes += table.memoryBytes;
      if (spill.waiting >= MAX_WAITING_WRITES) await spill.flush();
    } while (bytes > 0.95 * this.#room);
    await spill.flush();
  }
}
