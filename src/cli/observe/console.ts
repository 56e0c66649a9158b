import { createInterface, type Interface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import type { Command, DebugView, StopView } from "../../dashboard/page/view.ts";
import { messageOf, OnceflowError } from "../../data/errors.ts";
import { oneLine, print } from "../text.ts";
import { HELP, parseLine } from "./commands.ts";

export type Send = (command: Command) => Promise<DebugView>;

/** In milliseconds. */
const LOOK_EVERY = 100;
const CLEAR_LINE = "\r\x1b[K";

const STATES: Readonly<Record<DebugView["state"], string>> = {
  running: "Running.",
  pausing: "Waiting for the workers to finish their rows.",
  paused: "Paused. No row is waiting, and the next one will be held.",
  ended: "The run has ended.",
};

function stopLines({ step, breakpoint, place, row, key, state }: StopView): string[] {
  const part = (name: string, text?: string) =>
    text ? `  ${name.padEnd(6)}${text.replaceAll("\n", "\n        ")}` : [];
  const why = breakpoint === undefined ? "Paused" : `Breakpoint ${breakpoint}`;
  const head = oneLine(`${why} before ${step}, ${place}`);
  return [head, part("row", oneLine(row)), part("key", key), part("state", state)].flat();
}

function standingLines({ state, stops, passage }: DebugView): string[] {
  const { gave = [], refused } = passage ?? {};
  const results = refused ? [`was refused: ${refused}`] : gave.map((row) => `gave ${row}`);
  const before = passage
    ? (results.length > 0 ? results : ["gave nothing."]).map((end) => oneLine(`The row ${end}`))
    : [];
  return [...before, ...(state === "paused" && stops.length > 0 ? stops.flatMap(stopLines) : [STATES[state]])];
}

function answerLines(verb: string, view: DebugView): string[] {
  if (verb === "help") return HELP;
  if (verb === "steps") return view.steps.map(({ id, fields }) => oneLine(`${id}  ${fields.join(", ")}`.trimEnd()));
  if (!["break", "breakpoints", "clear"].includes(verb)) return standingLines(view);
  const lines = view.breakpoints.map(({ id, text }) => oneLine(`${id}  ${text}`));
  return lines.length > 0 ? lines : ["No breakpoints."];
}

const isHeld = ({ state, stops }: DebugView) => state === "paused" && stops.length > 0;

/** The debugger's commands as text, for a run in this process or in another. */
export class DebugConsole {
  readonly #send: Send;
  /** The stop that was last printed. */
  #told = "";
  #busy = false;
  /** Set while a terminal is being read. */
  #prompt: Interface | undefined;

  constructor(send: Send) {
    this.#send = send;
  }

  /** Does one line, and tells whether to go on. */
  async obey(line: string): Promise<boolean> {
    const { verb, command } = parseLine(line);
    if (verb === "quit") {
      await this.release();
      return false;
    }
    let view = await this.#send(command);
    while (verb === "wait" && view.state !== "ended" && !isHeld(view)) view = await sleep(LOOK_EVERY).then(this.#show);
    if (!["help", "steps", "break", "breakpoints", "clear"].includes(verb)) this.#told = JSON.stringify(view.stops);
    print(answerLines(verb, view));
    return true;
  }

  async release(): Promise<void> {
    await this.#send({ do: "clear" });
    await this.#send({ do: "resume" });
  }

  /** Takes lines from standard input until it ends, or until `quit`. At a terminal it also tells of stops as they come. */
  async converse(): Promise<void> {
    const terminal = !!process.stdin.isTTY && !!process.stdout.isTTY;
    const lines = createInterface({
      input: process.stdin,
      output: terminal ? process.stdout : undefined,
      prompt: "debug> ",
    });
    // At a prompt the terminal no longer makes a signal of Ctrl-C.
    lines.on("SIGINT", () => process.kill(process.pid, "SIGINT"));
    const watch = process.stdin.isTTY ? setInterval(() => this.#announce(), 2 * LOOK_EVERY) : undefined;
    this.#prompt = terminal ? lines : undefined;
    try {
      if (process.stdin.isTTY) print(["The debugger is listening. `help` lists its commands."]);
      this.#prompt?.prompt();
      for await (const line of lines) {
        this.#busy = true;
        const more = await this.obey(line).catch((error) => {
          if (!(error instanceof OnceflowError && error.kind === "usage")) throw error;
          print([messageOf(error)]);
          return true;
        });
        this.#busy = false;
        if (!more) return;
        this.#prompt?.prompt();
      }
    } finally {
      clearInterval(watch);
      this.leave();
      lines.close();
    }
  }

  /** Has something else written above the prompt, and keeps what has been typed. */
  aside(write: () => void): void {
    const prompt = this.#busy ? undefined : this.#prompt;
    if (prompt) process.stdout.write(CLEAR_LINE);
    write();
    prompt?.prompt(true);
  }

  /** Takes the prompt off the screen. */
  leave(): void {
    if (this.#prompt) process.stdout.write(CLEAR_LINE);
    this.#prompt = undefined;
  }

  readonly #show = () => this.#send({ do: "show" });

  async #announce(): Promise<void> {
    // A run that has gone is reported by the next command.
    const view = await this.#show().catch(() => undefined);
    const stops = JSON.stringify(view?.stops);
    if (!view || this.#busy || stops === this.#told || view.state === "pausing") return;
    this.#told = stops;
    if (isHeld(view)) this.aside(() => print(standingLines(view)));
  }
}
