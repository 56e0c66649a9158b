import { closeSync, existsSync, fsyncSync, openSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { messageOf, OnceflowError } from "../data/errors.ts";
import { makeFolder } from "../data/folders.ts";
import { fromCheckedJson, toCheckedJson } from "../data/stored.ts";
import type { Json } from "../data/types.ts";
import type { Failure } from "./action.ts";

export type ActionState = "pending" | "running" | "completed" | "failed" | "skipped";

export interface Entry {
  readonly path: string;
  readonly state: ActionState;
  /** How many attempts have failed. */
  readonly failures: number;
  readonly key?: string;
  readonly failure?: Failure;
  readonly milliseconds?: number;
  readonly note?: Json;
}

/** One run of a workflow. */
export interface Pages {
  /** In ISO 8601. */
  readonly startedAt: string;
  readonly ended?: "completed" | "failed";
  readonly entries: readonly Entry[];
  readonly note?: Json;
}

const FILE = "journal.json";

export function pending(path: string): Entry {
  return { path, state: "pending", failures: 0 };
}

/** Undefined if there is none. It needs no lock, since the file is replaced whole. */
export function readJournal(folder: string): Pages | undefined {
  const path = join(folder, FILE);
  if (!existsSync(path)) return undefined;
  const what = `The journal ${path}`;
  const stored = fromCheckedJson<{ pages: Pages }>(readFileSync(path, "utf8"), what);
  if (stored) return stored.pages;
  const advice = 'Nothing tells which actions have run. To run them all again, use "onceflow clear --yes".';
  throw new OnceflowError("fatal", "JOURNAL_DAMAGED", `${what} is damaged. ${advice}`);
}

function flush(path: string): void {
  const file = openSync(path, "r");
  try {
    fsyncSync(file);
  } finally {
    closeSync(file);
  }
}

/** LevelDB's lock is the system's own, so a kill frees it. */
async function lock(folder: string, name: string): Promise<{ close(): Promise<void> }> {
  const { ClassicLevel } = await import("classic-level");
  try {
    await makeFolder(folder, 0o700);
    const level = new ClassicLevel(join(folder, "lock"));
    await level.open();
    return level;
  } catch (error) {
    const { cause = error } = error as Error;
    if ((cause as { code?: string }).code === "LEVEL_LOCKED") {
      throw new OnceflowError("fatal", "ALREADY_RUNNING", `${name} is running already, so nothing was done.`);
    }
    const message = `Cannot keep a journal in ${folder}: ${messageOf(cause)}. Name another folder with --state.`;
    throw new OnceflowError("usage", "STATE_FOLDER_UNUSABLE", message, { cause });
  }
}

/** What a run has done so far. Each change is on disk when its call returns. */
export class Journal {
  readonly #folder: string;
  #pages: Pages = { startedAt: "", entries: [] };

  private constructor(folder: string) {
    this.#folder = folder;
  }

  /** Does the work as the only holder of a journal. */
  static async holding<T>(folder: string, name: string, work: (journal: Journal) => Promise<T>): Promise<T> {
    const held = await lock(folder, name);
    try {
      return await work(new Journal(folder));
    } finally {
      await held.close();
    }
  }

  get pages(): Pages {
    return this.#pages;
  }

  /** Begins a run with these actions, or goes on with an earlier one. */
  begin(paths: readonly string[], earlier?: Pages): void {
    const known = new Map(earlier?.entries.map((entry) => [entry.path, entry]));
    this.write({
      startedAt: earlier?.startedAt ?? new Date().toISOString(),
      ended: undefined,
      note: earlier?.note,
      entries: paths.map((path) => known.get(path) ?? pending(path)),
    });
  }

  entry(path: string): Entry {
    return this.#pages.entries.find((entry) => entry.path === path) as Entry;
  }

  set(...entries: readonly Entry[]): void {
    const changed = new Map(entries.map((entry) => [entry.path, entry]));
    this.write({ entries: this.#pages.entries.map((entry) => changed.get(entry.path) ?? entry) });
  }

  write(change: Partial<Pages>): void {
    const pages = { ...this.#pages, ...change };
    const path = join(this.#folder, FILE);
    try {
      writeFileSync(`${path}.new`, toCheckedJson({ pages }));
      flush(`${path}.new`);
      renameSync(`${path}.new`, path);
      flush(this.#folder);
    } catch (cause) {
      throw new OnceflowError("fatal", "JOURNAL_FAILED", `Cannot write ${path}: ${messageOf(cause)}.`, { cause });
    }
    this.#pages = pages;
  }

  remove(): void {
    rmSync(join(this.#folder, FILE), { force: true });
  }
}
