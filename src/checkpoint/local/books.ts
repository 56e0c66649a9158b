import { existsSync } from "node:fs";
import { copyFile, link, mkdtemp, readdir, rm, stat } from "node:fs/promises";
import { join } from "node:path";
import { messageOf, OnceflowError } from "../../data/errors.ts";
import { makeFolder } from "../../data/folders.ts";
import { type Queue, queue } from "../../data/queue.ts";
import { failure, type Level, openLevel } from "../level-disk.ts";

/** The store of a ledger that this process holds. Its sessions share it, since LevelDB locks out its own process too. */
interface Holding {
  readonly level: Promise<Level | undefined>;
  users: number;
  readonly changes: Queue;
  /** LevelDB would write on behind half a record in its log, and lose all of that when it is next opened. */
  broken?: OnceflowError;
}

const holdings = new Map<string, Holding>();
const closings = new Map<string, Promise<unknown>>();
const VIEW_TRIES = 20;

/** What changes whenever LevelDB adds or removes a file. */
async function layoutOf(path: string): Promise<string> {
  const names = (await readdir(path)).sort();
  const manifests = names.filter((name) => name.startsWith("MANIFEST"));
  return JSON.stringify([names, await Promise.all(manifests.map(async (name) => (await stat(join(path, name))).size))]);
}

/** Tables never change, so they are linked. A log that is copied in mid-write reads as after a crash. */
async function copyStore(from: string, to: string): Promise<boolean> {
  try {
    const before = await layoutOf(from);
    for (const name of await readdir(from)) {
      if (name !== "LOCK") await (name.endsWith(".ldb") ? link : copyFile)(join(from, name), join(to, name));
    }
    return before === (await layoutOf(from));
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ENOENT") return false;
    throw error;
  }
}

/**
 * One session's way to the LevelDB of a ledger in the state folder. Its lock is the fence: while another process
 * holds that, reads come from a copy, and changes are passing errors.
 */
export class Books {
  readonly folder: string;
  readonly #path: string;
  #holding: Holding | undefined;
  #view: Level | undefined;
  readonly #viewings = queue();
  #closed = false;

  constructor(folder: string) {
    this.folder = folder;
    this.#path = join(folder, "store");
  }

  /** Gives `none`, and creates nothing, if there is no store. */
  async read<T>(none: T, work: (level: Level) => Promise<T>): Promise<T> {
    if (!this.#holding && !existsSync(this.#path)) return none;
    try {
      const level = await this.#hold().level;
      if (level) return await work(level);
      return await this.#viewings(async () => {
        this.#requireOpen();
        this.#view ??= await this.#copy();
        return work(this.#view);
      });
    } catch (error) {
      throw this.failure(error);
    }
  }

  /** Drops the copy, so that the next read has what the other process has stored since. */
  refresh(): Promise<void> {
    return this.#viewings(async () => {
      const view = this.#view;
      this.#view = undefined;
      await view?.close();
      if (view) await rm(view.location, { recursive: true, force: true });
    });
  }

  /** Runs alone among the changes to this store. */
  async change<T>(work: (level: Level) => Promise<T>): Promise<T> {
    const holding = this.#hold();
    const done = holding.changes(async () => {
      const level = await holding.level;
      if (holding.broken) throw holding.broken;
      if (level) {
        return work(level).catch((error) => {
          if (error.code === "LEVEL_IO_ERROR") holding.broken = this.failure(error);
          throw error;
        });
      }
      const what = `Another copy of the pipeline is running, and holds its ledger in ${this.folder}.`;
      throw new OnceflowError("passing", "LEDGER_LOCKED", `${what} Only one can: stop that one first.`);
    });
    return done.catch((error) => Promise.reject(this.failure(error)));
  }

  failure(error: unknown): OnceflowError {
    if (error instanceof OnceflowError) return error;
    const { code, cause = error } = error as NodeJS.ErrnoException;
    // To LevelDB, a store that names a file which is not there is an error of I/O.
    const lacksFile = code === "LEVEL_DATABASE_NOT_OPEN" && /^IO error.*No such file/s.test(messageOf(cause));
    const corrupt = (cause as NodeJS.ErrnoException).code === "LEVEL_CORRUPTION";
    return lacksFile || corrupt ? this.damaged(messageOf(cause)) : failure(this.folder, error);
  }

  damaged(how: string): OnceflowError {
    const advice =
      "Restore the folder from a backup. If you delete it instead, the next run says what that would double.";
    return new OnceflowError("fatal", "LEDGER_DAMAGED", `The ledger in ${this.folder} is damaged (${how}). ${advice}`);
  }

  async close(): Promise<void> {
    const holding = this.#holding;
    if (this.#closed) return;
    this.#closed = true;
    if (holding && --holding.users === 0) {
      if (holdings.get(this.#path) === holding) holdings.delete(this.#path);
      const closing = holding.changes(async () => (await holding.level)?.close()).catch(() => undefined);
      closings.set(this.#path, closing);
      await closing;
      if (closings.get(this.#path) === closing) closings.delete(this.#path);
    }
    await this.refresh();
  }

  #requireOpen(): void {
    if (this.#closed) throw new OnceflowError("passing", "GIVEN_UP", "The ledger was closed.");
  }

  #hold(): Holding {
    this.#requireOpen();
    if (this.#holding) return this.#holding;
    const holding = holdings.get(this.#path) ?? { level: this.#open(), users: 0, changes: queue() };
    holdings.set(this.#path, holding);
    // The next session must try again, whoever still uses this one.
    const forget = () => holdings.get(this.#path) === holding && holdings.delete(this.#path);
    holding.level.then((level) => level ?? forget(), forget);
    holding.users++;
    this.#holding = holding;
    return holding;
  }

  async #open(): Promise<Level | undefined> {
    await closings.get(this.#path);
    await makeFolder(this.folder, 0o700);
    return openLevel(this.#path);
  }

  async #copy(): Promise<Level> {
    for (let tries = 0; tries < VIEW_TRIES; tries++) {
      const path = await mkdtemp(join(this.folder, "view-"));
      let level: Level | undefined;
      try {
        if (await copyStore(this.#path, path)) level = await openLevel(path);
        if (level) return level;
      } finally {
        if (!level) await rm(path, { recursive: true, force: true });
      }
    }
    throw new Error("a running copy changes it too often for it to be read");
  }
}
