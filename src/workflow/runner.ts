import { randomUUID } from "node:crypto";
import { setMaxListeners } from "node:events";
import ms from "ms";
import { explainError } from "../cli/fault.ts";
import { redacted } from "../cli/text.ts";
import { OnceflowError } from "../data/errors.ts";
import { sleep, systemClock } from "../runtime/clock.ts";
import type { RunEvent } from "../runtime/events.ts";
import { type Action, type Failure, type Group, pathOf, pathsOf } from "./action.ts";
import { type Entry, type Journal, pending } from "./journal.ts";
import type { PipelineOptions } from "./workflow.ts";

export type WorkflowEvent =
  /** An action's state has changed. `earlier`: it had ended before this process began, and is not run again. */
  | { readonly kind: "action"; readonly entry: Entry; readonly earlier: boolean }
  /** An attempt has failed, and the next follows after `delay` milliseconds. */
  | { readonly kind: "retrying"; readonly action: string; readonly message: string; readonly delay: number }
  /** From the run of a pipeline, or a notice from another action. */
  | { readonly kind: "run"; readonly action: string; readonly event: RunEvent };

export interface RunnerOptions {
  readonly workflow: string;
  readonly defaults?: PipelineOptions;
  readonly journal: Journal;
  readonly onEvent?: (event: WorkflowEvent) => void;
}

interface Scope {
  readonly path: string;
  readonly signal: AbortSignal;
  readonly failure?: Failure;
  readonly branch?: string;
}

const MOST_DOUBLINGS = 5;
const TIMED_OUT = "TIMED_OUT";

const isTimeout = ({ reason }: AbortSignal) => reason instanceof OnceflowError && reason.code === TIMED_OUT;

/** Only a mistake in the user's code has a place in it. */
function textOf(error: unknown): string {
  return redacted(error instanceof OnceflowError && error.kind !== "usage" ? error.message : explainError(error));
}

/** Runs actions along their edges, and leaves out those that the journal shows as ended. */
export class Runner {
  readonly #options: RunnerOptions;
  readonly #journal: Journal;

  constructor(options: RunnerOptions) {
    this.#options = options;
    this.#journal = options.journal;
  }

  /** Gives the failure that nothing made up for. Once stopped it throws, and the journal stays as after a kill. */
  run(actions: readonly Action[], signal: AbortSignal): Promise<Failure | undefined> {
    return this.#lane(actions, { path: "", signal });
  }

  /** Makes ready for another try: what failed or was skipped runs again, and so does what handled the failure. */
  reopen(lane: readonly Action[], parent = ""): void {
    const stateOf = (action: Action) => this.#journal.entry(pathOf(parent, action)).state;
    const recovered = lane.findLastIndex((action) => action.recovers && stateOf(action) === "completed");
    const failed = lane.findIndex((action, at) => at > recovered && stateOf(action) === "failed");
    for (const action of failed < 0 ? [] : lane.slice(failed)) {
      const { path, key, note, state } = this.#journal.entry(pathOf(parent, action));
      if (state === "failed") {
        // It keeps its key, since an attempt that failed in doubt may have taken effect.
        this.#journal.set({ ...pending(path), key, note });
        if ("lanes" in action) for (const inner of action.lanes) this.reopen(inner, path);
      } else if (state === "skipped" || action.on !== "success") {
        this.#journal.set(...pathsOf([action], parent).map(pending));
      }
    }
  }

