import type { SinkContext } from "../../sink.ts";
import type { Table } from "../catalog.ts";

/** A table with changes that wait. */
export interface Queue {
  readonly table: Table;
  readonly count: number;
}

/** How often changes that wait are tried again while nothing is written, in milliseconds. */
const RETRY_EVERY = 2000;
/** With more changes than this waiting, a table's input gives way to those of the tables that it waits for. */
const LONG_QUEUE = 10_000;
/** A long queue is then left alone for this many times as long as its last try took. */
const REST = 4;

export const refersTo = (child: Table, parent: Table) => child.oid !== parent.oid && child.parents.includes(parent.oid);

export const areLinked = (a: Table, b: Table) => refersTo(a, b) || refersTo(b, a);

/** Knows which tables have changes on shelves, and decides when those are tried again. */
export class Waiting {
  readonly #notice: SinkContext["notice"];
  #queues: readonly Queue[] = [];
  /** The tables that the last checkpoint had changes for. */
  #written: readonly Table[] = [];
  #triedAt = -Infinity;
  #restUntil = -Infinity;
  /** Some have not been tried since the tables that they wait for last changed. */
  #stale = false;
  #told = false;

  constructor(notice: SinkContext["notice"]) {
    this.#notice = notice;
  }

  get any(): boolean {
    return this.#queues.length > 0;
  }

  /** Takes over what earlier runs have left. */
  resume(queues: readonly Queue[]): void {
    this.#queues = queues;
  }

  due(final: boolean): boolean {
    return this.any && (final || this.#stale || performance.now() - this.#triedAt >= RETRY_EVERY);
  }

  /** Whether so much waits that more should not be read, as long as what it waits for keeps coming. */
  isHeldUp(table: Table, written = this.#written): boolean {
    const long = this.#queues.some((queue) => queue.table.oid === table.oid && queue.count > LONG_QUEUE);
    return long && written.some((other) => areLinked(table, other));
  }

  /** Whether a checkpoint that writes to these tables can pass over a table's queue. Its own changes go behind that. */
  rests(table: Table, written: readonly Table[]): boolean {
    const resting = performance.now() < this.#restUntil && !written.some(({ oid }) => oid === table.oid);
    return resting && this.isHeldUp(table, written);
  }

  /** Notes a checkpoint that began at `began`, passed over the queues of `rested`, and left `queues` of the others. */
  note(began: number, written: readonly Table[], rested: readonly Table[], queues: readonly Queue[]): void {
    const passed = this.#queues.filter(({ table }) => rested.some(({ oid }) => oid === table.oid));
    this.#queues = [...passed, ...queues];
    this.#written = written;
    this.#stale = passed.length > 0;
    this.#triedAt = performance.now();
    if (!this.#stale) this.#restUntil = this.#triedAt + REST * (this.#triedAt - began);
    if (this.any && !this.#told) {
      const names = this.#queues.map(({ table }) => table.label).join(", ");
      const message = `Changes to ${names} wait for the other side of a foreign key. They are kept in the database.`;
      this.#notice("POSTGRES_CHANGES_WAIT", message);
    }
    this.#told = this.any;
  }
}
