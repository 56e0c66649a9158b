import { badOption, OnceflowError } from "../data/errors.ts";
import type { Pipeline, Plan } from "../plan/plan.ts";
import { approach } from "../runtime/approach.ts";
import { Attempt } from "../runtime/attempt.ts";
import { commandState } from "../runtime/commands.ts";
import { system } from "../runtime/environment.ts";
import type { Outcome, RunEvent } from "../runtime/events.ts";
import type { RunOptions } from "../runtime/options.ts";
import { run } from "../runtime/run.ts";
import { NOTHING } from "../runtime/run-state.ts";
import { type LedgerEntry, ledgerMoved, type Segment } from "../sinks/ledger.ts";
import { UNCUT } from "../spool/cut.ts";
import { playing } from "../spool/playing.ts";
import { newSpool, record, sweep } from "../spool/record.ts";
import type { Cursor, Spool } from "../spool/spool.ts";
import { ONCE, type Task, type TaskContext } from "../workflow/action.ts";
import { requireDone } from "../workflow/outcome.ts";
import { type Books, SPOOLS_STALE } from "./books.ts";
import type { Stage, Stages } from "./stages.ts";
import type { StageNote } from "./status.ts";

/** What all stages of one pass through a staged run share. */
export interface Pass {
  readonly plan: Plan;
  readonly stages: Stages;
  readonly books: Books;
  /** For new spools. */
  readonly folder: string;
  /** The ledger's entry that the stages start from, and how far that is into the spools. */
  readonly entry: LedgerEntry | undefined;
  readonly cursor: Cursor;
  readonly options: RunOptions;
  /** Is told how each stage's run has ended. */
  ended(outcome: Outcome, last: boolean): void;
}

export const OUTGROWN = "SCHEMA_OUTGROWN";

/** A plan that has been made already, as a pipeline that runs on this thread. */
export function planned(plan: Plan): Pipeline {
  return { name: plan.name, plan: () => plan };
}

/** The state that the ledger holds for these steps. The lead is connected to only for as long as that takes. */
async function* stateOf(pass: Pass, steps: ReadonlySet<string>, signal: AbortSignal): AsyncIterable<Segment> {
  const { plan, entry, options } = pass;
  if (!entry?.checkpoint) return;
  const attempt = new Attempt(system.clock, () => undefined);
  const abort = () => attempt.fail(signal.reason);
  signal.addEventListener("abort", abort);
  try {
    const { lead } = await approach(attempt, commandState(planned(plan), options, true));
    if (lead.entry?.snapshot !== entry.snapshot) throw new OnceflowError("fatal", SPOOLS_STALE, ledgerMoved().message);
    for await (const segment of lead.ledger.segments(entry.snapshot)) if (steps.has(segment.step)) yield segment;
  } finally {
    signal.removeEventListener("abort", abort);
    await attempt.close();
  }
}

async function spoolStep(pass: Pass, { step, fingerprint }: Stage, { signal, note, keep, emit }: TaskContext) {
  const { plan, books, entry, cursor, folder } = pass;
  const { ledger, state, name, params, ...options } = pass.options;
  const { spools } = books;
  const attempt = (spool: Spool) => {
    keep({ fingerprint, spool } satisfies StageNote);
    return record(plan, spool, {
      spools,
      start: {
        cursor,
        positions: entry?.positions ?? {},
        totals: entry?.totals ?? NOTHING,
        segments: (steps, signal) => stateOf(pass, steps, signal),
      },
      async prepare(_, found) {
        if (books.learn(found)) throw new OnceflowError("fatal", OUTGROWN, "Records need a wider schema.");
      },
      run: { ...options, signal, onEvent: (event) => isShown(event) && emit(countedOnce(event, pass, step)) },
    });
  };
  const earlier = (note as StageNote | undefined)?.spool;
  let spool = earlier ?? newSpool(plan, step, folder, spools);
  let outcome = await attempt(spool);
  // What cannot go on from the middle of its spool may still be read anew, from where the ledger is.
  if (outcome.kind === "conflict") {
    await sweep(spool.folder, spools);
    spool = newSpool(plan, step, folder, spools);
    outcome = await attempt(spool);
  }
  pass.ended(outcome, false);
  requireDone(outcome, signal);
  const { rows, refused, bytes } = outcome.spooled;
  keep({ fingerprint, spool, rows, deadLetters: refused, bytes } satisfies StageNote);
}

/** The checkpoints of a stage that only spools commit nothing. */
function isShown({ kind }: RunEvent): boolean {
  return kind !== "checkpoint" && kind !== "phase";
}

/** A step's rows count in the stage that runs it, and not where its spool is played. Dead letters count in the last. */
function countedOnce(event: RunEvent, { stages }: Pass, spooling?: string): RunEvent {
  if (event.kind !== "flow") return event;
  const steps = event.steps.map((flow) => {
    const played = flow.id !== spooling && stages.spooling.some(({ step }) => step === flow.id);
    const own = played ? { ...flow, taken: 0, given: flow.given.map(() => 0), busy: 0 } : flow;
    return spooling === undefined ? own : { ...own, refused: 0 };
  });
  return { ...event, steps };
}

async function writeTargets(pass: Pass, { signal, emit }: TaskContext): Promise<void> {
  const { plan, books, options } = pass;
  const played = playing(plan, { spools: books.spools, ends: pass.stages.ends, bookmarks: books });
  const onEvent = (event: RunEvent) => emit(countedOnce(event, pass));
  const outcome = await run(planned(played), { ...options, ...UNCUT, signal, onEvent });
  pass.ended(outcome, true);
  requireDone(outcome, signal);
}

/** The workflow of a staged run. */
export function actionsOf(pass: Pass): Task[] {
  const { spooling, sinks } = pass.stages;
  if (pass.options.debug) {
    throw badOption("A staged run has no debugger. Debug the pipeline in a plain run.");
  }
  return [
    ...spooling.map(
      (stage): Task => ({ ...ONCE, name: stage.step, run: (context) => spoolStep(pass, stage, context) }),
    ),
    { ...ONCE, name: sinks.join(", "), run: (context) => writeTargets(pass, context) },
  ];
}
