import { viewOf } from "../data/buffers.ts";
import { invariant } from "../data/errors.ts";
import type { Budget } from "./budget.ts";
import { groupOf } from "./keys.ts";
import { type Checkpointed, type Delta, KEY_GROUPS } from "./state.ts";
import { type Lane, NONE, Table } from "./table.ts";
import { Tournament } from "./tournament.ts";
import type { Words } from "./words.ts";

/** About what the lead database spends on a stored delta besides its bytes. */
const SEGMENT_OVERHEAD = 200;
/** How many bytes of whole groups a checkpoint may write for each byte of its changes, after the first group. */
const REWRITE_RATIO = 2;
const RESTORED_AT_ONCE = 1 << 20;

/** One step's state in one worker: a table for each key group. */
export class KeyedState implements Checkpointed {
  readonly #budget: Budget;
  readonly #tables: (Table | undefined)[] = new Array(KEY_GROUPS).fill(undefined);
  /** What each group's deltas since its last full one take up in storage. */
  readonly #stored = new Float64Array(KEY_GROUPS);
  readonly #earliest = [new Float64Array(KEY_GROUPS).fill(Infinity), new Float64Array(KEY_GROUPS).fill(Infinity)];

  constructor(budget: Budget) {
    this.#budget = budget;
  }

  /** The table of a key. It may also hold longer keys that start with this one. */
  tableOf(key: Words): Table {
    return this.#table(groupOf(key));
  }

  /** The packed size of all entries, in memory or not. */
  get bytes(): number {
    return this.#tables.reduce((sum, table) => sum + (table?.liveBytes ?? 0), 0);
  }

  /** If set, the operator has to pause for it before it touches a table. */
  get busy(): Promise<unknown> | undefined {
    return this.#budget.busy;
  }

  /** To be called after some thousand rows. Entries lose their numbers, and the operator pauses for the result. */
  settle(): Promise<unknown> | undefined {
    return this.#budget.settle();
  }

  /**
   * Shows `fire` the entries due by `time`, earliest first. It must remove each, or put its timer off, and says
   * whether to go on. It may set timers in that table only. Gives whether all have fired, or a promise after which more can.
   */
  fire(lane: Lane, time: number, fire: (table: Table, entry: number) => boolean): boolean | Promise<unknown> {
    const earliest = this.#earliest[lane];
    const race = new Tournament(earliest);
    for (let group = race.winner; ; group = race.replay(group)) {
      const now = earliest[group];
      if (now > time || now === Infinity) return true;
      const table = this.#table(group);
      let entry = table.firstDue(lane);
      for (; entry !== NONE && table.dueOf(entry) <= now; entry = table.firstDue(lane)) {
        if (!fire(table, entry)) return false;
      }
      const spilled = table.spilled;
      if (spilled && spilled.earliest[lane] <= now) return this.#budget.loadTimers(table, lane);
      earliest[group] = Math.min(entry === NONE ? Infinity : table.dueOf(entry), spilled?.earliest[lane] ?? Infinity);
    }
  }

  async restore({ group, full, bytes }: Delta): Promise<void> {
    if (full) {
      this.#budget.tables.delete(this.#table(group));
      this.#tables[group] = undefined;
      this.#stored[group] = 0;
    }
    const table = this.#table(group);
    const view = viewOf(bytes);
    let at = 0;
    while (at < bytes.length) {
      while (this.busy) await this.busy;
      at = table.restore(view, at, Math.min(bytes.length, at + RESTORED_AT_ONCE));
      await this.settle();
    }
    invariant(at === bytes.length, "a delta ends inside a record");
    if (bytes.length > 0) this.#stored[group] += bytes.length + SEGMENT_OVERHEAD;
  }

  snapshot(): Promise<Delta[]> {
    return this.#budget.exclusive(async () => {
      const deltas = new Map<number, Delta>();
      let allowance = 0;
      for (const [group, table] of this.#tables.entries()) {
        if (!table) continue;
        const bytes = table.takeChanges();
        if (bytes?.length === 0) continue;
        if (bytes && bytes.length < table.liveBytes) {
          deltas.set(group, { group, full: false, bytes });
          this.#stored[group] += bytes.length + SEGMENT_OVERHEAD;
          allowance += REWRITE_RATIO * (bytes.length + SEGMENT_OVERHEAD);
        } else deltas.set(group, await this.#full(group));
      }
      for (const group of this.#overweight()) {
        if (allowance <= 0) break;
        deltas.set(group, await this.#full(group));
        allowance -= this.#stored[group];
      }
      return [...deltas.values()];
    });
  }

  /** The groups that store more dead bytes than live ones, worst first. Their limits differ, so that they take turns. */
  #overweight(): number[] {
    const weights = this.#tables.map((table, group) =>
      table ? this.#stored[group] / (table.liveBytes + SEGMENT_OVERHEAD) / (2 + group / KEY_GROUPS) : 0,
    );
    return [...weights.keys()].filter((group) => weights[group] > 1).sort((a, b) => weights[b] - weights[a]);
  }

  async #full(group: number): Promise<Delta> {
    const table = this.#table(group);
    const bytes = await table.packAll();
    invariant(bytes.length === table.liveBytes, "a key group does not hold what was put in it");
    this.#stored[group] = bytes.length + SEGMENT_OVERHEAD;
    return { group, full: true, bytes };
  }

  #table(group: number): Table {
    let table = this.#tables[group];
    if (!table) {
      table = new Table(this.#earliest, group);
      this.#tables[group] = table;
      this.#budget.tables.add(table);
    }
    return table;
  }
}