  async #lane(actions: readonly Action[], scope: Scope): Promise<Failure | undefined> {
    let failure: Failure | undefined;
    for (const action of actions) {
      const path = pathOf(scope.path, action);
      const due = action.on === "always" || (action.on === "failure") === (failure !== undefined);
      if (!due) {
        this.#skip(action, scope.path);
        continue;
      }
      const { signal, branch } = scope;
      const own = await this.#action(action, {
        path,
        signal,
        failure: failure ?? scope.failure,
        branch: action.branch ?? branch,
      });
      failure = action.recovers && !own ? undefined : (failure ?? own);
    }
    return failure;
  }

  #skip(action: Action, parent: string): void {
    const entries = pathsOf([action], parent).map((path) => this.#journal.entry(path));
    if (entries[0].state !== "pending") return;
    this.#journal.set(...entries.map((entry): Entry => ({ ...entry, state: "skipped" })));
    this.#options.onEvent?.({ kind: "action", entry: this.#journal.entry(entries[0].path), earlier: false });
  }

  async #action(action: Action, scope: Scope): Promise<Failure | undefined> {
    const { path, signal } = scope;
    const { onEvent } = this.#options;
    const found = this.#journal.entry(path);
    if (found.state === "completed" || found.state === "failed") {
      onEvent?.({ kind: "action", entry: found, earlier: true });
      return found.failure;
    }
    signal.throwIfAborted();
    const began = performance.now();
    this.#note(path, { state: "running", key: found.key ?? randomUUID() });
    for (;;) {
      const failure = await this.#attempt(action, scope);
      const failures = this.#journal.entry(path).failures + (failure ? 1 : 0);
      if (!failure || failures > action.retries || signal.aborted) {
        const milliseconds = Math.round(performance.now() - began);
        this.#note(path, { state: failure ? "failed" : "completed", failures, failure, milliseconds });
        return failure;
      }
      this.#journal.set({ ...this.#journal.entry(path), failures });
      if ("lanes" in action) for (const lane of action.lanes) this.reopen(lane, path);
      const delay = action.retryDelay * 2 ** Math.min(failures - 1, MOST_DOUBLINGS);
      onEvent?.({ kind: "retrying", action: path, message: failure.message, delay });
      await sleep(systemClock, delay, signal);
    }
  }

  async #attempt(action: Action, scope: Scope): Promise<Failure | undefined> {
    const { path } = scope;
    const timer = new AbortController();
    const signal = AbortSignal.any([scope.signal, timer.signal]);
    setMaxListeners(0, signal);
    const { timeout } = action;
    const late = () => timer.abort(new OnceflowError("fatal", TIMED_OUT, `${path} took over ${ms(timeout ?? 0)}.`));
    const cancel = timeout === undefined ? undefined : systemClock.after(timeout, late);
    try {
      signal.throwIfAborted();
      if ("lanes" in action) return await this.#group(action, { ...scope, signal });
      const { workflow, defaults = {}, onEvent } = this.#options;
      const { key, note, failures } = this.#journal.entry(path);
      await action.run({
        ...scope,
        signal,
        workflow,
        defaults,
        note,
        key: key as string,
        attempt: failures + 1,
        startedAt: new Date(this.#journal.pages.startedAt),
        keep: (note) => this.#journal.set({ ...this.#journal.entry(path), note }),
        emit: (event) => onEvent?.({ kind: "run", action: path, event }),
      });
      return undefined;
    } catch (error) {
      if (signal.aborted && !isTimeout(signal)) throw signal.reason;
      return { action: path, message: textOf(signal.aborted ? signal.reason : error) };
    } finally {
      cancel?.();
    }
  }

  async #group({ lanes, limit }: Group, scope: Scope): Promise<Failure | undefined> {
    const failures: (Failure | undefined)[] = [];
    let next = 0;
    const work = async () => {
      for (let lane = next++; lane < lanes.length; lane = next++) failures[lane] = await this.#lane(lanes[lane], scope);
    };
    // A lane that throws must not leave the others running.
    for (const ended of await Promise.allSettled(Array.from({ length: Math.min(limit, lanes.length) }, work))) {
      if (ended.status === "rejected") throw ended.reason;
    }
    return failures.find((failure) => failure);
  }

  #note(path: string, change: Partial<Entry>): void {
    const entry = { ...this.#journal.entry(path), ...change };
    this.#journal.set(entry);
    this.#options.onEvent?.({ kind: "action", entry, earlier: false });
  }
}
