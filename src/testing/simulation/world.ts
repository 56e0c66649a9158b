import { Dice } from "../dice.ts";

interface Timed {
  readonly at: number;
  callback: (() => void) | undefined;
}

/** A tick's callback runs only once no promise has anything left to do. */
function settled(): Promise<void> {
  return new Promise((resolve) => process.nextTick(resolve));
}

/** Virtual time and the one source of chance. Events happen one at a time, so a seed fixes their order. */
export class World extends Dice {
  readonly trace: string[] = [];
  /** In milliseconds. */
  now = 0;
  /** The latest first. */
  readonly #queue: Timed[] = [];

  chance(probability: number): boolean {
    return this.random() < probability;
  }

  /** Mostly below `usual`, and now and then far above, so that anything can overtake anything else. */
  latency(usual: number): number {
    return this.random() * usual * (this.chance(0.03) ? 30 : 1);
  }

  log(line: string): void {
    this.trace.push(`${this.now.toFixed(2)} ${line}`);
  }

  /** Events of the same time happen in the order in which they were set. Gives a function that cancels it. */
  at(at: number, callback: () => void): () => void {
    const timed: Timed = { at, callback };
    this.#queue.splice(this.#queue.findLastIndex((other) => other.at > at) + 1, 0, timed);
    return () => {
      timed.callback = undefined;
    };
  }

  /** Runs until nothing is left to happen. False if `deadline` came first. */
  async run(deadline: () => number): Promise<boolean> {
    await settled();
    for (let next = this.#queue.pop(); next; next = this.#queue.pop()) {
      if (!next.callback) continue;
      if (next.at > deadline()) return false;
      this.now = next.at;
      next.callback();
      await settled();
    }
    return true;
  }
}
