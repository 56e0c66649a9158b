import type { Batch } from "../../data/batch.ts";
import type { Schema } from "../../data/types.ts";
import type { FusedLink } from "../../plan/plan.ts";
import { shownFields } from "./chart.ts";
import { rowTest } from "./condition.ts";
import type { Orders } from "./orders.ts";

type Meets = (batch: Batch, row: number) => boolean;

interface Trap {
  readonly link: number;
  /** Undefined for the stop that ends a step. */
  readonly breakpoint: number | undefined;
  /** For the rows that come to its link. */
  readonly meets: Meets;
  /** For the rows that come to the node: whether one could meet it on arriving. */
  readonly mayMeet: Meets;
}

type Place = Pick<FusedLink, "id" | "input"> & Partial<Pick<FusedLink, "step">>;

/** The column of the node's input that a link's field is an unchanged copy of, or -1. */
function traced(links: readonly Place[], link: number, input: Schema, column: number): number {
  let name: string | undefined = input[column].name;
  for (let at = link - 1; at >= 0 && name !== undefined; at--) name = links[at].step?.passes(name, 0);
  return links[0].input.findIndex((field) => field.name === name);
}

const always = () => true;

/** The breakpoints on one node. A node that is no fused loop has one link. */
export class Traps {
  readonly orders: Orders;
  readonly #traps: Trap[];

  constructor(orders: Orders, links: readonly Place[]) {
    this.orders = orders;
    const next = { id: undefined, step: orders.next, when: undefined };
    this.#traps = [...orders.breakpoints, next].flatMap(({ id: breakpoint, step, when }): Trap | [] => {
      const link = links.findIndex(({ id }) => id === step);
      if (link < 0) return [];
      if (!when) return { link, breakpoint, meets: always, mayMeet: always };
      const { input } = links[link];
      const shown = shownFields(input);
      const test = rowTest(shown.schema, when);
      const column = shown.columns[test.field];
      const first = traced(links, link, input, column);
      const reading = (at: number) => (batch: Batch, row: number) => test.holds(batch, at, row);
      return { link, breakpoint, meets: reading(column), mayMeet: first < 0 ? always : reading(first) };
    });
  }

  /** The first row from `start` on that may have to stop somewhere in the node. */
  firstSuspect(batch: Batch, start: number): number {
    if (this.#traps.length === 0) return batch.length;
    let row = start;
    while (row < batch.length && !this.#traps.some((trap) => trap.mayMeet(batch, row))) row++;
    return row;
  }

  met(link: number, batch: Batch, row: number): Pick<Trap, "breakpoint"> | undefined {
    return this.#traps.find((trap) => trap.link === link && trap.meets(batch, row));
  }
}
