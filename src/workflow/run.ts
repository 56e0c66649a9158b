import { join } from "node:path";
import { pipelineFolder } from "../checkpoint/folder.ts";
import { classify, OnceflowError } from "../data/errors.ts";
import { isWorkflow, loadExported, mistake } from "../runtime/program.ts";
import { settle } from "../runtime/settings.ts";
import { type Failure, pathsOf } from "./action.ts";
import { type ActionState, type Entry, Journal, type Pages, readJournal } from "./journal.ts";
import type { PipelineNote } from "./pipeline.ts";
import { Runner, type WorkflowEvent } from "./runner.ts";
import type { PipelineOptions, Workflow } from "./workflow.ts";

/** A workflow, or the path or file URL of a module that exports one by default. */
type Program = string | URL | Workflow;

export interface WorkflowOptions {
  /** Given to the workflow's function. */
  readonly params?: unknown;
  /** In place of the workflow's own name. */
  readonly name?: string;
  /** The folder for the journal, and its pipelines' state folder. Default: `.onceflow`. */
  readonly state?: string;
  /** If the last run has failed, goes on with that from its failed actions, and does not begin a new one. */
  readonly retry?: boolean;
  /** For its pipelines, where their own options are silent. */
  readonly pipelines?: PipelineOptions;
  /** Aborting it stops the running actions, and leaves the run to be resumed. */
  readonly signal?: AbortSignal;
  readonly onEvent?: (event: WorkflowEvent) => void;
}

export interface ActionStatus extends Partial<Omit<PipelineNote, "claimed">> {
  /** Its path, such as `extract/orders`. */
  readonly action: string;
  /** An action that was killed shows as running. */
  readonly state: ActionState;
  /** How many of its attempts have failed. */
  readonly failures: number;
  readonly milliseconds?: number;
  readonly error?: string;
}

export interface WorkflowStatus {
  readonly workflow: string;
  /** In ISO 8601. */
  readonly startedAt: string;
  /** Undefined while it runs, and after a kill or a stop. */
  readonly ended: Pages["ended"];
  readonly actions: readonly ActionStatus[];
}

type Ending =
  | { readonly kind: "done" | "stopped" }
  /** `failure` is undefined if no action is at fault. */
  | { readonly kind: "failed"; readonly error: OnceflowError; readonly failure?: Failure };

export type WorkflowOutcome = Ending & Pick<WorkflowStatus, "workflow" | "actions">;

export function actionStatus({ path, state, failures, milliseconds, failure, note }: Entry): ActionStatus {
  const { rows, deadLetters } = Object(note);
  return { action: path, state, failures, milliseconds, error: failure?.message, rows, deadLetters };
}

async function locate(program: Program, { name, state }: WorkflowOptions) {
  const isModule = typeof program === "string" || program instanceof URL;
  const workflow = (isModule ? await loadExported(program) : program) as Workflow;
  if (!isWorkflow(workflow)) {
    const message = 'This is for a workflow, as in: export default workflow("name", (w) => { … }).';
    throw new OnceflowError("usage", "NOT_A_WORKFLOW", message);
  }
  const named = name ?? workflow.name;
  return {
    workflow,
    name: named,
    folder: join(pipelineFolder(settle({ state }).state, named), "workflow"),
  };
}

function declared(workflow: Workflow, params: unknown) {
  try {
    return workflow.actions(params);
  } catch (cause) {
    throw mistake("BAD_WORKFLOW", `Cannot build the workflow ${workflow.name}`, cause);
  }
}

/** See `runWorkflow` in `api.ts`. */
export async function runWorkflow(program: Program, options: WorkflowOptions = {}): Promise<WorkflowOutcome> {
  const { params, state, retry, onEvent, signal = new AbortController().signal } = options;
  let title = options.name ?? "";
  let journal: Journal | undefined;
  const work = async (): Promise<Ending> => {
    const { workflow, name, folder } = await locate(program, options);
    title = name;
    const actions = declared(workflow, params);
    return Journal.holding(folder, `The workflow ${name}`, async (held) => {
      journal = held;
      const last = readJournal(folder);
      if (retry && (!last || last.ended === "completed")) {
        throw new OnceflowError(
          "usage",
          "NOTHING_TO_RETRY",
          `The last run of ${name} has not failed. Leave out --retry.`,
        );
      }
      const runner = new Runner({ workflow: name, defaults: { ...options.pipelines, state }, journal: held, onEvent });
      const retried = retry && last?.ended === "failed";
      held.begin(pathsOf(actions), retried || !last?.ended ? last : undefined);
      if (retried) runner.reopen(actions);
      const failure = await runner.run(actions, signal);
      held.write({ ended: failure ? "failed" : "completed" });
      if (!failure) return { kind: "done" };
      const error = new OnceflowError("fatal", "ACTION_FAILED", `${failure.action} has failed: ${failure.message}`);
      return { kind: "failed", error, failure };
    });
  };
  const ending = await work().catch(
    (error): Ending =>
      signal.aborted && error === signal.reason ? { kind: "stopped" } : { kind: "failed", error: classify(error) },
  );
  return { ...ending, workflow: title, actions: journal?.pages.entries.map(actionStatus) ?? [] };
}

/** See `workflowStatus` in `api.ts`. */
export async function workflowStatus(
  program: Program,
  options: WorkflowOptions = {},
): Promise<WorkflowStatus | undefined> {
  const { name, folder } = await locate(program, options);
  const pages = readJournal(folder);
  return (
    pages && {
      workflow: name,
      startedAt: pages.startedAt,
      ended: pages.ended,
      actions: pages.entries.map(actionStatus),
    }
  );
}

/** See `clearWorkflow` in `api.ts`. */
export async function clearWorkflow(program: Program, options: WorkflowOptions = {}): Promise<void> {
  const { name, folder } = await locate(program, options);
  await Journal.holding(folder, `The workflow ${name}`, async (journal) => journal.remove());
}
