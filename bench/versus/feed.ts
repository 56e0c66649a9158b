import { setTimeout as sleep } from "node:timers/promises";
import { produce } from "../topics.ts";
import type { Bench } from "../work.ts";

const TICK = 5;
/** In milliseconds. A producer that was held up for longer does not make up for it, which would be a burst. */
const LONGEST_TICK = 100;

/** Produces records at a rate that can be changed, until it is stopped. */
export class Feed {
  /** How many have been handed to the producer. */
  sent = 0;
  #stopped = false;
  readonly #producing: Promise<void>;

  /** `record` is given a count from 1, and the time as ISO 8601. */
  constructor(bench: Bench, topic: string, perSecond: () => number, record: (count: number, now: string) => string) {
    this.#producing = produce(bench, topic, ["-X", "linger.ms=2"], this.#ticks(perSecond, record));
    // `stop` reports it.
    this.#producing.catch(() => {});
  }

  async *#ticks(perSecond: () => number, record: (count: number, now: string) => string): AsyncGenerator<string> {
    for (let due = 0, last = performance.now(); !this.#stopped; await sleep(TICK)) {
      const now = performance.now();
      due += (perSecond() * Math.min(LONGEST_TICK, now - last)) / 1000;
      last = now;
      const time = new Date().toISOString();
      let text = "";
      while (this.sent + 1 <= due) text += `${record(++this.sent, time)}\n`;
      if (text) yield text;
    }
  }

  stop(): Promise<void> {
    this.#stopped = true;
    return this.#producing;
  }
}
