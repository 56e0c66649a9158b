import { classify } from "../data/errors.ts";
import { decideRetry } from "../recovery/retry.ts";
import { Attempt } from "./attempt.ts";
import { abortable, sleep } from "./clock.ts";
import { Dataflow } from "./dataflow.ts";
import { type Environment, system } from "./environment.ts";
import type { Ending, Outcome } from "./events.ts";
import type { Program, RunOptions } from "./options.ts";
import type { Vigil } from "./probes/vigil.ts";
import { NOTHING, RunState } from "./run-state.ts";
import { settle } from "./settings.ts";
import { start } from "./start.ts";

const NEVER = new AbortController().signal;

function tryOnce(
  state: RunState,
  vigil: Vigil | undefined,
): Promise<Ending | { readonly kind: "outgrown" } | { readonly kind: "outdated" }> {
  const { signal = NEVER, onEvent } = state.settings;
  const attempt = new Attempt(state.environment.clock, (event) => onEvent?.(event));
  return attempt.run(async () => {
    // Until reading begins there is nothing to take a last checkpoint of.
    const started = await abortable(signal, start(attempt, state));
    if (started.kind !== "started") return started;
    vigil?.reading(started);
    return { kind: await new Dataflow(attempt, state, started).run() };
  });
}

async function keepTrying(state: RunState, vigil?: Vigil): Promise<Ending> {
  const { clock, random } = state.environment;
  const { signal = NEVER, onEvent, connectTimeout } = state.settings;
  while (!signal.aborted) {
    try {
      const ending = await tryOnce(state, vigil);
      if (ending.kind === "outdated") continue;
      if (ending.kind !== "outgrown") return ending;
      state.replan();
    } catch (thrown) {
      if (signal.aborted && thrown === signal.reason) break;
      const error = classify(thrown);
      const unreachedFor = state.unreachedFor(error);
      const retry = decideRetry({ error, failures: ++state.failures, unreachedFor, connectTimeout, jitter: random() });
      state.troubled(error, retry.kind === "retry");
      if (retry.kind === "fail") return { kind: "failed", error: retry.error };
      onEvent?.({ kind: "recovering", error, delay: retry.delay });
      vigil?.begin();
      await sleep(clock, retry.delay, signal);
    }
  }
  return { kind: "stopped" };
}

async function keepTryingObserved(state: RunState): Promise<Ending> {
  const vigil = new (await import("./probes/vigil.ts")).Vigil(state);
  return keepTrying(state, vigil).finally(() => vigil.end());
}

/** `run`, with the clock, disk and workers given. For `guest`, see `RunState`. */
export async function runIn(
  environment: Environment,
  program: Program,
  options: RunOptions,
  guest = false,
): Promise<Outcome> {
  try {
    const state = new RunState(program, settle(options), environment, guest);
    const work = () => (options.observe || options.debug ? keepTryingObserved(state) : keepTrying(state));
    const ending = options.debug?.engine.during(work) ?? work();
    return { ...(await ending), ...state.summary };
  } catch (error) {
    return { kind: "failed", error: classify(error), pipeline: options.name ?? "", committed: NOTHING, reasons: [] };
  }
}

/**
 * Runs a pipeline until its input ends, `signal` is aborted or it must stop. It resumes from the ledger, and
 * recovers from passing errors by itself. It never rejects: the outcome says how it ended.
 */
export function run(program: Program, options: RunOptions = {}): Promise<Outcome> {
  return runIn(system, program, options);
}
