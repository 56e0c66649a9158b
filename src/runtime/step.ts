import { refusedRow, rowLetter } from "../checkpoint/dead-letters.ts";
import { seal } from "../checkpoint/seal.ts";
import type { Batch } from "../data/batch.ts";
import { discard } from "../data/buffers.ts";
import { invariant } from "../data/errors.ts";
import type { Schema } from "../data/types.ts";
import type { Halt } from "../operators/halt.ts";
import type { Operator, OperatorContext, Pause } from "../operators/operator.ts";
import type { KeyedState } from "../state/keyed-state.ts";
import type { Inbox } from "./inbox.ts";
import type { DealtTurn, TurnReport } from "./messages.ts";
import type { Credit, Outlet } from "./outlet.ts";

export interface StepHost {
  readonly signal: AbortSignal;
  /** Undefined until the main thread's word of that turn has come. */
  turn(number: number): { readonly turn: DealtTurn; readonly report: TurnReport } | undefined;
  ended(turn: DealtTurn): void;
  /** Calls `then` once the promise is fulfilled, and fails the worker if it is not. */
  await(promise: Promise<unknown>, then: () => void): void;
}

/** Sees what a step gives and refuses, in a run that is observed. */
export interface Tap {
  emitted(batch: Batch, output: number): void;
  /** `step` is the one that the operator has named, if any. */
  refused(step: string | undefined, reason: string): void;
}

export interface StepOptions {
  readonly id: string;
  /** The step that its dead letters name. */
  readonly blames: string;
  /** Present if its letters hold rows in place of their records. */
  readonly place?: string;
  readonly input: Schema;
  readonly outputs: readonly Schema[];
  readonly sources: readonly string[];
  readonly inbox: Inbox;
  /** By output. */
  readonly outlets: readonly (readonly Outlet[])[];
  /** It runs only while all of these are open. */
  readonly credits: readonly Credit[];
  readonly state: KeyedState | undefined;
}

/** Drives one operator through the turns: its batches, the turn's end and, at a barrier, the snapshot. */
export class Step implements OperatorContext {
  readonly input: Schema;
  readonly outputs: readonly Schema[];
  readonly sources: readonly string[];
  readonly signal: AbortSignal;
  watermark = -Infinity;
  halt: Halt | undefined;
  tap: Tap | undefined;
  readonly #options: StepOptions;
  readonly #host: StepHost;
  #operator: Operator | undefined;
  #number = 0;
  #batch: Batch | undefined;
  #cursor = 0;
  /** The input's watermark, from when the turn's input has ended until the step has ended it too. */
  #ending: number | undefined;
  #waiting = false;

  constructor(options: StepOptions, host: StepHost) {
    this.#options = options;
    this.#host = host;
    this.input = options.input;
    this.outputs = options.outputs;
    this.sources = options.sources;
    this.signal = host.signal;
  }

  attach(operator: Operator): void {
    this.#operator = operator;
  }

  get turn(): DealtTurn {
    return this.#current.turn;
  }

  get report(): TurnReport {
    return this.#current.report;
  }

  get state(): KeyedState {
    invariant(this.#options.state, `${this.#options.id} uses state but has no signature`);
    return this.#options.state;
  }

  get waiting(): boolean {
    return this.#waiting;
  }

  get runnable(): boolean {
    const { inbox, credits } = this.#options;
    if (this.#waiting || !(this.#batch || this.#ending !== undefined || inbox.ready)) return false;
    return !!this.#host.turn(this.#number) && credits.every((credit) => credit.open);
  }

  emit(batch: Batch, output = 0): void {
    if (batch.length === 0) return;
    this.tap?.emitted(batch, output);
    this.send(batch, output);
  }

  protected send(batch: Batch, output: number): void {
    for (const outlet of this.#options.outlets[output]) outlet.send(this.turn, batch);
  }

  crossed(rows: number): void {
    this.report.crossed = (this.report.crossed ?? 0) + rows;
  }

  refuse(batch: Batch, row: number, reason: string, as?: { step: string; schema?: Schema }): void {
    this.tap?.refused(as?.step, reason);
    const step = as?.step ?? this.#options.blames;
    const place = as?.schema ? undefined : this.#options.place;
    const render = () => refusedRow(as?.schema ?? this.input, batch, row, place);
    if (!batch.origins) this.report.letters.push(rowLetter(step, render(), reason));
    else
      this.report.refusals.push({
        step,
        record: batch.origins[row],
        reason,
        row: place === undefined ? undefined : render(),
      });
  }

  again(): void {
    this.report.again = true;
  }

  /** Makes one call of the operator. */
  run(): void {
    const { inbox } = this.#options;
    const operator = this.#operator as Operator;
    if (this.#ending === undefined) {
      this.#batch ??= inbox.next(this.turn.source);
      if (this.#batch) {
        const pause = operator.push(this.#batch, this.#cursor);
        this.#cursor = pause?.cursor ?? 0;
        if (pause) this.#pause(pause);
        else this.#batch = undefined;
        return;
      }
      if (!inbox.ended) return;
      this.#ending = inbox.finish();
    }
    const pause = operator.advance?.(this.#ending);
    if (pause) this.#pause(pause);
    else if (this.turn.barrier !== undefined && this.#options.state)
      this.#wait(this.#snapshot(this.turn.barrier), () => this.#end());
    else this.#end();
  }

  get #current() {
    const current = this.#host.turn(this.#number);
    invariant(current, `${this.#options.id} asked for its turn between turns`);
    return current;
  }

  #pause({ until }: Pause): void {
    if (until) this.#wait(until);
  }

  #wait(promise: Promise<unknown>, then?: () => void): void {
    this.#waiting = true;
    this.#host.await(promise, () => {
      this.#waiting = false;
      then?.();
    });
  }

  async #snapshot(epoch: number): Promise<void> {
    for (const { group, full, bytes } of await this.state.snapshot()) {
      this.report.segments.push({ step: this.#options.id, group, epoch, full, bytes: seal(bytes) });
      discard(bytes);
    }
  }

  #end(): void {
    const { turn } = this;
    this.watermark = this.#ending as number;
    const watermark = this.#operator?.watermark?.() ?? this.watermark;
    for (const outlets of this.#options.outlets) for (const outlet of outlets) outlet.mark(turn, watermark);
    this.#ending = undefined;
    this.#number++;
    this.#host.ended(turn);
  }
}
