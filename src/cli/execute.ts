import { run } from "../shards/front.ts";
import { exitCodeFor } from "./exit.ts";
import type { Job } from "./job.ts";
import { isObserved, type ObserveFlags } from "./observe/flags.ts";
import { createReporter } from "./report/reporter.ts";
import { summaryText } from "./report/summary.ts";
import { stopSignal } from "./signals.ts";

/** `load` and `run`. */
export async function execute(job: Job, flags: ObserveFlags): Promise<number> {
  const signal = stopSignal();
  const reporter = await createReporter({ still: !!(flags.debug || flags.break) });
  signal.addEventListener("abort", () => reporter.stopping());
  const options = { ...job.options, signal, onEvent: reporter.event };
  const outcome = isObserved(flags)
    ? await (await import("./observe/watched.ts")).watched(job.program, options, flags, run)
    : await run(job.program, options);
  const exitCode = exitCodeFor(outcome);
  const milliseconds = performance.now();
  reporter.summary({ outcome, exitCode, milliseconds, text: summaryText(outcome, job, milliseconds) });
  return exitCode;
}
