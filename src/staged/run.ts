import { existsSync } from "node:fs";
import { join, resolve } from "node:path";
import { pipelineFolder } from "../checkpoint/folder.ts";
import { badOption, classify, OnceflowError } from "../data/errors.ts";
import type { Pipeline, Plan } from "../plan/plan.ts";
import { misfits } from "../recovery/claim.ts";
import { endedReload, reloadsOf } from "../recovery/reload.ts";
import { requireSameShards } from "../recovery/shards.ts";
import { startsOver, withoutReload } from "../recovery/start-over.ts";
import type { Approach } from "../runtime/approach.ts";
import { abortable } from "../runtime/clock.ts";
import { amend, command } from "../runtime/commands.ts";
import type { Ending, Outcome, RunEvent } from "../runtime/events.ts";
import type { Program, ProgramOptions, RunOptions } from "../runtime/options.ts";
import { loadPipeline, planOf } from "../runtime/program.ts";
import { NOTHING } from "../runtime/run-state.ts";
import { settle } from "../runtime/settings.ts";
import { tuneV8 } from "../runtime/tuning.ts";
import { UNCUT } from "../spool/cut.ts";
import { damagedSpool, type Spool } from "../spool/spool.ts";
import { type Entry, Journal, pending } from "../workflow/journal.ts";
import { patiently } from "../workflow/patience.ts";
import { Runner } from "../workflow/runner.ts";
import { actionsOf, OUTGROWN, planned } from "./actions.ts";
import { Books, SPOOLS_STALE } from "./books.ts";
import { fingerprintKey } from "./fingerprints.ts";
import { type Stages, stagesOf } from "./stages.ts";
import { type StageStatus, stagedFolder, stageStatus } from "./status.ts";

export interface StagedOptions extends RunOptions {
  /** The folder for spools. Default: the state folder. */
  readonly spool?: string;
  /** A stage's state has changed. `earlier`: an earlier run has completed it, so it is skipped. */
  readonly onStage?: (stage: StageStatus, earlier: boolean) => void;
}

interface Design {
  readonly plan: Plan;
  readonly stages: Stages;
  /** The end of any source closes all windows. */
  readonly drains: boolean;
}

/** How often one run makes a step's spool again, or starts over, before it gives up. */
const MOST_REPAIRS = 2;

function spoolFolder({ spool, state }: Pick<StagedOptions, "spool" | "state">, name: string): string {
  return resolve(join(pipelineFolder(spool ?? settle({ state }).state, name), "spools"));
}

class StagedRun {
  committed = NOTHING;
  reasons: Outcome["reasons"] = [];
  lead: Outcome["lead"];
  readonly #pipeline: Pipeline;
  readonly #options: StagedOptions & { readonly name: string; readonly signal: AbortSignal };
  readonly #journal: Journal;
  readonly #books: Books;
  readonly #repairs = new Map<string | undefined, number>();

  constructor(pipeline: Pipeline, options: StagedOptions & { readonly name: string }, journal: Journal) {
    const { state, name, signal = new AbortController().signal } = options;
    this.#pipeline = pipeline;
    this.#options = { ...options, signal };
    this.#journal = journal;
    this.#books = new Books(journal, stagedFolder(state, name), spoolFolder(options, name));
  }

  async run(): Promise<Ending> {
    let design = await this.#design();
    for (let damaged: Spool | undefined; ; ) {
      const ending = await this.#pass(design, damaged);
      if (ending.kind === "done") await this.#books.clear();
      if (ending.kind === "conflict" && startsOver(design.plan, ending.conflicts) && this.#mayRepair(undefined)) {
        await this.#dropReload(design.plan, ending.conflicts[0].what);
        continue;
      }
      if (ending.kind !== "failed") return ending;
      const { error } = ending;
      damaged = damagedSpool(error, this.#books.spools);
      if (error.code === OUTGROWN) design = await this.#design();
      else if (damaged || error.code === SPOOLS_STALE) {
        if (!this.#mayRepair(damaged?.step)) return ending;
        if (damaged) this.#notice(error.code, `The spool of ${damaged.step} is damaged, and is made again.`);
      } else return ending;
    }
  }

  #mayRepair(step: string | undefined): boolean {
    const repairs = (this.#repairs.get(step) ?? 0) + 1;
    this.#repairs.set(step, repairs);
    return repairs <= MOST_REPAIRS;
  }

  #dropReload(plan: Plan, why: string): Promise<void> {
    this.#notice("RELOAD_RESTARTED", `${why} The reload starts over.`);
    const drop = (found: Approach) => amend(found, (claim) => withoutReload(found.lead.entry, claim, why));
    return this.#patiently(() => command(planned(plan), this.#options, drop, true));
  }

  readonly #emit = (event: RunEvent): void => this.#options.onEvent?.(event);

  #notice(code: string, message: string): void {
    this.#emit({ kind: "notice", code, message });
  }

