import type { Outcome, RunEvent } from "../../runtime/events.ts";

export interface Summary {
  readonly outcome: Outcome;
  readonly exitCode: number;
  readonly milliseconds: number;
  /** All of it in words. */
  readonly text: string;
}

/** Shows a run on standard error. */
export interface Reporter {
  event(event: RunEvent): void;
  /** A signal has asked for a last checkpoint. */
  stopping(): void;
  summary(summary: Summary): void;
  /** Leaves the screen to something else, with no summary. */
  leave?(): void;
}

export const STOPPING = "Taking a last checkpoint. A second signal ends the run at once, which is also safe.";

export function isTerminal(stream: NodeJS.WriteStream): boolean {
  return stream.isTTY && process.env.TERM !== "dumb";
}

/** With `still`, a terminal gets no line of progress, which would overwrite a prompt. */
export async function createReporter({ still = false } = {}): Promise<Reporter> {
  return isTerminal(process.stderr)
    ? (await import("./terminal.ts")).terminalReporter(still)
    : (await import("./log.ts")).logReporter();
}
