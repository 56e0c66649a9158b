import { endedReload } from "../recovery/reload.ts";
import { abortable } from "../runtime/clock.ts";
import { command } from "../runtime/commands.ts";
import type { RunEvent } from "../runtime/events.ts";
import type { Program } from "../runtime/options.ts";
import { run } from "../shards/front.ts";
import { clearStaged, runStaged } from "../staged/api.ts";
import type { TaskContext } from "./action.ts";
import { requireDone } from "./outcome.ts";
import { patiently } from "./patience.ts";
import type { PipelineOptions } from "./workflow.ts";

/** What the journal keeps of a pipeline. The counts are over all attempts that were not killed. */
export type PipelineNote = {
  /** This action has claimed the ledger, so any reload that it now shows as ended came after the action began. */
  readonly claimed: boolean;
  readonly rows: number;
  readonly deadLetters: number;
};

/**
 * A pipeline that is run again goes on from its ledger, and so takes effect once by itself. Only one that replaces its
 * tables would start over, so for that the ledger is asked first.
 */
export async function runPipeline(program: Program, own: PipelineOptions, context: TaskContext): Promise<void> {
  const { signal, emit } = context;
  const given = Object.entries({ ...context.defaults }).concat(Object.entries(own));
  const options: PipelineOptions = { until: "end", ...Object.fromEntries(given.filter(([, is]) => is !== undefined)) };
  let note = context.note as PipelineNote | undefined;
  const keep = (change: Partial<PipelineNote>) => {
    note = { claimed: false, rows: 0, deadLetters: 0, ...note, ...change };
    context.keep(note);
  };
  const replaced = () => command(program, options, async ({ lead }) => endedReload(lead.entry), true);
  const done = note?.claimed && (await patiently({ ...options, signal, emit }, () => abortable(signal, replaced())));
  // Spools that another run of the workflow has left would bring that night's input.
  if (options.staged && (done || !note)) await clearStaged(program, options);
  if (done) return;
  keep({});
  const onEvent = (event: RunEvent) => {
    if (event.kind === "phase" && event.phase === "claim" && event.edge === "after") keep({ claimed: true });
    emit(event);
  };
  const outcome = await (options.staged ? runStaged : run)(program, { ...options, signal, onEvent });
  const { rows, deadLetters } = note as PipelineNote;
  keep({ rows: rows + outcome.committed.rows, deadLetters: deadLetters + outcome.committed.deadLetters });
  requireDone(outcome, signal);
}
