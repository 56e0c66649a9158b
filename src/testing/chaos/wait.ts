import { setTimeout as sleep } from "node:timers/promises";
import type { Outlet, Snapshot } from "./connectors/kinds.ts";

const SERVER_PATIENCE = 90_000;

/** Asks a server that is starting or changing until it gives a truthy answer. At the deadline, throws its last error. */
export async function eventually<T>(ask: () => Promise<T>): Promise<NonNullable<T>> {
  for (const deadline = Date.now() + SERVER_PATIENCE; ; await sleep(50)) {
    try {
      const answer = await ask();
      if (answer) return answer;
      throw new Error(`A scratch server was not ready within ${SERVER_PATIENCE / 1000} s.`);
    } catch (error) {
      if (Date.now() > deadline) throw error;
    }
  }
}

/** Reads an output as soon as its server is up. The answer is boxed meanwhile, since it may be falsy. */
export async function readWhenUp<T>(outlet: Outlet, use: (snapshot: Snapshot) => Promise<T>): Promise<T> {
  return (await eventually(() => outlet.read(async (snapshot) => ({ answer: await use(snapshot) })))).answer;
}

/** Does some work again and again, until it is stopped or throws. */
export class Loop {
  /** Set once the work has thrown. */
  failure: { readonly error: unknown } | undefined;
  readonly #stop = new AbortController();
  readonly #ended: Promise<void>;

  /** `rest` is given how long a round took, and says how long to wait before the next, in milliseconds. */
  constructor(work: () => Promise<unknown>, rest: (took: number) => number) {
    const { signal } = this.#stop;
    this.#ended = (async () => {
      while (!signal.aborted) {
        const began = performance.now();
        await work();
        await sleep(Math.max(0, rest(performance.now() - began)), undefined, { signal }).catch(() => {});
      }
    })().catch((error) => {
      this.failure = { error };
    });
  }

  /** Resolves when the round under way has ended. */
  stop(): Promise<void> {
    this.#stop.abort();
    return this.#ended;
  }
}
