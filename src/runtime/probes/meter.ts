import type { Batch } from "../../data/batch.ts";
import type { Schema } from "../../data/types.ts";
import type { Operator, Pause } from "../../operators/operator.ts";
import type { Clock } from "../clock.ts";
import type { Step, Tap } from "../step.ts";
import { type Gauges, NUDGE } from "./gauges.ts";
import { rowTexts } from "./show.ts";

export interface MeterHost {
  readonly gauges: Gauges;
  readonly clock: Clock;
  /** Undefined if nobody looks at rows. */
  readonly sample: ((step: string, output: number, rows: string[]) => void) | undefined;
  gave(step: string, schema: Schema, batch: Batch): void;
  refused(step: string, reason: string): void;
}

/** One of a node's steps: its place in the chart, and what it gives. */
interface Metered {
  readonly index: number;
  readonly id: string;
  readonly outputs: readonly Schema[];
}

/** In milliseconds. */
const SAMPLE_EVERY = 2000;
const SAMPLE_ROWS = 5;
/** No batch is made inside a loop, so for a sample this many rows go through it link by link. */
const ROWS_ALONE = 16;

/** Counts and samples what passes through one node. */
export class Meter implements Tap {
  readonly #steps: readonly Metered[];
  readonly #host: MeterHost;
  /** When each output of the last step was last sampled. */
  readonly #sampledAt: number[];
  #loopSampledAt = -Infinity;
  /** By link, while a sample of the loop is being taken. */
  #inner: string[][] | undefined;
  #now = 0;

  constructor(steps: readonly Metered[], host: MeterHost) {
    this.#steps = steps;
    this.#host = host;
    this.#sampledAt = this.#last.outputs.map(() => -Infinity);
  }

  get #last(): Metered {
    return this.#steps[this.#steps.length - 1];
  }

  /** How many of a batch's first rows should go through a loop alone. */
  get wantsAlone(): number {
    return this.#inner ? ROWS_ALONE : 0;
  }

  get nudged(): boolean {
    return this.#host.gauges.flag[0] === NUDGE;
  }

  /** The operator, with `push` in place of its own, and its calls timed. */
  around(operator: Operator, push: Operator["push"], step: Step, stateful: boolean): Operator {
    const { watermark, stateBytes } = this.#host.gauges;
    const [{ index }] = this.#steps;
    return {
      // Not a spread, which would lose the methods of an operator that is a class.
      watermark: operator.watermark?.bind(operator),
      clock: operator.clock?.bind(operator),
      hear: operator.hear?.bind(operator),
      push: (batch, cursor) =>
        this.#timed(() => {
          if (cursor === 0) this.#beginSample();
          return push(batch, cursor);
        }),
      advance: (input) =>
        this.#timed(() => {
          const pause = operator.advance?.(input);
          if (pause) return pause;
          this.#endSample();
          watermark[index] = operator.watermark?.() ?? input;
          if (stateful && step.turn.barrier !== undefined) stateBytes[index] = step.state.bytes;
        }),
    };
  }

  /** Rows have gone through the whole node. It empties `dropped`, which tells how far they got in a loop. */
  took(rows: number, dropped: Float64Array | undefined): void {
    const { taken, given } = this.#host.gauges;
    let left = rows;
    for (const [link, step] of this.#steps.entries()) {
      taken[step.index] += left;
      left -= dropped?.[link] ?? 0;
      if (step !== this.#last) given[step.index][0] += left;
    }
    dropped?.fill(0);
  }

  /** One row has gone through one link. */
  linkTook(link: number, result: Batch | undefined): void {
    const step = this.#steps[link];
    this.#host.gauges.taken[step.index]++;
    if (!result) return;
    this.#host.gave(step.id, step.outputs[0], result);
    if (step === this.#last) return;
    this.#host.gauges.given[step.index][0]++;
    const sample = this.#inner?.[link];
    if (sample && sample.length < SAMPLE_ROWS) sample.push(...rowTexts(step.outputs[0], result, 0, 1));
  }

  emitted(batch: Batch, output: number): void {
    const { index, id, outputs } = this.#last;
    const { gauges, sample } = this.#host;
    gauges.given[index][output] += batch.length;
    if (this.#steps.length === 1) this.#host.gave(id, outputs[output], batch);
    if (!sample || this.#now - this.#sampledAt[output] < SAMPLE_EVERY) return;
    this.#sampledAt[output] = this.#now;
    sample(id, output, rowTexts(outputs[output], batch, 0, SAMPLE_ROWS));
  }

  refused(step: string | undefined, reason: string): void {
    this.#host.refused(this.#steps.length > 1 && step ? step : this.#last.id, reason);
  }

  #beginSample(): void {
    this.#endSample();
    if (!this.#host.sample || this.#steps.length === 1 || this.#now - this.#loopSampledAt < SAMPLE_EVERY) return;
    this.#loopSampledAt = this.#now;
    this.#inner = this.#steps.map(() => []);
  }

  #endSample(): void {
    for (const [link, rows] of this.#inner?.entries() ?? []) {
      if (rows.length > 0) this.#host.sample?.(this.#steps[link].id, 0, rows);
    }
    this.#inner = undefined;
  }

  #timed(call: () => Pause | undefined): Pause | undefined {
    const { gauges, clock } = this.#host;
    const [{ index }] = this.#steps;
    this.#now = clock.elapsed();
    gauges.calls[0]++;
    const pause = call();
    gauges.calls[0]++;
    gauges.busy[index] += clock.elapsed() - this.#now;
    return pause;
  }
}
