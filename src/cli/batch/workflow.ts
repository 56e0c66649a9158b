import ms from "ms";
import { actionStatus, runWorkflow, type WorkflowOutcome, workflowStatus } from "../../workflow/run.ts";
import type { WorkflowEvent } from "../../workflow/runner.ts";
import { EXIT, exitCodeOf, usageError } from "../exit.ts";
import { explainError } from "../fault.ts";
import type { Job } from "../job.ts";
import type { ObserveFlags } from "../observe/flags.ts";
import { isTerminal } from "../report/reporter.ts";
import { counted, oneLine, print, printable, printJson, redactedJson } from "../text.ts";
import type { BatchFlags } from "./flags.ts";
import { changeText, tableLines } from "./lines.ts";

type Level = "info" | "warn" | "error";

/** Whole lines only, since commands write to the same terminal. */
function say(level: Level, fields: object, message: string): void {
  const line = isTerminal(process.stderr)
    ? printable(message)
    : redactedJson({ level, time: new Date().toISOString(), ...fields, message });
  process.stderr.write(`${line}\n`);
}

function report(told: WorkflowEvent): void {
  if (told.kind === "action") {
    const status = actionStatus(told.entry);
    const fields = { event: "action", ...status, earlier: told.earlier };
    say(status.state === "failed" ? "error" : "info", fields, changeText(status.action, status, told.earlier));
  } else if (told.kind === "retrying") {
    const { action, delay, message } = told;
    say("warn", { event: "retrying", action, delay }, `${action}: ${oneLine(message)} Trying again in ${ms(delay)}.`);
  } else {
    const { action, event } = told;
    if (event.kind !== "notice" && event.kind !== "recovering") return;
    const { code, message } = event.kind === "notice" ? event : event.error;
    say(event.kind === "notice" ? "info" : "warn", { event: event.kind, action, code }, `${action}: ${message}`);
  }
}

function summaryLines(outcome: WorkflowOutcome, job: Job, deadLetters: number): string[] {
  if (outcome.kind === "stopped") return [`${outcome.workflow} has stopped. The same command resumes it.`];
  if (outcome.kind !== "failed") {
    return [`${outcome.workflow} is done${deadLetters > 0 ? `, with ${counted(deadLetters, "dead letter")}` : ""}.`];
  }
  const purpose = "The same command begins a new run. To go on with this one from what failed";
  return [`error: ${explainError(outcome.error)}`, ...(outcome.failure ? job.suggest(purpose, "run", "--retry") : [])];
}

/** `run` on a workflow's file. The options for running go to its pipelines. */
export async function executeWorkflow(
  job: Job,
  flags: BatchFlags & ObserveFlags,
  signal: AbortSignal,
): Promise<number> {
  if (flags.metrics || flags.ui || flags.debug || flags.break) {
    throw usageError(
      "--metrics (or ONCEFLOW_METRICS), --ui, --debug and --break watch one pipeline, and not a workflow.",
    );
  }
  const { name, state, ...running } = job.options;
  const pipelines = { ...running, staged: flags.staged, spool: flags.spool };
  const outcome = await runWorkflow(job.program, {
    name,
    state,
    retry: flags.retry,
    pipelines,
    signal,
    onEvent: report,
  });
  const deadLetters = outcome.actions.reduce((sum, action) => sum + (action.deadLetters ?? 0), 0);
  const succeeded = deadLetters > 0 ? EXIT.deadLetters : EXIT.done;
  const exitCode = outcome.kind === "failed" ? exitCodeOf(outcome.error) : succeeded;
  const error = outcome.kind === "failed" ? { code: outcome.error.code } : undefined;
  const fields = { event: "summary", outcome: outcome.kind, exitCode, workflow: outcome.workflow, deadLetters, error };
  say(error ? "error" : "info", fields, summaryLines(outcome, job, deadLetters).join("\n"));
  return exitCode;
}

/** `status` on a workflow's file. */
export async function showWorkflow(job: Job, asJson: boolean): Promise<number> {
  const status = await workflowStatus(job.program, { name: job.options.name, state: job.options.state });
  if (asJson) printJson({ startedAt: null, actions: [], ...status, ended: status?.ended ?? null });
  else if (!status) print(["This workflow has no journal here, so it has not run yet."]);
  else {
    const { workflow, startedAt, ended, actions } = status;
    const standing = ended ? `has ${ended}` : "has not ended: it is running, or the same command resumes it";
    const rows = actions.map((action) => [action.action, action] as const);
    print([`Workflow ${workflow}`, `The run of ${startedAt} ${standing}`, "", ...tableLines(rows)]);
  }
  return status?.ended === "failed" ? EXIT.fault : EXIT.done;
}
