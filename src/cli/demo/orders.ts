import { appendFile } from "node:fs/promises";
import { setTimeout as sleep } from "node:timers/promises";

const BURST = 5000;
const PAUSE = 50;
const SKUS = ["anvil", "kettle", "lantern", "rope", "saddle", "telescope", "umbrella"];

/** Appends orders, numbered from 1, to a file, as a shop that never waits for its loader would. */
export class Orders {
  readonly path: string;
  count = 0;
  cents = 0;

  constructor(path: string) {
    this.path = path;
  }

  async place(burst = BURST): Promise<void> {
    const at = new Date().toISOString();
    const orders = Array.from({ length: burst }, (_, index) => {
      const id = this.count + index + 1;
      return { id, sku: SKUS[id % SKUS.length], cents: 100 + Math.floor(Math.random() * 20_000), at };
    });
    await appendFile(this.path, `${orders.map((order) => JSON.stringify(order)).join("\n")}\n`);
    this.count += burst;
    this.cents += orders.reduce((sum, order) => sum + order.cents, 0);
  }

  async flow(until: AbortSignal): Promise<void> {
    while (!until.aborted) await Promise.all([this.place(), sleep(PAUSE)]);
  }
}
