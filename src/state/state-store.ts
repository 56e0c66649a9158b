import { Budget } from "./budget.ts";
import { KeyedState } from "./keyed-state.ts";
import type { StateOptions } from "./state.ts";

/** The state of all steps in one worker, under one memory budget. */
export class StateStore {
  readonly #budget: Budget;
  readonly #states = new Map<string, KeyedState>();

  constructor(options: StateOptions) {
    this.#budget = new Budget(options);
  }

  state(step: string): KeyedState {
    const state = this.#states.get(step) ?? new KeyedState(this.#budget);
    this.#states.set(step, state);
    return state;
  }

  /** See `Budget`. */
  get evictedBytes(): number {
    return this.#budget.evictedBytes;
  }

  /** Deletes what was spilled. */
  close(): Promise<void> {
    return this.#budget.close();
  }
}
