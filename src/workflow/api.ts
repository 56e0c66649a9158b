import type * as running from "./run.ts";

export type { ActionContext } from "./action.ts";
export type { ActionStatus, WorkflowOptions, WorkflowOutcome, WorkflowStatus } from "./run.ts";
export type { WorkflowEvent } from "./runner.ts";
export { type ActionOptions, type Actions, type Workflow, workflow } from "./workflow.ts";

/** Runs a workflow, or resumes one that was killed or stopped. It never rejects: the outcome says how it ended. */
export const runWorkflow: typeof running.runWorkflow = async (...given) =>
  (await import("./run.ts")).runWorkflow(...given);

/** The journal of a workflow's last run, or undefined if it has none. */
export const workflowStatus: typeof running.workflowStatus = async (...given) =>
  (await import("./run.ts")).workflowStatus(...given);

/** Deletes a workflow's journal, so that its next run does every action again. */
export const clearWorkflow: typeof running.clearWorkflow = async (...given) =>
  (await import("./run.ts")).clearWorkflow(...given);
