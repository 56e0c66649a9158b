import { classify } from "../data/errors.ts";
import { decideRetry } from "../recovery/retry.ts";
import { sleep, systemClock } from "../runtime/clock.ts";
import type { RunEvent } from "../runtime/events.ts";
import { settle } from "../runtime/settings.ts";

export interface Patience {
  readonly signal: AbortSignal;
  readonly connectTimeout?: number;
  emit(event: RunEvent): void;
}

/** Tries work again after passing errors, as a run does: for as long as it takes, once it has called `reached`. */
export async function patiently<T>(patience: Patience, work: (reached: () => void) => Promise<T>): Promise<T> {
  const { signal, emit } = patience;
  const { connectTimeout } = settle({ connectTimeout: patience.connectTimeout });
  let since: number | undefined = performance.now();
  for (let failures = 1; ; failures++) {
    signal.throwIfAborted();
    try {
      return await work(() => {
        since = undefined;
      });
    } catch (thrown) {
      signal.throwIfAborted();
      const error = classify(thrown);
      const unreachedFor = since === undefined ? undefined : performance.now() - since;
      const retry = decideRetry({ error, failures, unreachedFor, connectTimeout, jitter: Math.random() });
      if (retry.kind === "fail") throw retry.error;
      emit({ kind: "recovering", error, delay: retry.delay });
      await sleep(systemClock, retry.delay, signal);
    }
  }
}
