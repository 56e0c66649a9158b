import { setMaxListeners } from "node:events";
import { OnceflowError } from "../data/errors.ts";
import { abortable, atMost, type Clock } from "./clock.ts";
import type { Phase, RunEvent } from "./events.ts";

interface Closable {
  close(): Promise<void>;
}

/** Nothing correct depends on closing, so it gets only this long, in milliseconds. */
const CLOSE_PATIENCE = 3000;

/** One pass through the start path and what follows. The first failure ends all of it, and closes what it opened. */
export class Attempt {
  readonly clock: Clock;
  readonly #emit: (event: RunEvent) => void;
  readonly #controller = new AbortController();
  readonly #opened: Closable[] = [];
  #closed = false;

  constructor(clock: Clock, emit: (event: RunEvent) => void) {
    this.clock = clock;
    this.#emit = emit;
    setMaxListeners(0, this.#controller.signal);
  }

  get signal(): AbortSignal {
    return this.#controller.signal;
  }

  readonly emit = (event: RunEvent): void => {
    if (!this.signal.aborted) this.#emit(event);
  };

  readonly notice = (code: string, message: string): void => this.emit({ kind: "notice", code, message });

  readonly fail = (error: unknown): void => this.#controller.abort(error);

  readonly own = <T extends Closable>(resource: T): T => {
    if (this.#closed) resource.close().catch(() => undefined);
    else this.#opened.push(resource);
    return resource;
  };

  readonly phase = async <T>(phase: Phase, epoch: number, step: () => Promise<T>): Promise<T> => {
    this.emit({ kind: "phase", phase, edge: "before", epoch });
    this.signal.throwIfAborted();
    const result = await step();
    this.emit({ kind: "phase", phase, edge: "after", epoch });
    this.signal.throwIfAborted();
    return result;
  };

  /** Gives the work's result or the first failure, once everything is closed. */
  async run<T>(work: () => Promise<T>): Promise<T> {
    try {
      return await abortable(this.signal, work());
    } finally {
      await this.close();
    }
  }

  async close(): Promise<void> {
    this.fail(new OnceflowError("passing", "GIVEN_UP", "The connection was given up."));
    this.#closed = true;
    await atMost(this.clock, CLOSE_PATIENCE, Promise.allSettled(this.#opened.map((resource) => resource.close())));
  }
}
