import { mkdir, stat } from "node:fs/promises";
import { dirname } from "node:path";

const codeOf = (error: unknown) => (error as NodeJS.ErrnoException).code;

/** The errors of a folder that no wait will mend. */
export function isUnusable(error: unknown): boolean {
  return /^E(ACCES|PERM|ROFS|NOTDIR|EXIST|NAMETOOLONG|LOOP)$/.test(codeOf(error) ?? "");
}

async function makeOne(path: string, mode?: number): Promise<string | undefined> {
  try {
    await mkdir(path, { mode });
    return path;
  } catch (error) {
    if ((await stat(path).catch(() => undefined))?.isDirectory()) return undefined;
    throw error;
  }
}

/**
 * Makes a folder with its parents, and gives the first that was missing. Node's recursive `mkdir` tries for ever where
 * a file system answers ENOENT below a folder that exists, as /proc does.
 */
export async function makeFolder(path: string, mode?: number): Promise<string | undefined> {
  const parent = dirname(path);
  try {
    return await makeOne(path, mode);
  } catch (error) {
    if (codeOf(error) !== "ENOENT" || parent === path) throw error;
  }
  const first = await makeFolder(parent, mode);
  const made = await makeOne(path, mode).catch(async (error) => {
    if (codeOf(error) !== "ENOENT") throw error;
    // A parent that has been removed meanwhile is reported as missing.
    await stat(parent);
    throw Object.assign(error, { code: "EPERM", message: `no folder can be made in ${parent}` });
  });
  return first ?? made;
}
