import { existsSync } from "node:fs";
import { Worker } from "node:worker_threads";
import { explainError } from "../cli/fault.ts";
import { ownModule } from "../runtime/own-code.ts";
import type { FromPass, Order, PassOptions, Report } from "./report.ts";
import { Watcher } from "./watcher.ts";

export interface DevOptions extends Omit<PassOptions, "orders"> {
  /** It runs again at each save. */
  readonly watch: boolean;
  reported(report: Report, milliseconds: number): void;
  notice(message: string): void;
}

/** A fault of a thread that waits shows once it is used, as its exit. */
const newThread = () => new Worker(ownModule("dev/thread")).on("error", () => {});

/** Runs a pass at each save and for each order. A new pass ends the one before, and takes over its orders. */
export class DevSession {
  /** The last one. If the file could not be loaded, it has the steps of the one before. */
  report: Report = { pipeline: "", steps: [], warnings: [], errors: [] };
  readonly #options: DevOptions;
  readonly #watcher = new Watcher(() => this.run());
  #orders: readonly Order[] = [];
  #running: Worker | undefined;
  /** Has loaded the engine already. */
  #spare: Worker | undefined;

  constructor(options: DevOptions) {
    this.#options = options;
    if (options.watch) this.#watcher.add(options.file);
  }

  get busy(): boolean {
    return this.#running !== undefined;
  }

  run(...orders: Order[]): void {
    const { file, state, rows, notice, watch } = this.#options;
    const began = performance.now();
    void this.#running?.terminate();
    const thread = this.#spare && this.#spare.threadId >= 0 ? this.#spare : newThread();
    [this.#running, this.#spare, this.#orders] = [thread, undefined, [...this.#orders, ...orders]];
    const end = (report: Report) => this.#running === thread && this.#ended(report, performance.now() - began);
    const fail = (error: string) => end({ pipeline: "", steps: [], warnings: [], errors: [error] });
    const told = new Set<string>();
    thread.on("error", (error) => fail(explainError(error)));
    thread.on("exit", (code) => fail(`The pipeline's code exited with code ${code}.`));
    thread.on("message", (message: FromPass) => {
      if (this.#running !== thread) return;
      if (message.kind === "report") end(message.report);
      else if (message.kind === "files")
        for (const path of message.files) watch && existsSync(path) && this.#watcher.add(path);
      else if (told.size < told.add(message.message).size) notice(message.message);
    });
    thread.postMessage({ file, state, rows, orders: this.#orders } satisfies PassOptions);
  }

  async close(): Promise<void> {
    const threads = [this.#running, this.#spare];
    this.#running = undefined;
    this.#watcher.close();
    await Promise.all(threads.map((thread) => thread?.terminate()));
  }

  #ended(report: Report, milliseconds: number): void {
    const loaded = report.steps.length > 0;
    void this.#running?.terminate();
    this.#running = undefined;
    // Orders wait for a file that loads.
    if (loaded) this.#orders = [];
    this.#watcher.broken = !loaded;
    this.report = loaded ? report : { ...this.report, errors: report.errors };
    this.#options.reported(report, milliseconds);
    if (this.#options.watch) this.#spare = newThread();
  }
}
