import { run } from "../runtime/run.ts";
import { exitCodeFor } from "./exit.ts";
import type { Job } from "./job.ts";
import { createReporter } from "./report/reporter.ts";
import { summaryText } from "./report/summary.ts";
import { stopSignal } from "./signals.ts";

/** `load` and `run`. */
export async function execute(job: Job): Promise<number> {
  const signal = stopSignal();
  const reporter = await createReporter();
  signal.addEventListener("abort", () => reporter.stopping());
  const outcome = await run(job.program, { ...job.options, signal, onEvent: (event) => reporter.event(event) });
  const exitCode = exitCodeFor(outcome);
  const milliseconds = performance.now();
  reporter.summary({ outcome, exitCode, milliseconds, text: summaryText(outcome, job, milliseconds) });
  return exitCode;
}
