export interface Clock {
  /** The wall clock, in milliseconds since 1970. */
  now(): number;
  /** Milliseconds since some start. It never goes back. */
  elapsed(): number;
  /** Calls back once the messages that wait have been let in. */
  soon(callback: () => void): void;
  /** Gives a function that cancels it. */
  after(delay: number, callback: () => void): () => void;
}

/** Node fires a longer timer at once. */
const LONGEST_TIMER = 2 ** 31 - 1;

export const systemClock: Clock = {
  now: () => Date.now(),
  elapsed: () => performance.now(),
  soon: (callback) => void setImmediate(callback),
  after(delay, callback) {
    const timer = setTimeout(callback, Math.min(delay, LONGEST_TIMER));
    return () => clearTimeout(timer);
  },
};

/** Waits for the work, but no longer than the delay, and takes no notice of its failure. */
export function atMost(clock: Clock, delay: number, work: Promise<unknown>): Promise<void> {
  return new Promise((resolve) => {
    const cancel = clock.after(delay, resolve);
    const done = () => {
      cancel();
      resolve();
    };
    work.then(done, done);
  });
}

/** Ends early when the signal is aborted. */
export async function sleep(clock: Clock, delay: number, signal: AbortSignal): Promise<void> {
  let cancel = () => {};
  await abortable(
    signal,
    new Promise<void>((resolve) => {
      cancel = clock.after(delay, resolve);
    }),
  ).catch(() => cancel());
}

/** Waits for the work, or rejects with the signal's reason as soon as it is aborted. */
export function abortable<T>(signal: AbortSignal, work: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = () => reject(signal.reason);
    if (signal.aborted) abort();
    signal.addEventListener("abort", abort);
    work.then(resolve, reject).finally(() => signal.removeEventListener("abort", abort));
  });
}
