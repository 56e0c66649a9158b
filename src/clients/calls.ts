import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { badOption, messageOf, OnceflowError } from "../data/errors.ts";

/** A passing error that says how long to wait, in milliseconds, as `Retry-After` does. */
export class RetryLater extends OnceflowError {
  readonly delay: number | undefined;

  constructor(message: string, delay?: number, options?: ErrorOptions) {
    super("passing", "RETRY_LATER", message, options);
    this.delay = delay;
  }
}

const NETWORK =
  /^(ECONN(REFUSED|RESET|ABORTED)|EPIPE|ETIMEDOUT|E(HOST|NET)(UNREACH|DOWN)|ENOTFOUND|EAI_AGAIN|UND_ERR_(SOCKET|\w+_TIMEOUT))$/;
const FIRST_DELAY = 50;
const LONGEST_DELAY = 5000;
const LONGEST_ASKED = 3_600_000;

/** The code of the network's failure behind an error, which `fetch` and others keep in its cause. */
export function networkFault(error: unknown): string | undefined {
  const { code, cause } = Object(error);
  return [code, Object(cause).code].find((each) => NETWORK.test(String(each)));
}

/** What the engine is to make of an error from a plugin's function. `who` starts a sentence. */
export function pluginError(who: string, error: unknown, said?: string): OnceflowError {
  // A package may bring its own copy of the class.
  const own = error instanceof Error && error.name === "OnceflowError" ? (error as RetryLater) : undefined;
  const kind =
    said === "passing" || said === "fatal" ? said : (own?.kind ?? (networkFault(error) ? "passing" : "fatal"));
  if (own && kind === own.kind) {
    if (own instanceof OnceflowError) return own;
    const { code, message, delay } = error as RetryLater;
    return kind === "passing" ? new RetryLater(message, delay) : new OnceflowError(kind, code, message);
  }
  const text = messageOf(error).replace(/\.$/, "");
  const fault = networkFault(error);
  const what = fault && !text.includes(fault) ? `${text} (${fault})`.trim() : text;
  return new OnceflowError(kind, "PLUGIN_FAILED", `${who} failed: ${what}.`, { cause: error });
}

/** Gives the call a signal, and stops waiting for it when that is aborted: by `parent`, or after `timeout`. */
export async function within<T>(
  who: string,
  timeout: number,
  parent: AbortSignal,
  call: (signal: AbortSignal) => T | Promise<T>,
): Promise<T> {
  parent.throwIfAborted();
  const controller = new AbortController();
  const { signal } = controller;
  const late = () => new OnceflowError("passing", "NO_ANSWER", `${who} gave no answer in ${timeout} ms.`);
  const timer = setTimeout(() => controller.abort(late()), timeout);
  const giveUp = () => controller.abort(parent.reason);
  parent.addEventListener("abort", giveUp);
  try {
    return (await Promise.race([call(signal), once(signal, "abort").then(() => signal.throwIfAborted())])) as T;
  } catch (error) {
    // A call has its own words for being aborted.
    throw signal.aborted ? signal.reason : error;
  } finally {
    clearTimeout(timer);
    parent.removeEventListener("abort", giveUp);
  }
}

export interface Patience {
  readonly signal: AbortSignal;
  readonly stopping?: AbortSignal;
  notice(code: string, message: string): void;
}

/**
 * Repeats calls after passing errors. The engine's own recovery would begin the checkpoint again, which a rate limit
 * may never let finish. A delay that one call is asked for holds all of them back.
 */
export class Retrier {
  readonly #patience: Patience;
  #pausedUntil = 0;
  #toldAt = -Infinity;

  constructor(patience: Patience) {
    this.#patience = patience;
  }

  /** `signal` ends the waiting, and must follow the session's. */
  async persist<T>(call: () => Promise<T>, signal = this.#patience.signal): Promise<T> {
    let setback: OnceflowError | undefined;
    for (let failures = 0, due = 0; ; failures++) {
      for (let left = this.#left(due); left > 0; left = this.#left(due)) {
        signal.throwIfAborted();
        if (setback && this.#patience.stopping?.aborted) throw setback;
        await sleep(Math.min(left, 100));
      }
      try {
        return await call();
      } catch (error) {
        if (signal.aborted || !(error instanceof OnceflowError) || error.kind !== "passing") throw error;
        setback = error;
        const now = performance.now();
        const asked = error instanceof RetryLater ? Math.min(error.delay || 0, LONGEST_ASKED) : 0;
        this.#pausedUntil = Math.max(this.#pausedUntil, now + asked);
        due = now + Math.min(LONGEST_DELAY, FIRST_DELAY * 2 ** failures) * (0.5 + Math.random() / 2);
        if (now - this.#toldAt < LONGEST_DELAY && asked < LONGEST_DELAY) continue;
        this.#toldAt = now;
        this.#patience.notice(error.code, `${error.message} Trying again in ${Math.ceil(this.#left(due))} ms.`);
      }
    }
  }

  #left(due: number): number {
    return Math.max(due, this.#pausedUntil) - performance.now();
  }
}

/** Throws for a limit that is given and is no whole number in the range of a timer. */
export function checkLimits(who: string, limits: Readonly<Record<string, number | undefined>>): void {
  for (const [name, value] of Object.entries(limits)) {
    if (value === undefined || (Number.isInteger(value) && value >= 1 && value < 2 ** 31)) continue;
    throw badOption(`${who}: ${name} must be a whole number of 1 or more.`);
  }
}
