import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { ownModule } from "../../runtime/own-code.ts";
import { run } from "../../runtime/run.ts";
import { observe } from "../../telemetry/observe.ts";
import { startPostgres } from "../../testing/services/postgres.ts";
import { EXIT } from "../exit.ts";
import { totalsText } from "../report/summary.ts";
import { stopSignal } from "../signals.ts";
import { print } from "../text.ts";
import { Orders } from "./orders.ts";

/** The orders go to a file and a table, so they must end. */
const MINUTES = 10;
const SHOP = ownModule("cli/demo/shop");

/** Trade comes in waves, which gives the plots something to show. */
async function trade(orders: Orders, until: AbortSignal): Promise<void> {
  while (!until.aborted) {
    const wave = 1 + 0.5 * Math.sin(Date.now() / 3000) + 0.2 * Math.sin(Date.now() / 1100);
    await Promise.all([orders.place(Math.round(1000 * wave)), sleep(100)]);
  }
}

/** `onceflow demo --ui`. */
export async function tour(ui: string | true): Promise<number> {
  const ending = new AbortController();
  const { signal } = ending;
  stopSignal().addEventListener("abort", () => ending.abort());
  setTimeout(() => ending.abort(), MINUTES * 60_000).unref();
  const folder = await mkdtemp(join(tmpdir(), "onceflow-demo-"));
  const closers = [() => rm(folder, { recursive: true, force: true })];
  try {
    print(["Starting a throwaway PostgreSQL…"]);
    const server = await startPostgres();
    closers.push(server.close);
    const orders = new Orders(join(folder, "orders.jsonl"));
    await orders.place(1000);
    const params = { path: orders.path, url: `${server.url}?sslmode=disable` };
    const observation = await observe(
      SHOP,
      { params, state: folder, bufferBytes: 256 * 1024, until: "follow", workers: 1, signal },
      { ui },
    );
    closers.push(observation.close);
    print([
      "\nOrders stream through a filter, a tax, a slow service and a window into two tables. Watch them here:",
      `  ${observation.uiUrl}\n`,
      `Click an edge to see its rows, or break at "sales by sku" to see a key's state.`,
      `Ctrl-C ends it, or else it ends in ${MINUTES} minutes.`,
    ]);
    const [outcome] = await Promise.all([
      run(SHOP, observation.options).finally(() => ending.abort()),
      trade(orders, signal),
    ]);
    if (outcome.kind === "failed") throw outcome.error;
    print([`\nStopped after ${totalsText(outcome.committed)}. Nothing is left behind.`]);
    return EXIT.done;
  } finally {
    ending.abort();
    for (const close of closers.reverse()) await close();
  }
}
