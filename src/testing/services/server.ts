import { type ChildProcess, type SpawnOptions, spawn } from "node:child_process";
import { randomInt } from "node:crypto";
import { once } from "node:events";
import { closeSync, mkdtempSync, openSync, readFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { OnceflowError } from "../../data/errors.ts";

const START_TIMEOUT = 180_000;

/**
 * No handler runs in a process that gets SIGKILL, but its pipes do close. So a small process reads the
 * server's pid from a pipe (0 for none), and at the pipe's end stops that server and removes its folder.
 */
const GUARD = `
const fs = require("node:fs");
const [folder, signal] = process.argv.slice(1);
let heard = "";
process.stdin.on("data", (text) => (heard += text)).on("close", async () => {
  const pid = Number(heard.trim().split("\\n").pop());
  const send = (signal) => { try { return pid > 0 && process.kill(pid, signal); } catch { return false; } };
  send(signal);
  for (let i = 0; i < 60 && send("SIGCONT"); i++) await new Promise((done) => setTimeout(done, 50));
  send("SIGKILL");
  fs.rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
});`;

/** A scratch folder and the one program that runs in it at a time. Neither outlives this process. */
export class Server {
  readonly folder: string;
  readonly #name: string;
  readonly #guard: ChildProcess;
  #child: ChildProcess | undefined;

  /** `abort` is the signal that ends the program at once, with its children. */
  constructor(name: string, parent: string, abort: NodeJS.Signals) {
    this.#name = name;
    this.folder = mkdtempSync(join(parent, `onceflow-${name.toLowerCase()}-`));
    this.#guard = spawn(process.execPath, ["-e", GUARD, this.folder, abort], {
      detached: true,
      stdio: ["pipe", "ignore", "ignore"],
      env: { ...process.env, NODE_OPTIONS: "" },
    });
    // A guard that is gone must not bring this process down too.
    this.#guard.stdin?.on("error", () => {});
  }

  /** What the program printed since it was last started. */
  log(): string {
    return readFileSync(join(this.folder, "server.log"), "utf8");
  }

  /** Runs a program, such as one that prepares the folder, to its successful end. */
  async run(program: string, args: readonly string[], options: SpawnOptions = {}): Promise<void> {
    const [code] = await once(await this.#spawn(program, args, options), "exit");
    if (code !== 0) throw this.#failure("could not be set up");
  }

  async start(
    program: string,
    args: readonly string[],
    ready: (pid: number) => boolean,
    options: SpawnOptions = {},
  ): Promise<void> {
    if (this.#child) return;
    const child = await this.#spawn(program, args, options);
    for (const deadline = Date.now() + START_TIMEOUT; !ready(child.pid as number); await sleep(25)) {
      if (this.#child !== child) throw this.#failure("ended while starting");
      if (Date.now() > deadline) throw this.#failure(`did not answer within ${START_TIMEOUT / 1000} s`);
    }
  }

  /** Resolves once the program has ended. The folder stays. */
  async signal(signal: NodeJS.Signals): Promise<void> {
    if (!this.#child) return;
    const ended = once(this.#child, "exit");
    this.#child.kill(signal);
    await ended;
  }

  /** Ends the program and removes the folder, by the path that a kill of this process would take. */
  async close(): Promise<void> {
    if (hasEnded(this.#guard)) return;
    const ended = once(this.#guard, "exit");
    this.#guard.stdin?.end();
    await ended;
  }

  async #spawn(program: string, args: readonly string[], options: SpawnOptions): Promise<ChildProcess> {
    const log = openSync(join(this.folder, "server.log"), "w");
    // Detached, so that Ctrl-C reaches only this process, which may still need the server to finish.
    const child = spawn(program, args, { ...options, cwd: this.folder, detached: true, stdio: ["ignore", log, log] });
    this.#guard.stdin?.write(`${child.pid ?? 0}\n`);
    closeSync(log);
    child.once("exit", () => {
      this.#child = undefined;
      if (this.#guard.stdin?.writable) this.#guard.stdin.write("0\n");
    });
    await once(child, "spawn");
    this.#child = child;
    return child;
  }

  #failure(what: string): OnceflowError {
    const said = this.log().trim().split("\n").slice(-20).join("\n");
    return new OnceflowError("fatal", "SERVICE_FAILED", `${this.#name} ${what}. Its last output:\n${said}`);
  }
}

function hasEnded(child: ChildProcess): boolean {
  return child.exitCode !== null || child.signalCode !== null;
}

/** Lies below the ephemeral range, so that no outgoing connection takes it while its server is down. */
export async function freePort(): Promise<number> {
  for (let tries = 1; ; tries++) {
    const port = randomInt(10_000, 32_000);
    const probe = createServer().listen(port, "127.0.0.1");
    try {
      await once(probe, "listening");
      await once(probe.close(), "close");
      return port;
    } catch (error) {
      if (tries === 100) throw error;
    }
  }
}
