const MIB = 1024 * 1024;
/** No fetch is sent that could take the pieces waiting and the fetches under way past this. */
export const READ_AHEAD = 12 * MIB;

/** The bytes that the readers of one or more topics may hold. Those that wait for room get it in turn. */
export class ReadAhead {
  #held = 0;
  /** The room that each reader waits for, by the function that has it try again. */
  readonly #waiting = new Map<() => void, number>();
  #woken: (() => void) | undefined;

  /** Takes room for a fetch, or calls `retry` once there is some. */
  claim(bytes: number, retry: () => void): boolean {
    const inTurn = this.#waiting.size === 0 || this.#woken === retry;
    if (!inTurn || this.#held + bytes > READ_AHEAD) {
      this.#waiting.set(retry, bytes);
      return false;
    }
    this.#held += bytes;
    return true;
  }

  /** Counts what has arrived, whether or not there is room. */
  hold(bytes: number): void {
    this.#held += bytes;
  }

  release(bytes: number): void {
    this.#held -= bytes;
    for (const [retry, wanted] of this.#waiting) {
      if (this.#held + wanted > READ_AHEAD) return;
      this.#waiting.delete(retry);
      this.#woken = retry;
      retry();
      this.#woken = undefined;
    }
  }
}
