import { open, readFile } from "node:fs/promises";
import { messageOf, OnceflowError } from "../../data/errors.ts";
import { isUnusable } from "../../data/folders.ts";
import { fromCheckedJson, toCheckedJson } from "../../data/stored.ts";

/** How many files are open at once. Disks and journals serve several syncs together. */
const AT_ONCE = 16;

/** A path that is gone may be one that another copy has taken over, which a recovery finds out. */
const PASSING = /^E(NOSPC|DQUOT|IO|MFILE|NFILE|NOMEM|AGAIN|BUSY|STALE|TIMEDOUT|NOTCONN|NOENT|NOTEMPTY)$/;

const codeOf = (error: unknown) => (error as NodeJS.ErrnoException).code ?? "";

/** Gives the errors of work in a folder their kind. */
export async function inFolder<T>(root: string, work: () => Promise<T>): Promise<T> {
  try {
    return await work();
  } catch (cause) {
    if (!(cause as NodeJS.ErrnoException).syscall) throw cause;
    const code = codeOf(cause);
    if (code === "ENOSPC" || code === "EDQUOT") {
      const message = `The disk that holds ${root} is full. The run goes on once there is room.`;
      throw new OnceflowError("passing", "FOLDER_FULL", message, { cause });
    }
    const remedy = isUnusable(cause) ? " Name a folder that this user can write to." : "";
    const advice = code === "EXDEV" ? " Its tables must be on the same file system as it." : remedy;
    const message = `Cannot write to the folder ${root}: ${messageOf(cause)}.${advice}`;
    throw new OnceflowError(PASSING.test(code) ? "passing" : "fatal", "FOLDER_FAILED", message, { cause });
  }
}

/** Undefined if the path does not exist. */
export function unlessMissing<T>(result: Promise<T>): Promise<T | undefined> {
  return result.catch((error) => (codeOf(error) === "ENOENT" ? undefined : Promise.reject(error)));
}

export async function readJson<T>(path: string): Promise<T | undefined> {
  const text = await unlessMissing(readFile(path, "utf8"));
  if (text === undefined) return undefined;
  const stored = fromCheckedJson<{ value: T }>(text, `The file sink's record ${path}`);
  if (stored) return stored.value;
  const message = `${path} is damaged. Restore it, or remove its folder and run "onceflow resolve".`;
  throw new OnceflowError("fatal", "FOLDER_DAMAGED", message);
}

/** Writes a new file, and waits until its bytes are on the disk. */
export async function writeSynced(path: string, parts: readonly Uint8Array[]): Promise<void> {
  const file = await open(path, "wx");
  try {
    let { bytesWritten } = await file.writev(parts as Uint8Array[]);
    // A disk that fills up takes a part and reports nothing. Writing the rest brings the error out.
    for (const part of parts) {
      if (bytesWritten < part.length) await file.writeFile(part.subarray(bytesWritten));
      bytesWritten = Math.max(0, bytesWritten - part.length);
    }
    await file.sync();
  } finally {
    await file.close();
  }
}

export const jsonParts = (value: unknown) => [Buffer.from(toCheckedJson({ value }))];

/** Works on a few items at once. After a failure it starts no more, and throws once nothing is under way. */
export async function forEach<T>(items: Iterable<T>, signal: AbortSignal, work: (item: T) => Promise<unknown>) {
  const queue = items[Symbol.iterator]();
  const failures: unknown[] = [];
  const drain = async () => {
    for (let next = queue.next(); !next.done && failures.length === 0; next = queue.next()) {
      signal.throwIfAborted();
      await work(next.value);
    }
  };
  await Promise.all(Array.from({ length: AT_ONCE }, () => drain().catch((error) => failures.push(error))));
  if (failures.length > 0) throw failures[0];
}
