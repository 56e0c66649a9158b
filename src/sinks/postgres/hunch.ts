const LONGEST_PAUSE = 64;

/** Says when to try a shortcut that is wasted if it fails. Each failure in a row makes the pause longer. */
export class Hunch {
  #pause = 0;
  #left = 0;

  /** Asked once for each checkpoint. */
  worthTrying(): boolean {
    return this.#left-- <= 0;
  }

  learn(worked: boolean): void {
    this.#pause = worked ? 0 : Math.min(LONGEST_PAUSE, 4 * this.#pause || 2);
    this.#left = this.#pause;
  }
}
