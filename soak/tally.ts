import { grouped } from "../src/cli/text.ts";

function raise(counts: Map<string, number>, name: string, by: number): void {
  counts.set(name, (counts.get(name) ?? 0) + by);
}

/** What one half of the soak did and found. */
export class Tally {
  readonly failures: string[] = [];
  readonly #what: string;
  readonly #kinds = new Map<string, number>();
  readonly #totals = new Map<string, number>();
  readonly #began = performance.now();
  #seconds = 0;

  constructor(what: string) {
    this.#what = what;
  }

  fired(kind: string, count = 1): void {
    raise(this.#kinds, kind, count);
  }

  add(total: string, count: number): void {
    raise(this.#totals, total, count);
  }

  end(): this {
    this.#seconds = (performance.now() - this.#began) / 1000;
    return this;
  }

  toString(): string {
    const fired = [...this.#kinds.values()].reduce((sum, count) => sum + count, 0);
    const totals = [...this.#totals].map(([name, count]) => `${grouped(count)} ${name}`).join(", ");
    return [
      `${grouped(fired)} ${this.#what} of ${this.#kinds.size} kinds in ${grouped(this.#seconds)} s: ${totals}.`,
      ...[...this.#kinds]
        .sort(([, a], [, b]) => b - a)
        .map(([kind, count]) => `${grouped(count).padStart(9)}  ${kind}`),
      ...this.failures.map((failure) => `\nFAILED ${failure}`),
    ].join("\n");
  }
}
