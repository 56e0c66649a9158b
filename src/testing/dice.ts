import { uniformFloat64 } from "pure-rand/distribution/uniformFloat64";
import { xoroshiro128plus } from "pure-rand/generator/xoroshiro128plus";

/** Chance drawn from a seed. */
export class Dice {
  readonly #generator;

  constructor(seed: number) {
    this.#generator = xoroshiro128plus(seed);
    // The first draws of neighbouring seeds are alike.
    this.#generator.jump();
  }

  /** From 0 up to 1. */
  readonly random = (): number => uniformFloat64(this.#generator);

  /** A whole number from 0 up to `bound`. */
  below(bound: number): number {
    return Math.floor(this.random() * bound);
  }

  pick<T>(choices: readonly T[]): T {
    return choices[this.below(choices.length)];
  }

  /** Dice of their own, so that how often they are thrown, which may depend on timing, moves no other draw. */
  fork(): Dice {
    return new Dice(this.below(2 ** 31));
  }
}
