import { setTimeout as sleep } from "node:timers/promises";
import { OnceflowError } from "../data/errors.ts";
import { parseDuration } from "../data/time.ts";
import { misuse } from "../plan/fields.ts";
import { type StepOptions, thrownText } from "./user-code.ts";

export interface LookupOptions extends StepOptions {
  /** The calls that one worker has under way at most. Default: 16. */
  readonly concurrency?: number;
  /** How long one call may take. Then its signal is aborted, and it counts as failed. Default: `"10s"`. */
  readonly timeout?: string;
  /** How often a failed call is made again. Default: 3. */
  readonly retries?: number;
  /** The wait before the first retry. It doubles for each further one, up to a minute. Default: `"100ms"`. */
  readonly backoff?: string;
  /**
   * Says whose fault an error is. `"row"` makes a dead letter at once. `"service"` is an outage once the retries
   * are spent: the run says so, waits and goes on from its last checkpoint. By default a network error, or a
   * `status` of 429 or 502 to 504, is the service's; any other is the row's only if other rows are being answered.
   */
  readonly blame?: (error: unknown) => "row" | "service" | undefined;
}

export type Call = (row: never, signal: AbortSignal) => unknown;

export interface Policy {
  readonly concurrency: number;
  readonly timeout: number;
  readonly retries: number;
  readonly backoff: number;
  readonly blame: LookupOptions["blame"];
}

/** The longest that a timer can wait. */
const MAX_TIMEOUT = 2 ** 31 - 1;
const MAX_BACKOFF = 60_000;

export function policyOf({
  concurrency = 16,
  timeout = "10s",
  retries = 3,
  backoff = "100ms",
  blame,
}: LookupOptions): Policy {
  if (!Number.isInteger(concurrency) || concurrency < 1)
    throw misuse("The concurrency of lookup must be a whole number from 1 up.");
  if (!Number.isInteger(retries) || retries < 0)
    throw misuse("The retries of lookup must be a whole number from 0 up.");
  const millis = parseDuration(timeout);
  if (millis < 1 || millis > MAX_TIMEOUT) throw misuse("The timeout of lookup must be from 1ms to 24d.");
  return { concurrency, timeout: millis, retries, backoff: parseDuration(backoff), blame };
}

const NETWORK_CODE =
  /^(ECONN(REFUSED|RESET|ABORTED)|ETIMEDOUT|EPIPE|EAI_AGAIN|E(HOST|NET)(UNREACH|DOWN)|UND_ERR_(SOCKET|CONNECT_TIMEOUT))$/;

/** Not 500, which one bad row can cause. */
const UNAVAILABLE = new Set<unknown>([429, 502, 503, 504]);

/** `fetch` and most clients wrap the error that tells. */
function isOutage(error: unknown, depth = 0): boolean {
  if (typeof error !== "object" || error === null || depth > 4) return false;
  const { code, status, statusCode, cause } = error as Record<string, unknown>;
  if (UNAVAILABLE.has(status ?? statusCode)) return true;
  return (typeof code === "string" && NETWORK_CODE.test(code)) || isOutage(cause, depth + 1);
}

export type Answer =
  | { readonly kind: "value"; readonly value: unknown }
  | { readonly kind: "refused"; readonly error: unknown }
  /** It failed, and nothing says yet whether the row or the service is at fault. */
  | { readonly kind: "doubt"; readonly error: unknown };

/** Calls a user's async function, and tells a bad row from an outage. An outage is thrown, as a passing error. */
export class Service {
  readonly #label: string;
  readonly #call: Call;
  readonly #policy: Policy;
  readonly #signal: AbortSignal;
  /** What aborts each call and wait that is under way. */
  readonly #running = new Set<(reason: unknown) => void>();
  /** Makes the row that was answered last. */
  #witness: (() => never) | undefined;

  constructor(label: string, call: Call, policy: Policy, signal: AbortSignal) {
    this.#label = label;
    this.#call = call;
    this.#policy = policy;
    this.#signal = signal;
    signal.addEventListener("abort", () => {
      for (const abort of this.#running) abort(signal.reason);
    });
  }

  /** Whether any call has succeeded, so that `settle` has something to compare with. */
  get proven(): boolean {
    return this.#witness !== undefined;
  }

  /** Each attempt gets a new object, since the function may have changed the last one. */
  async ask(row: () => never, retries = this.#policy.retries): Promise<Answer> {
    for (let attempt = 0; ; attempt++) {
      try {
        const value = await this.#once(row());
        this.#witness = row;
        return { kind: "value", value };
      } catch (error) {
        this.#signal.throwIfAborted();
        const blamed = this.#policy.blame?.(error) ?? (isOutage(error) ? "service" : undefined);
        if (blamed === "row") return { kind: "refused", error };
        if (attempt === retries && blamed === "service") throw this.#outage(error, "");
        if (attempt === retries) return { kind: "doubt", error };
      }
      // A signal of its own, since a shared one would warn of its many listeners.
      const wait = Math.min(this.#policy.backoff * 2 ** Math.min(attempt, 30), MAX_BACKOFF);
      await this.#abortable((signal) => sleep(wait, undefined, { signal }));
    }
  }

  /** The row is at fault if it fails between two calls that succeed for a row which was answered before. */
  async settle(row: () => never, error: unknown): Promise<Answer> {
    await this.#prove(error);
    const answer = await this.ask(row, 0);
    if (answer.kind !== "doubt") return answer;
    await this.#prove(answer.error);
    return { kind: "refused", error: answer.error };
  }

  async #prove(error: unknown): Promise<void> {
    if (this.#witness && (await this.ask(this.#witness)).kind === "value") return;
    throw this.#outage(
      error,
      " No other row is answered either. If the row is at fault, say so with the option blame.",
    );
  }

  #outage(error: unknown, advice: string): OnceflowError {
    const message = `Step ${this.#label} takes its service to be down (${thrownText(error)}).${advice}`;
    return new OnceflowError("passing", "LOOKUP_OUTAGE", message, { cause: error });
  }

  #once(row: never): Promise<unknown> {
    return this.#abortable((signal) => this.#call(row, signal), this.#policy.timeout);
  }

  /** Stops waiting for the work when its signal is aborted, since it may ignore that. */
  #abortable(work: (signal: AbortSignal) => unknown, timeout?: number): Promise<unknown> {
    this.#signal.throwIfAborted();
    return new Promise((resolve, reject) => {
      const controller = new AbortController();
      const ending = (settle: (outcome: unknown) => void) => (outcome: unknown) => {
        clearTimeout(timer);
        this.#running.delete(abort);
        settle(outcome);
      };
      const fail = ending(reject);
      const abort = (reason: unknown) => {
        fail(reason);
        controller.abort(reason);
      };
      const late = () => abort(new DOMException(`No answer within ${timeout} ms.`, "TimeoutError"));
      const timer = timeout === undefined ? undefined : setTimeout(late, timeout);
      this.#running.add(abort);
      try {
        Promise.resolve(work(controller.signal)).then(ending(resolve), fail);
      } catch (error) {
        fail(error);
      }
    });
  }
}
