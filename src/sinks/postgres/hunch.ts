const LONGEST_PAUSE = 64;

/** Guesses whether a checkpoint's keys are all new, since a plain INSERT is then the fastest way and otherwise wasted. */
export class Hunch {
  #pause = 0;
  #left = 0;

  /** Asked once for each checkpoint. */
  allNew(): boolean {
    return this.#left-- <= 0;
  }

  learn(allNew: boolean): void {
    this.#pause = allNew ? 0 : Math.min(LONGEST_PAUSE, 4 * this.#pause || 2);
    this.#left = this.#pause;
  }
}
