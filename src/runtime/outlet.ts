import type { Batch } from "../data/batch.ts";
import { batchBytes, buffersOf, rowRange, takeRows } from "../data/select.ts";
import type { Schema } from "../data/types.ts";
import type { Route } from "../plan/plan.ts";
import { keyGroups } from "../state/keys.ts";
import { workerOf } from "../state/state.ts";
import type { DealtTurn, ToPeer } from "./messages.ts";

/** The bytes that a sender has under way. It may go over the limit by one batch, so any limit works. */
export class Credit {
  readonly #limit: number;
  #used = 0;

  constructor(limit: number) {
    this.#limit = limit;
  }

  get open(): boolean {
    return this.#used === 0 || this.#used < this.#limit;
  }

  /** From 0 to 1. */
  get level(): number {
    return Math.min(1, this.#used / this.#limit);
  }

  spend(bytes: number): void {
    this.#used += bytes;
  }

  refund(bytes: number): void {
    this.#used -= bytes;
  }
}

export interface OutletOptions {
  /** The node that it feeds, and which of its inputs. */
  readonly node: number;
  readonly input: number;
  readonly route: Route;
  readonly schema: Schema;
  readonly self: number;
  readonly workers: number;
  /** Marks go to every worker, and not only to this one. */
  readonly broadcasts: boolean;
  /** All rows of a turn pass here in order, so they can be ranked before they part. */
  readonly ranks: boolean;
  readonly bufferBytes: number;
  post(worker: number, message: ToPeer, transfer?: readonly ArrayBuffer[]): void;
}

/** The sending end of one edge in one worker. */
export class Outlet {
  readonly credit: Credit;
  readonly #options: OutletOptions;
  readonly #groupsOf: ((batch: Batch) => Uint8Array) | undefined;
  #rowsInTurn = 0;
  #spreads = 0;

  constructor(options: OutletOptions) {
    const { route, schema, workers } = options;
    this.#options = options;
    this.credit = new Credit(options.bufferBytes);
    this.#groupsOf =
      route.kind === "key" && route.fields.length > 0 && workers > 1 ? keyGroups(schema, route.fields) : undefined;
  }

  send(turn: DealtTurn, batch: Batch): void {
    const { route, self, workers, ranks } = this.#options;
    if (workers > 1 && (this.#groupsOf || route.kind === "spread")) {
      const first = this.#rowsInTurn;
      this.#rowsInTurn += batch.length;
      const ranked = ranks && batch.origins ? { ...batch, ranks: rowRange(first, this.#rowsInTurn) } : batch;
      const shares = this.#groupsOf ? this.#byKey(this.#groupsOf(batch), batch.length) : this.#evenly(batch.length);
      for (const [worker, rows] of shares.entries()) {
        if (rows.length > 0) this.#deliver(worker, turn, takeRows(ranked, rows), true);
      }
      return;
    }
    const worker = { local: self, spread: self, owner: turn.owner, key: workerOf(0, workers) }[route.kind];
    this.#deliver(worker, turn, batch, false);
  }

  mark(turn: DealtTurn, watermark: number): void {
    const { node, input, self, workers, broadcasts, post } = this.#options;
    this.#rowsInTurn = 0;
    for (let worker = 0; worker < workers; worker++) {
      if (broadcasts || worker === self) post(worker, { kind: "mark", node, input, turn: turn.number, watermark });
    }
  }

  /** Only a batch that was made here is known to share no buffer with another, and can be transferred. */
  #deliver(worker: number, turn: DealtTurn, batch: Batch, exclusive: boolean): void {
    const { node, input, post } = this.#options;
    const bytes = batchBytes(batch) + batch.length;
    this.credit.spend(bytes);
    post(worker, { kind: "batch", node, input, turn: turn.number, batch, bytes }, exclusive ? buffersOf(batch) : []);
  }

  #byKey(groups: Uint8Array, length: number): Uint32Array[] {
    const { workers } = this.#options;
    const counts = new Uint32Array(workers);
    for (let row = 0; row < length; row++) counts[workerOf(groups[row], workers)]++;
    const shares = Array.from(counts, (count) => new Uint32Array(count));
    counts.fill(0);
    for (let row = 0; row < length; row++) {
      const worker = workerOf(groups[row], workers);
      shares[worker][counts[worker]++] = row;
    }
    return shares;
  }

  /** The shares rotate, so that small batches do not all land on one worker. */
  #evenly(length: number): Uint32Array[] {
    const { workers } = this.#options;
    const shift = this.#spreads++;
    return Array.from({ length: workers }, (_, worker) => {
      const share = (worker + shift) % workers;
      return rowRange(Math.floor((share * length) / workers), Math.floor(((share + 1) * length) / workers));
    });
  }
}
