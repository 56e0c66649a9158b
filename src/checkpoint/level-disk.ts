import { rm } from "node:fs/promises";
import { join } from "node:path";
import { ClassicLevel } from "classic-level";
import { messageOf, OnceflowError } from "../data/errors.ts";
import { isUnusable, makeFolder } from "../data/folders.ts";
import { type Disk, LEVEL_OPTIONS, type Write } from "./disk.ts";
import { pipelineFolder } from "./folder.ts";

export type Level = ClassicLevel<string, Uint8Array>;

/** Copies of one pipeline that may hold a store in one state folder at once. */
const MOST_COPIES = 64;

export function failure(folder: string, error: unknown): OnceflowError {
  const { cause = error } = error as Error;
  const what = `Cannot use the state folder ${folder}: ${messageOf(cause)}.`;
  return isUnusable(error)
    ? new OnceflowError("usage", "STATE_FOLDER_UNUSABLE", `${what} Name another with --state.`, { cause })
    : new OnceflowError("passing", "STATE_FOLDER_FAILED", what, { cause });
}

/** Undefined if another copy holds the lock. */
export async function openLevel(path: string): Promise<Level | undefined> {
  const level: Level = new ClassicLevel(path, { ...LEVEL_OPTIONS, valueEncoding: "view", writeBufferSize: 16 << 20 });
  try {
    await level.open();
    return level;
  } catch (error) {
    if ((error as { cause?: { code?: string } }).cause?.code === "LEVEL_LOCKED") return undefined;
    throw error;
  }
}

async function openEmpty(path: string): Promise<Level | undefined> {
  await rm(path, { recursive: true, force: true });
  return openLevel(path);
}

export function range(prefix: string) {
  return { gte: prefix, lt: `${prefix}\u{10ffff}` };
}

class LevelDisk implements Disk {
  readonly scratch: string;
  #level: Level;

  constructor(level: Level) {
    this.#level = level;
    this.scratch = `${level.location}-spill`;
  }

  get(key: string): Promise<Uint8Array | undefined> {
    return this.#level.get(key).catch(this.#fail);
  }

  async *entries(prefix: string): AsyncIterable<readonly [string, Uint8Array]> {
    try {
      yield* this.#level.iterator({ ...range(prefix), highWaterMarkBytes: 1 << 20 });
    } catch (error) {
      this.#fail(error);
    }
  }

  write(batch: Write[], sync: boolean): Promise<void> {
    return this.#level.batch(batch, { sync }).catch(this.#fail);
  }

  async wipe(): Promise<void> {
    await this.#level.close();
    const level = await openEmpty(this.#level.location).catch(this.#fail);
    this.#level = level ?? this.#fail(new Error("another copy took it"));
  }

  close(): Promise<void> {
    return this.#level.close();
  }

  readonly #fail = (error: unknown): never => {
    throw failure(this.#level.location, error);
  };
}

/** Opens the pipeline's store, or the next one beside it if a frozen copy holds the lock. */
export async function openDisk(state: string, pipeline: string): Promise<Disk> {
  const folder = pipelineFolder(state, pipeline);
  try {
    await makeFolder(folder, 0o700);
    for (let copy = 0; copy < MOST_COPIES; copy++) {
      const path = join(folder, `snapshots-${copy}`);
      // The lead has everything, so files that do not open are not worth repairing.
      const level = await openLevel(path).catch(() => openEmpty(path));
      if (!level) continue;
      const disk = new LevelDisk(level);
      await rm(disk.scratch, { recursive: true, force: true });
      return disk;
    }
    throw new Error(`${MOST_COPIES} other copies are using it`);
  } catch (error) {
    throw failure(state, error);
  }
}
