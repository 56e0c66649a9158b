import { IS_WORKFLOW, isWorkflow, loadExported } from "../runtime/program.ts";
import { keepYoungGenerationsSmall } from "../runtime/tuning.ts";
import { run as streamed } from "../shards/front.ts";
import type { BatchFlags } from "./batch/flags.ts";
import { exitCodeFor, usageError } from "./exit.ts";
import type { Job } from "./job.ts";
import { isObserved, type ObserveFlags } from "./observe/flags.ts";
import { createReporter } from "./report/reporter.ts";
import { summaryText } from "./report/summary.ts";
import { stopSignal } from "./signals.ts";

/** `load` and `run`. */
export async function execute(job: Job, flags: ObserveFlags & BatchFlags): Promise<number> {
  const signal = stopSignal();
  const asWorkflow = async () => (await import("./batch/workflow.ts")).executeWorkflow(job, flags, signal);
  if (flags.retry || (isObserved(flags) && isWorkflow(await loadExported(job.program)))) return asWorkflow();
  if (flags.spool !== undefined && !flags.staged) throw usageError("--spool is for a staged run. Add --staged.");
  if (!flags.staged) keepYoungGenerationsSmall();
  const run = flags.staged ? (await import("./batch/staged.ts")).stagedRunner(flags) : streamed;
  const reporter = await createReporter({ still: !!(flags.debug || flags.break) });
  signal.addEventListener("abort", reporter.stopping);
  const options = { ...job.options, signal, onEvent: reporter.event };
  const outcome = isObserved(flags)
    ? await (await import("./observe/watched.ts")).watched(job.program, options, flags, run)
    : await run(job.program, options);
  // To look at the file first would hold up every pipeline's workers.
  if (outcome.kind === "failed" && outcome.error.code === IS_WORKFLOW) {
    signal.removeEventListener("abort", reporter.stopping);
    reporter.leave?.();
    return asWorkflow();
  }
  const exitCode = exitCodeFor(outcome);
  const milliseconds = performance.now();
  reporter.summary({ outcome, exitCode, milliseconds, text: summaryText(outcome, job, milliseconds) });
  return exitCode;
}
