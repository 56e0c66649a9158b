import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import type { Measure } from "../measure.ts";

/** What Linux counts CPU time in. */
const TICKS_A_SECOND = 100;
/** In milliseconds. A JVM whose heap is too small may go on for far longer. */
const PATIENCE = Number(process.env.BENCH_PATIENCE ?? 180) * 1000;

/** A program that is watched from outside, and ends only when it is killed. */
export class Watched {
  readonly #child;
  readonly #began = performance.now();
  readonly #exited;
  #stdout = "";
  #stderr = "";

  constructor(program: string, args: readonly string[], env: Record<string, string> = {}) {
    const child = spawn(program, args, { env: { ...process.env, ...env } });
    const kill = () => child.kill("SIGKILL");
    process.on("exit", kill);
    this.#child = child;
    this.#exited = once(child, "close").finally(() => process.off("exit", kill));
    child.stdout.on("data", (text) => {
      this.#stdout += text;
    });
    child.stderr.on("data", (text) => {
      this.#stderr = (this.#stderr + text).slice(-8000);
    });
  }

  get stdout(): string {
    return this.#stdout;
  }

  /** Looks every so many milliseconds until something is found. Throws if the program ends first. */
  async until<Value>(what: string, look: () => Value | Promise<Value>, every = 20): Promise<NonNullable<Value>> {
    const deadline = performance.now() + PATIENCE;
    for (;;) {
      const found = await look();
      if (found) return found;
      if (this.#child.exitCode !== null || this.#child.signalCode !== null || performance.now() > deadline)
        throw new Error(
          `${this.#child.spawnfile} did not get to ${what}:\n${this.#stdout.slice(-2000)}${this.#stderr}`,
        );
      await sleep(every);
    }
  }

  /** What it has used so far. */
  usage(): Measure {
    const read = (file: string) => readFileSync(`/proc/${this.#child.pid}/${file}`, "utf8");
    const [user, system] = read("stat").split(") ")[1].split(" ").slice(11, 13).map(Number);
    return {
      seconds: (performance.now() - this.#began) / 1000,
      cpuSeconds: (user + system) / TICKS_A_SECOND,
      peakMB: (Number(/VmHWM:\s*(\d+)/.exec(read("status"))?.[1]) * 1024) / 1e6,
    };
  }

  async kill(): Promise<void> {
    this.#child.kill("SIGKILL");
    await this.#exited;
  }
}
