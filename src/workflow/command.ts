import { spawn } from "node:child_process";
import { once } from "node:events";
import { messageOf, OnceflowError } from "../data/errors.ts";
import { atMost, systemClock } from "../runtime/clock.ts";
import type { TaskContext } from "./action.ts";
import type { CommandOptions } from "./workflow.ts";

/** Between SIGTERM and SIGKILL, in milliseconds. */
const GRACE = 5000;
/** The system starts no program with a variable of 128 KiB. In characters. */
const LONGEST_FAILURE = 8192;

function signalGroup(pid: number, name: NodeJS.Signals): void {
  try {
    process.kill(-pid, name);
  } catch {
    // All of its processes have ended.
  }
}

/** Messages name the program alone, since its arguments may hold secrets. */
export async function runCommand(
  [program, ...words]: readonly string[],
  { cwd, env }: CommandOptions,
  { signal, key, attempt, startedAt, failure, branch }: TaskContext,
): Promise<void> {
  signal.throwIfAborted();
  const child = spawn(program, words, {
    cwd,
    env: {
      ...process.env,
      ONCEFLOW_KEY: key,
      ONCEFLOW_ATTEMPT: String(attempt),
      ONCEFLOW_STARTED_AT: startedAt.toISOString(),
      ONCEFLOW_FAILED_ACTION: failure?.action,
      ONCEFLOW_FAILURE: failure?.message.replaceAll("\0", "").slice(0, LONGEST_FAILURE),
      ONCEFLOW_BRANCH: branch,
      ...env,
    },
    stdio: ["ignore", "inherit", "inherit"],
    // In a group of its own, so that a timeout also ends what it has started.
    detached: true,
  });
  const exit = once(child, "exit").catch((cause) => {
    const where = cwd === undefined ? "" : ` in ${cwd}`;
    throw new OnceflowError("fatal", "COMMAND_FAILED", `Cannot start ${program}${where}: ${messageOf(cause)}.`);
  });
  let ending: Promise<void> | undefined;
  const end = () => {
    const { pid } = child;
    if (pid === undefined) return;
    signalGroup(pid, "SIGTERM");
    ending = atMost(systemClock, GRACE, exit).then(() => signalGroup(pid, "SIGKILL"));
  };
  signal.addEventListener("abort", end);
  const [code, killer] = await exit.finally(() => signal.removeEventListener("abort", end));
  await ending;
  // One that exits with 0 when it is asked to stop has not done its work.
  signal.throwIfAborted();
  if (code === 0) return;
  const how = killer ? `was ended by ${killer}` : `exited with code ${code}`;
  throw new OnceflowError("fatal", "COMMAND_FAILED", `${program} ${how}.`);
}
