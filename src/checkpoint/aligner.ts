import { invariant } from "../data/errors.ts";

interface Slot<Item, Mark> {
  readonly items: (Item | undefined)[];
  taken: number;
  readonly marks: Mark[];
}

/**
 * Aligns several inputs turn by turn. Each input ends each turn with a mark, and nothing of a later turn
 * comes out before all marks of the earlier ones are in. A barrier is a turn, so this aligns barriers.
 */
export class Aligner<Item, Mark> {
  readonly #inputs: number;
  readonly #slots = new Map<number, Slot<Item, Mark>>();
  #turn = 0;
  #current = this.#slot(0);

  constructor(inputs: number) {
    this.#inputs = inputs;
  }

  get turn(): number {
    return this.#turn;
  }

  add(turn: number, item: Item): void {
    this.#slot(turn).items.push(item);
  }

  mark(turn: number, mark: Mark): void {
    this.#slot(turn).marks.push(mark);
  }

  /** The current turn's next item, in order of arrival. */
  take(): Item | undefined {
    const slot = this.#current;
    if (slot.taken === slot.items.length) return undefined;
    const item = slot.items[slot.taken];
    slot.items[slot.taken++] = undefined;
    return item;
  }

  get hasItem(): boolean {
    const slot = this.#current;
    return slot.taken < slot.items.length;
  }

  /** Every input has ended the current turn, and its items are all taken. */
  get aligned(): boolean {
    return !this.hasItem && this.#current.marks.length === this.#inputs;
  }

  /** Moves to the next turn, and gives the marks of this one. */
  finish(): Mark[] {
    invariant(this.aligned, "a turn was finished before its inputs were aligned");
    const { marks } = this.#current;
    this.#slots.delete(this.#turn++);
    this.#current = this.#slot(this.#turn);
    return marks;
  }

  #slot(turn: number): Slot<Item, Mark> {
    invariant(turn >= this.#turn, "a message came for a turn that had ended");
    let slot = this.#slots.get(turn);
    if (!slot) {
      slot = { items: [], taken: 0, marks: [] };
      this.#slots.set(turn, slot);
    }
    return slot;
  }
}
