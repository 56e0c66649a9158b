import { type ChildProcess, spawn } from "node:child_process";
import { createInterface } from "node:readline";
import type { Readable } from "node:stream";
import { type Command, MESSAGES, type Message } from "./child/messages.ts";

const KEPT_OUTPUT = 1500;

/** Waits for the end of its input, which comes even if the harness is killed, and then ends a process group. */
const WATCHDOG = 'read _; kill -KILL "-$0"';

export interface Launch {
  readonly program: string;
  readonly args: readonly string[];
  readonly env: Readonly<Record<string, string>>;
  /** Present for the harness's own child program, the only one that sends any. */
  onMessage?(message: Message): void;
}

/** One copy of the loader under test: a process group that does not outlive the harness. */
export class Loader {
  readonly messages: Message[] = [];
  /** Set once it has ended and its messages have been read: the signal, or the exit code. */
  exit: NodeJS.Signals | number | undefined;
  /** Whether the harness means it to end. */
  doomed = false;
  readonly ended: Promise<void>;
  readonly #child: ChildProcess;
  #output = "";

  constructor({ program, args, env, onMessage }: Launch) {
    const child = spawn(program, args, {
      detached: true,
      env: { ...process.env, ...env },
      stdio: ["pipe", "pipe", "pipe", onMessage ? "pipe" : "ignore"],
    });
    this.#child = child;
    const watchdog = spawn("sh", ["-c", WATCHDOG, String(child.pid)], {
      detached: true,
      stdio: ["pipe", "ignore", "ignore"],
    });
    child.stdin?.on("error", () => {});
    for (const stream of [child.stdout, child.stderr]) {
      stream?.setEncoding("utf8").on("data", (text) => {
        this.#output = (this.#output + text).slice(-KEPT_OUTPUT);
      });
    }
    if (onMessage) {
      createInterface(child.stdio[MESSAGES] as Readable).on("line", (line) => {
        const message = JSON.parse(line);
        this.messages.push(message);
        onMessage(message);
      });
    }
    // What a command left running would otherwise go on loading, and hold its pipes open.
    child.once("exit", () => this.signal("SIGKILL"));
    this.ended = new Promise((resolve) => {
      child.once("close", (code, signal) => {
        this.exit = signal ?? (code as number);
        watchdog.kill("SIGKILL");
        resolve();
      });
    });
  }

  /** How it ended, in words. */
  get ending(): string {
    const ended = this.since(0)("ended");
    if (ended) return `as ${ended.ending}${ended.detail && `: ${ended.detail}`}`;
    return typeof this.exit === "number" ? `with exit code ${this.exit}` : `by ${this.exit}`;
  }

  /** The last that it printed, or else why it last had to recover. */
  get lastWords(): string {
    return this.#output.trim() || (this.messages.findLast((message) => message.kind === "recovering")?.message ?? "");
  }

  /** Gives a function that finds the first message of a kind, among those from now on. */
  since(first = this.messages.length) {
    return <Kind extends Message["kind"]>(kind: Kind, fits?: (message: Message & { kind: Kind }) => boolean) =>
      this.messages
        .slice(first)
        .find((m): m is Message & { kind: Kind } => m.kind === kind && (fits?.(m as Message & { kind: Kind }) ?? true));
  }

  send(command: Command): void {
    this.#child.stdin?.write(`${JSON.stringify(command)}\n`);
  }

  signal(signal: NodeJS.Signals): void {
    try {
      if (this.exit === undefined) process.kill(-(this.#child.pid as number), signal);
    } catch {
      // The group has just ended.
    }
  }

  end(signal: "SIGKILL" | "SIGTERM" = "SIGKILL"): Promise<void> {
    this.doomed = true;
    this.signal(signal);
    return this.ended;
  }
}
