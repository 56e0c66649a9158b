import { join } from "node:path";
import { pipelineFolder } from "../checkpoint/folder.ts";
import { rethrowTooNew } from "../data/stored.ts";
import type { Program, ProgramOptions } from "../runtime/options.ts";
import { loadPipeline } from "../runtime/program.ts";
import { settle } from "../runtime/settings.ts";
import { rowsFile, type Spool } from "../spool/spool.ts";
import { type ActionState, type Entry, type Pages, readJournal } from "../workflow/journal.ts";

/** What the journal keeps of a stage. */
export type StageNote = {
  readonly fingerprint: string;
  readonly spool: Spool;
  readonly rows?: number;
  readonly deadLetters?: number;
  readonly bytes?: number;
};

export interface StageStatus extends Partial<Omit<StageNote, "spool">> {
  /** The last stage has the ids of all `to` steps. */
  readonly step: string;
  /** A stage that was killed shows as running. */
  readonly state: ActionState;
  /** The file of its rows. */
  readonly spool?: string;
  readonly milliseconds?: number;
  readonly error?: string;
}

export const noteOf = (entry: Entry | undefined) => entry?.note as StageNote | undefined;

export function stagedFolder(state: string | undefined, pipeline: string): string {
  return join(pipelineFolder(settle({ state }).state, pipeline), "staged");
}

/** The ledger alone says what has taken effect, so a damaged journal costs only its spools. */
export function stagedPages(folder: string): Pages | undefined {
  try {
    return readJournal(folder);
  } catch (error) {
    rethrowTooNew(error);
    return undefined;
  }
}

export function stageStatus(entry: Entry): StageStatus {
  const { path: step, state, milliseconds, failure } = entry;
  const note = noteOf(entry);
  return { step, state, ...note, spool: note && rowsFile(note.spool), milliseconds, error: failure?.message };
}

/** See `stagedStatus` in `api.ts`. */
export async function stagedStatus(program: Program, options: ProgramOptions = {}) {
  const name = options.name ?? (await loadPipeline(program)).name;
  const pages = stagedPages(stagedFolder(options.state, name));
  return pages && { startedAt: pages.startedAt, stages: pages.entries.map(stageStatus) };
}