  #patiently<T>(work: () => Promise<T>): Promise<T> {
    const { signal, connectTimeout } = this.#options;
    return patiently({ signal, connectTimeout, emit: this.#emit }, () => abortable(signal, work()));
  }

  async #design(): Promise<Design> {
    const { name, state, params, signal, drain } = this.#options;
    const prepared = await this.#patiently(async () =>
      this.#pipeline.prepare ? this.#pipeline.prepare(params, this.#books.found, signal) : params,
    );
    const plan = { ...planOf(this.#pipeline, prepared, UNCUT), name };
    const drains = !!drain || plan.nodes.some((node) => node.kind === "sink" && node.target.reloads);
    return { plan, drains, stages: stagesOf(plan, drains, fingerprintKey(stagedFolder(state, name))) };
  }

  async #pass(design: Design, damaged: Spool | undefined): Promise<Ending> {
    const { plan, stages, drains } = design;
    const { onStage, onEvent, spool, ...options } = this.#options;
    const books = this.#books;
    const { entry, conflicts } = await this.#patiently(() =>
      command(
        planned(plan),
        options,
        async (found) => {
          reloadsOf(found);
          requireSameShards(found.lead.entry?.fingerprint, found.fingerprint);
          return { entry: found.lead.entry, conflicts: misfits(found.lead.entry, found.fingerprint) };
        },
        true,
      ),
    );
    if (books.hasReloaded(entry)) return { kind: "done" };
    if (conflicts.length > 0) return { kind: "conflict", conflicts };
    if (entry?.past?.rewound) {
      throw new OnceflowError(
        "usage",
        "STAGED_REWOUND",
        "After a rewind, run without --staged until it has caught up.",
      );
    }
    const { cursor, outdated } = await books.align(stages, entry, damaged);
    if (outdated)
      this.#notice(SPOOLS_STALE, "The ledger has changed since the spools were made, so all stages run again.");

    let ending: Ending | undefined;
    const actions = actionsOf({
      plan,
      stages,
      books,
      cursor,
      folder: spoolFolder(this.#options, plan.name),
      entry: endedReload(entry) ? undefined : entry,
      options: { ...options, drain: drains },
      ended: (outcome, last) => {
        ending = outcome;
        if (last) this.#count(outcome);
      },
    });
    const runner = new Runner({
      workflow: plan.name,
      journal: this.#journal,
      onEvent: (event) => {
        if (event.kind === "run") this.#emit(event.event);
        else if (event.kind === "action" && event.entry.state !== "skipped")
          onStage?.(stageStatus(event.entry), event.earlier);
      },
    });
    const failure = await runner.run(actions, options.signal);
    if (!failure) return { kind: "done" };
    // What follows a failed stage is not left out, only put off.
    const putOff = this.#journal.pages.entries.filter(({ state }) => state === "skipped");
    this.#journal.set(...putOff.map(({ path }): Entry => pending(path)));
    if (ending && ending.kind !== "done") return ending;
    return { kind: "failed", error: new OnceflowError("fatal", "STAGE_FAILED", failure.message) };
  }

  #count({ committed: { records, rows, deadLetters }, reasons, lead }: Outcome): void {
    this.lead = lead;
    const before = this.committed;
    this.committed = {
      records: before.records + records,
      rows: before.rows + rows,
      deadLetters: before.deadLetters + deadLetters,
    };
    if (reasons.length > 0) this.reasons = reasons;
  }
}

/** See `runStaged` in `api.ts`. */
export async function runStaged(program: Program, options: StagedOptions = {}): Promise<Outcome> {
  tuneV8();
  let name = options.name ?? "";
  let staged: StagedRun | undefined;
  const ending = await (async () => {
    settle(options);
    if (options.shards !== undefined) {
      throw badOption("A staged run has one thread, and so no shards.");
    }
    const pipeline = await loadPipeline(program);
    name = options.name ?? pipeline.name;
    return Journal.holding(stagedFolder(options.state, name), `A staged run of ${name}`, (journal) => {
      staged = new StagedRun(pipeline, { ...options, name }, journal);
      return staged.run();
    });
  })().catch((error): Ending => {
    const stopped = options.signal?.aborted && error === options.signal.reason;
    return stopped ? { kind: "stopped" } : { kind: "failed", error: classify(error) };
  });
  const { lead, committed = NOTHING, reasons = [] } = staged ?? {};
  return { ...ending, pipeline: name, lead, committed, reasons };
}

/** See `clearStaged` in `api.ts`. */
export async function clearStaged(
  program: Program,
  options: ProgramOptions & Pick<StagedOptions, "spool"> = {},
): Promise<boolean> {
  const name = options.name ?? (await loadPipeline(program)).name;
  const folder = stagedFolder(options.state, name);
  if (!existsSync(folder)) return false;
  return Journal.holding(folder, `A staged run of ${name}`, (journal) =>
    new Books(journal, folder, spoolFolder(options, name)).clear(),
  );
}
