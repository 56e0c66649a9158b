import { type ChildProcess, spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import type { Row } from "./database.ts";
import { until } from "./poll.ts";
import { releaseAfterTest, scratchFolder } from "./scratch.ts";

export const CLI = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));

export interface CliOptions {
  /** Default: a new scratch folder, and so a new state folder. */
  readonly cwd?: string;
  readonly env?: Record<string, string | undefined>;
  /** A command that ends by executing its further arguments. */
  readonly through?: readonly string[];
}

export interface CliResult {
  readonly code: number | null;
  readonly signal: NodeJS.Signals | null;
  readonly stdout: string;
  readonly stderr: string;
  /** The lines of both streams that are JSON objects. */
  readonly logs: Row[];
}

export interface CliProcess {
  readonly child: ChildProcess;
  /** Grows as the process writes. */
  readonly logs: Row[];
  readonly ended: Promise<CliResult>;
  /** The first log line that matches, past or future. Fails if the process ends without one. */
  logged(matches: (line: Row) => unknown, timeout?: number): Promise<Row>;
  stop(signal?: NodeJS.Signals): Promise<CliResult>;
}

/** Starts the built command line. Started inside a test, it is killed after it. */
export function startCli(args: readonly string[], options: CliOptions = {}): CliProcess {
  const [program, ...rest] = [...(options.through ?? []), process.execPath, CLI, ...args];
  const child = spawn(program, rest, {
    cwd: options.cwd ?? scratchFolder(),
    env: { ...process.env, ...options.env },
    stdio: ["ignore", "pipe", "pipe"],
  });
  const logs: Row[] = [];
  const output = { stdout: "", stderr: "" };
  for (const stream of ["stdout", "stderr"] as const) {
    let partial = "";
    child[stream].setEncoding("utf8").on("data", (text: string) => {
      output[stream] += text;
      const lines = (partial + text).split("\n");
      partial = lines.pop() as string;
      for (const line of lines) if (/^\{".*\}$/.test(line)) logs.push(JSON.parse(line));
    });
  }

  let over = false;
  const ended = once(child, "close").then(([code, signal]) => {
    over = true;
    return { code, signal, ...output, logs };
  });
  const stop = (signal: NodeJS.Signals = "SIGTERM") => {
    child.kill(signal);
    return ended;
  };
  releaseAfterTest(() => stop("SIGKILL"));

  const find = (matches: (line: Row) => unknown) => {
    const line = logs.find(matches);
    if (!line && over) throw new Error(`Ended without logging ${matches}:\n${output.stdout}${output.stderr}`);
    return line;
  };
  return {
    child,
    logs,
    ended,
    stop,
    logged: (matches, timeout) => until(`the log line ${matches}`, () => find(matches), timeout),
  };
}

/** Runs the built command line to its end. */
export function runCli(args: readonly string[], options?: CliOptions): Promise<CliResult> {
  return startCli(args, options).ended;
}
