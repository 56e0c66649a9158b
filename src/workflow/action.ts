import type { Json } from "../data/types.ts";
import type { RunEvent } from "../runtime/events.ts";
import type { PipelineOptions } from "./workflow.ts";

/** The action whose failure is being handled. */
export interface Failure {
  /** Its path, such as `extract/orders`. */
  readonly action: string;
  readonly message: string;
}

/** What an action is told. */
export interface ActionContext {
  /** Aborted at a timeout, and when the workflow is stopped. */
  readonly signal: AbortSignal;
  /** From 1. */
  readonly attempt: number;
  /** The same in every attempt, also after a kill, and new in each run of the workflow: an idempotency key. */
  readonly key: string;
  /** When this run of the workflow began. Resuming does not change it. */
  readonly startedAt: Date;
  /** Set after a failure. */
  readonly failure?: Failure;
  /** With `perBranch`, the name of the branch that has ended. */
  readonly branch?: string;
}

export interface TaskContext extends ActionContext {
  readonly workflow: string;
  readonly path: string;
  /** For pipelines, where their own options are silent. */
  readonly defaults: PipelineOptions;
  /** What an earlier attempt has kept. */
  readonly note: Json | undefined;
  /** Writes to the journal, durably. */
  keep(note: Json): void;
  emit(event: RunEvent): void;
}

/** Which outcome of the actions before it lets an action run. */
export type Edge = "success" | "failure" | "always";

interface Common {
  readonly name: string;
  readonly on: Edge;
  /** Its success makes up for the failure that it handles. */
  readonly recovers: boolean;
  readonly retries: number;
  /** In milliseconds. */
  readonly retryDelay: number;
  readonly timeout: number | undefined;
  readonly branch?: string;
}

export interface Task extends Common {
  /** Must settle soon after the signal is aborted. */
  run(context: TaskContext): Promise<void>;
}

/** Lanes run side by side, and the actions of a lane in order. A sequence has one lane. */
export interface Group extends Common {
  readonly lanes: readonly (readonly Action[])[];
  readonly limit: number;
}

export type Action = Task | Group;

export const ONCE = { on: "success", recovers: false, retries: 0, retryDelay: 0, timeout: undefined } as const;

export function pathOf(parent: string, { name }: Action): string {
  return parent === "" ? name : `${parent}/${name}`;
}

/** The paths of these actions and of all inside them, in the order in which they were declared. */
export function pathsOf(actions: readonly Action[], parent = ""): string[] {
  return actions.flatMap((action) => {
    const path = pathOf(parent, action);
    return [path, ...("lanes" in action ? pathsOf(action.lanes.flat(), path) : [])];
  });
}
