import { setTimeout as sleep } from "node:timers/promises";
import type { Producer } from "kafkajs";
import type { Dice } from "../../src/testing/chaos/dice.ts";

export const PARTITIONS = 4;
const BURST = 200;
const TRICKLE = 10;
const PAUSE = 20;

/** Produces orders, numbered from 1, and remembers which order lies at each offset. */
export class Feed {
  /** The id at each offset of each partition, including those being sent. */
  readonly log: number[][] = Array.from({ length: PARTITIONS }, () => []);
  /** The orders that the broker has confirmed. */
  orders = 0;
  repeats = 0;
  /** Past this many orders the flow is a trickle, so that a slow machine is not given more work. */
  quota = 0;
  readonly #producer: Producer;
  readonly #topic: string;
  readonly #repeatPercent: number;
  readonly #dice: Dice;
  #flowing: { readonly stop: AbortController; readonly stopped: Promise<void> } | undefined;

  constructor(producer: Producer, topic: string, repeatPercent: number, dice: Dice) {
    this.#producer = producer;
    this.#topic = topic;
    this.#repeatPercent = repeatPercent;
    this.#dice = dice;
  }

  /** A repeat may be of any earlier order and in any partition, so only state that survived can know it. */
  async send(count: number): Promise<void> {
    const ends = this.log.map((ids) => ids.length);
    let last = this.orders;
    const messages = Array.from({ length: count }, () => {
      const id = last > 0 && this.#dice.below(100) < this.#repeatPercent ? 1 + this.#dice.below(last) : ++last;
      const partition = this.#dice.below(PARTITIONS);
      this.log[partition].push(id);
      return { partition, value: JSON.stringify({ id, cents: (id * 37) % 10_000, note: `order ${id}` }) };
    });
    for (const { partition, baseOffset } of await this.#producer.send({ topic: this.#topic, messages })) {
      if (Number(baseOffset) !== ends[partition]) throw new Error("The test's own producer lost or repeated a batch.");
    }
    this.repeats += count - (last - this.orders);
    this.orders = last;
  }

  start(): void {
    const stop = new AbortController();
    const flow = async () => {
      while (!stop.signal.aborted)
        await Promise.all([this.send(this.orders < this.quota ? BURST : TRICKLE), sleep(PAUSE)]);
    };
    this.#flowing = { stop, stopped: flow() };
  }

  async stop(): Promise<void> {
    this.#flowing?.stop.abort();
    await this.#flowing?.stopped;
  }
}
