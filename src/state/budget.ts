import { OnceflowError } from "../data/errors.ts";
import { Spill, spillFailure } from "./spill.ts";
import type { StateOptions } from "./state.ts";
import type { Table } from "./table.ts";

/** Entries are 31-bit offsets, so one table spills past this size whatever the budget. */
const MAX_TABLE_BYTES = 1 << 30;
const MAX_WAITING_WRITES = 65_536;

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
    const waiting = this.#spill?.waiting ?? 0;
    let bytes = 0;
    let largest = 0;
    for (const table of this.tables) {
      table.tidy();
      bytes += table.memoryBytes;
      largest = Math.max(largest, table.memoryBytes);
    }
    if (bytes > this.#options.memoryBytes || largest > MAX_TABLE_BYTES) return this.exclusive(() => this.#evict());
    // An entry that was dropped from memory no longer hides its spilled copy, which therefore has to go first.
    const spill = this.#spill;
    if (!spill || (spill.waiting === waiting && waiting < MAX_WAITING_WRITES)) return undefined;
    return this.exclusive(() => spill.flush());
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
    } while (bytes > 0.95 * this.#options.memoryBytes);
    await spill.flush();
  }
}
