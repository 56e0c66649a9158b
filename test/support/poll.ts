import { setTimeout as sleep } from "node:timers/promises";

/** Asks until the answer is truthy, and gives it. `what` completes the sentence "Timed out waiting for …". */
export async function until<T>(what: string, ask: () => T | Promise<T>, timeout = 45_000): Promise<NonNullable<T>> {
  for (const deadline = Date.now() + timeout; ; await sleep(25)) {
    const answer = await ask();
    if (answer) return answer;
    if (Date.now() > deadline) throw new Error(`Timed out waiting for ${what}.`);
  }
}
