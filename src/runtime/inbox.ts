import { Aligner } from "../checkpoint/aligner.ts";
import type { Batch } from "../data/batch.ts";
import { type Arrival, mergeByOrigin } from "./merge.ts";
import type { Placement } from "./topology.ts";

export interface Delivery extends Arrival {
  readonly bytes: number;
}

export interface InboxOptions {
  /** The node that feeds each input. */
  readonly inputs: readonly Placement[];
  /** How many marks end a turn. */
  readonly marks: number;
  /** Rows of one turn can come by more than one way. */
  readonly merges: boolean;
  /** A delivery has been taken, so its sender may send more. */
  taken(delivery: Delivery): void;
}

/**
 * What waits for one step in one worker. It takes whatever belongs to the step's current turn, also while it
 * waits for the rest, and only later turns hold their senders back. So the oldest turn can always go on,
 * and no shape of graph and no buffer size can deadlock.
 */
export class Inbox {
  readonly #options: InboxOptions;
  readonly #aligner: Aligner<Delivery, readonly [input: number, watermark: number]>;
  #gathered: Arrival[] = [];
  #merged: Batch[] = [];
  #watermarks: number[];

  constructor(options: InboxOptions) {
    this.#options = options;
    this.#aligner = new Aligner(options.marks);
    this.#watermarks = options.inputs.map(() => -Infinity);
  }

  /** Whether `next` or `finish` has anything to do. */
  get ready(): boolean {
    return this.#merged.length > 0 || this.#aligner.hasItem || this.#aligner.aligned;
  }

  get ended(): boolean {
    return this.#merged.length + this.#gathered.length === 0 && this.#aligner.aligned;
  }

  add(turn: number, delivery: Delivery): void {
    this.#aligner.add(turn, delivery);
  }

  mark(turn: number, input: number, watermark: number): void {
    this.#aligner.mark(turn, [input, watermark]);
  }

  /** The next batch of the current turn, whose piece is from `source`. */
  next(source: string | undefined): Batch | undefined {
    while (this.#merged.length === 0) {
      const delivery = this.#aligner.take();
      if (!delivery) {
        if (this.#aligner.aligned) this.#merged = this.#merge();
        break;
      }
      this.#options.taken(delivery);
      const batch = this.#capped(delivery, source);
      if (!this.#options.merges) return batch;
      if (batch.origins) this.#gathered.push({ ...delivery, batch });
      // Such rows must not overtake their sender's earlier ones, which so go ahead of their place in time.
      else this.#merged = [...this.#merge(), batch].map((early) => ({ ...early, watermarks: undefined }));
    }
    return this.#merged.shift();
  }

  /** Ends the turn, and gives the lowest watermark of all senders. */
  finish(): number {
    this.#watermarks = this.#watermarks.map(() => Infinity);
    for (const [input, watermark] of this.#aligner.finish()) {
      this.#watermarks[input] = Math.min(this.#watermarks[input], watermark);
    }
    return Math.min(...this.#watermarks);
  }

  #merge(): Batch[] {
    const gathered = this.#gathered;
    this.#gathered = [];
    return mergeByOrigin(gathered);
  }

  /** A row's watermark speaks for its own input, so it is held back to those of inputs on other clocks. */
  #capped({ batch, input }: Delivery, source: string | undefined): Batch {
    const { inputs } = this.#options;
    if (!batch.watermarks || inputs.length === 1) return batch;
    const inStep = (other: Placement) => other.clock === inputs[input].clock && other.sources.includes(source ?? "");
    const cap = Math.min(...this.#watermarks.filter((_, other) => !inStep(inputs[other])));
    return cap === Infinity ? batch : { ...batch, watermarks: batch.watermarks.map((mark) => Math.min(mark, cap)) };
  }
}
