import type { Batch } from "../../data/batch.ts";
import { concatBatches, rowRange, takeRows } from "../../data/select.ts";
import type { Operator } from "../../operators/operator.ts";
import type { Work } from "../../operators/output.ts";
import type { FusedLink, PlanNode } from "../../plan/plan.ts";
import type { Step } from "../step.ts";
import { isFitting } from "./chart.ts";
import type { Meter } from "./meter.ts";
import type { Orders, Stop } from "./orders.ts";
import { rowShown, stateShown } from "./show.ts";
import { Traps } from "./traps.ts";
import { type LinkCall, unfused } from "./unfused.ts";

/** What a probe needs of its worker's debugging. */
export interface Warden {
  readonly orders: Orders;
  /** Rows are to be held, wherever they are. */
  readonly halted: boolean;
  /** Nothing else runs until the row is let go. */
  hold(step: Step, stop: Omit<Stop, "worker">): void;
  /** Whether the row that was held goes on with no further look. */
  passes(step: Step): boolean;
  batchEnded(): void;
}

/** How many rows go alone between two pauses. */
const SINGLES_AT_ONCE = 256;

function slice(batch: Batch, start: number, end: number): Batch {
  return end - start === batch.length ? batch : takeRows(batch, rowRange(start, end));
}

/**
 * Feeds a node's operator so that it can stop before any row. Rows that no breakpoint can meet go through in bulk, and
 * the operator hands back its cursor when the flag is raised. The others go alone, and in a fused loop link by link.
 * No function is called twice for a row, and the output is the same however the batch was cut.
 */
export class Probe {
  readonly #operator: Operator;
  readonly #step: Step;
  readonly #meter: Meter;
  readonly #warden: Warden;
  readonly #links: readonly FusedLink[] | undefined;
  readonly #places: readonly Pick<FusedLink, "id" | "input">[];
  readonly #keys: readonly string[] | undefined;
  /** By link, whether a pause holds rows there. */
  readonly #pauses: readonly boolean[];
  #calls: LinkCall[] | undefined;
  #compiled: Traps | undefined;
  /** What rows that went alone through a loop have given. They go on as one batch. */
  #gathered: Batch[] = [];

  constructor(node: PlanNode, operator: Operator, step: Step, meter: Meter, warden: Warden) {
    this.#operator = operator;
    this.#step = step;
    this.#meter = meter;
    this.#warden = warden;
    this.#links = node.kind === "operator" ? node.links : undefined;
    this.#keys = node.kind === "operator" && node.signature !== undefined ? node.keys : undefined;
    this.#places = this.#links ?? [{ id: node.id, input: step.input }];
    const kinds = this.#links?.map(({ step }) => step.kind) ?? [node.kind === "operator" ? node.label : node.kind];
    this.#pauses = kinds.map((kind) => !isFitting(kind));
  }

  *take(batch: Batch): Work {
    for (let at = 0, singles = 0; at < batch.length; ) {
      const alone =
        (this.#warden.halted && this.#pauses.includes(true)) || (at < this.#meter.wantsAlone && !!this.#links);
      const end = alone ? at : this.#traps.firstSuspect(batch, at);
      if (end > at) {
        this.#flush();
        at += yield* this.#bulk(slice(batch, at, end));
        continue;
      }
      yield* this.#single(batch, at++);
      if (++singles % SINGLES_AT_ONCE > 0 && !this.#meter.nudged) continue;
      this.#flush();
      yield;
    }
    this.#flush();
    this.#warden.batchEnded();
  }

  get #traps(): Traps {
    const { orders } = this.#warden;
    if (this.#compiled?.orders !== orders) this.#compiled = new Traps(orders, this.#places);
    return this.#compiled;
  }

  /** Gives how many of the rows were taken, which is fewer than all if the orders have changed. */
  *#bulk(rows: Batch): Generator<Promise<unknown> | undefined, number, undefined> {
    const { orders } = this.#warden;
    const changed = () => this.#warden.halted || this.#warden.orders !== orders;
    for (let cursor = 0, counted = 0; ; ) {
      const pause = this.#operator.push(rows, cursor);
      const row = pause ? pause.row : rows.length;
      if (row !== undefined) {
        this.#meter.took(row - counted, this.#operator.dropped);
        counted = row;
      }
      if (!pause) return rows.length;
      // Going straight back has the row held at this step, before any step below gets a turn.
      if (pause.until || !row || !changed()) yield pause.until;
      if (row && changed()) return row;
      cursor = pause.cursor;
    }
  }

  *#single(batch: Batch, index: number): Work {
    const first = slice(batch, index, index + 1);
    const place = { index, length: batch.length };
    if (!this.#links) {
      yield* this.#gate(0, first, place);
      yield* this.#bulk(first);
      return;
    }
    this.#calls ??= unfused(this.#links, this.#step);
    let row: Batch | undefined = first;
    for (let link = 0; row && link < this.#calls.length; link++) {
      yield* this.#gate(link, row, place);
      row = this.#calls[link](row, first);
      this.#meter.linkTook(link, row);
    }
    if (row) this.#gathered.push(row);
  }

  /** Holds a row before a link for as long as it is wanted there. */
  *#gate(link: number, row: Batch, place: Pick<Stop, "index" | "length">): Work {
    const [step, keys] = [this.#step, this.#keys];
    const { id, input } = this.#places[link];
    for (;;) {
      const met = this.#traps.met(link, row, 0);
      if (!met && !(this.#warden.halted && this.#pauses[link])) return;
      if (keys && step.state.busy) {
        yield step.state.busy;
        continue;
      }
      this.#flush();
      this.#warden.hold(step, {
        step: id,
        breakpoint: met?.breakpoint,
        partition: step.turn.partition,
        ...place,
        ...rowShown(input, row, 0),
        ...(keys ? stateShown(this.#operator, step, keys, row, 0) : { key: undefined, state: undefined }),
      });
      yield;
      if (this.#warden.passes(step)) return;
    }
  }

  #flush(): void {
    if (this.#gathered.length > 0) this.#step.emit(concatBatches(this.#gathered));
    this.#gathered = [];
  }
}
