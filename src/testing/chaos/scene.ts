import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { Findings } from "./checks/findings.ts";
import type { Watch } from "./checks/watch.ts";
import type { Point, Trap } from "./child/messages.ts";
import { type Launch, Loader } from "./loader.ts";
import type { ChaosServers } from "./servers/servers.ts";
import type { Subject } from "./subjects/subject.ts";
import { Loop } from "./wait.ts";

/** The loader ended by itself, or did not do what was awaited. It fails the run, and is no fault of the harness. */
export class Stuck extends Error {}

interface SceneParts {
  readonly subject: Subject;
  readonly servers: ChaosServers;
  readonly watch: Watch;
  readonly findings: Findings;
  readonly folder: string;
  readonly rate: number;
  readonly patience: number;
}

/** When a fault struck, and how many records had been produced and not loaded. */
interface Hit {
  readonly at: number;
  readonly pending: number;
}

const BURST_EVERY = 20;
const POLL_EVERY = 5;
const RESTART_AFTER = 200;
const LAST_WORK = 10_000;

const WRITING = `SELECT FROM pg_stat_activity
  WHERE datname = current_database() AND backend_type = 'client backend' AND backend_xid IS NOT NULL`;

/** What a fault acts on: input that flows, a loader that runs, and the means to disturb them. */
export class Scene {
  readonly subject: Subject;
  readonly servers: ChaosServers;
  readonly watch: Watch;
  readonly findings: Findings;
  readonly folder: string;
  /** The state folder of the loaders that are started from now on. */
  state: string;
  /** How often a command ended by itself. */
  restarts = 0;
  lastHit: Hit | undefined;
  readonly #parts: SceneParts;
  readonly #loaders: Loader[] = [];
  #flow: Loop | undefined;

  constructor(parts: SceneParts) {
    ({ subject: this.subject, servers: this.servers, watch: this.watch, findings: this.findings } = parts);
    this.#parts = parts;
    this.folder = parts.folder;
    this.state = join(parts.folder, "state");
  }

  /** The newest copy. */
  get loader(): Loader {
    return this.#loaders.at(-1) as Loader;
  }

  get produced(): number {
    return this.subject.feeds.reduce((sum, { count }) => sum + count, 0);
  }

  /** Starts a copy of the loader, beside any that runs. */
  start(trap?: Trap): Loader {
    mkdirSync(this.state, { recursive: true });
    const loader = this.begin(this.subject.launch(this.state, trap));
    loader.doomed = trap?.signal === "SIGKILL";
    return loader;
  }

  /** Asks the loader to end, and kills it if it will not. */
  async stop(): Promise<void> {
    const { loader } = this;
    void loader.end("SIGTERM");
    await this.within(LAST_WORK, () => loader.exit !== undefined);
    await loader.end();
  }

  begin(launch: Launch): Loader {
    this.#loaders.push(new Loader(launch));
    return this.loader;
  }

  flow(): void {
    this.#flow = new Loop(
      () => this.produce(Math.ceil((this.#parts.rate * BURST_EVERY) / 1000)),
      (took) => BURST_EVERY - took,
    );
  }

  async rest(): Promise<void> {
    await this.#flow?.stop();
    if (this.#flow?.failure) throw this.#flow.failure.error;
  }

  /** Only while the flow rests. */
  async produce(count: number): Promise<void> {
    await Promise.all(this.subject.feeds.map((feed) => feed.send(count)));
  }

  /** A fault calls this at the moment when it strikes. It has fired only if records were then pending. */
  async hit(): Promise<void> {
    const [at, { produced }] = [performance.now(), this];
    this.lastHit = { at, pending: produced - (await this.subject.mostLoaded()) };
  }

  /** Whether something came about in time. Meanwhile a command that ends is started again, as a supervisor would. */
  async within(milliseconds: number, happened: () => unknown): Promise<boolean> {
    for (const deadline = performance.now() + milliseconds; !(await happened()); await sleep(POLL_EVERY)) {
      const failure = this.#flow?.failure ?? this.watch.failure;
      if (failure) throw failure.error;
      if (performance.now() > deadline) return false;
      const { exit, doomed, ending, lastWords } = this.loader;
      if (exit === undefined || doomed) continue;
      if (this.subject.kind === "pipeline" || this.subject.loaded === 0) {
        throw new Stuck(
          `The loader ended ${ending.replace(/\.$/, "")}. ${this.loader.since(0)("ended") ? "" : lastWords}`,
        );
      }
      this.restarts++;
      await sleep(RESTART_AFTER);
      this.start();
    }
    return true;
  }

  async until(what: string, happened: () => unknown): Promise<void> {
    const { patience } = this.#parts;
    if (await this.within(patience, happened)) return;
    throw new Stuck(`Waited ${patience / 1000} s in vain for ${what}. ${this.loader.lastWords}`);
  }

  /** Waits until the output has gone past all that has been produced so far. */
  caughtUp(): Promise<void> {
    const { produced } = this;
    return this.until("the loader to catch up", () => this.subject.loaded > produced);
  }

  /**
   * Stops the loader inside a transaction that has written, with more input waiting. Gives a function that wakes it.
   * With `thaw`, it is frozen already, and goes on as far as the point.
   */
  async freeze(point: Point = "before-decide", thaw?: () => Promise<void>): Promise<() => Promise<void>> {
    const { loader, subject } = this;
    const heard = loader.since();
    if (subject.kind === "pipeline") {
      loader.send({ kind: "trap", point, signal: "SIGSTOP" });
      await thaw?.();
      await this.until(`the point ${point}`, () => heard("trapped"));
    } else await this.#freezeCommand(loader);
    const { produced } = this;
    await this.until("more input", () => this.produced > produced);
    return () =>
      this.until("the loader to wake", () => {
        // Again and again, since its message comes just before it stops itself.
        loader.signal("SIGCONT");
        return subject.kind === "command" || heard("thawed");
      });
  }

  async close(): Promise<void> {
    await Promise.all([this.#flow?.stop(), this.watch.stop(), ...this.#loaders.map((loader) => loader.end())]);
  }

  /** A loader that commits each statement by itself has no such transaction, and is stopped wherever it is. */
  async #freezeCommand(loader: Loader): Promise<void> {
    const writing = () => this.subject.stores[0].outlet.read(async ({ query }) => (await query(WRITING)).length > 0);
    const caught = await this.within(2000, async () => {
      loader.signal("SIGSTOP");
      // A COMMIT that is on its way ends the transaction after all.
      if ((await writing()) && (await sleep(30, true)) && (await writing())) return true;
      loader.signal("SIGCONT");
    });
    if (!caught) loader.signal("SIGSTOP");
  }
}
