import { type BigIntStats, existsSync, readdirSync, statSync } from "node:fs";
import { basename, dirname, join, posix, relative, sep } from "node:path";
import { globSync, isDynamicPattern } from "tinyglobby";
import { messageOf, OnceflowError } from "../../data/errors.ts";
import { Digest } from "./digest.ts";

/** A file as it was at one moment. */
export interface Found {
  /** Below the root, with forward slashes. */
  readonly name: string;
  readonly path: string;
  readonly inode: string;
  readonly size: number;
  readonly modified: bigint;
  /** In milliseconds since 1970. Unlike `modified`, no program can set it back. */
  readonly changed: number;
  /** Changes with every write and every rename. */
  readonly stamp: string;
}

export interface Place {
  readonly root: string;
  /** Below the root. */
  readonly pattern: string;
  /** The pattern is one file's name. */
  readonly single: boolean;
}

export function isMissing(error: unknown): boolean {
  return ["ENOENT", "ENOTDIR"].includes((error as NodeJS.ErrnoException).code ?? "");
}

export function unreadable(error: unknown): unknown {
  const { code = "", syscall } = error as NodeJS.ErrnoException;
  if (!syscall) return error;
  const passing = ["EIO", "ESTALE", "EMFILE", "ENFILE", "EAGAIN", "ETIMEDOUT"].includes(code);
  const advice = passing ? "" : " Make it readable, or leave it out with a glob.";
  const message = `Cannot read the input: ${messageOf(error)}.${advice}`;
  return new OnceflowError(passing ? "passing" : "fatal", "FILE_UNREADABLE", message, { cause: error });
}

/** A name that exists is taken as it is, whatever brackets or stars it holds. */
export function placeOf(path: string): Place {
  const stats = existsSync(path) ? statSync(path) : undefined;
  if (stats?.isDirectory()) return { root: path, pattern: "**", single: false };
  if (stats && !stats.isFile()) {
    const message = `${path} is a pipe or a device, which cannot be read again after a crash. Save its content to a file.`;
    throw new OnceflowError("usage", "FILE_NOT_REGULAR", message);
  }
  let root = dirname(path);
  while (!existsSync(root) && dirname(root) !== root) root = dirname(root);
  const parts = relative(root, path).split(sep);
  const fixed = stats ? -1 : parts.findIndex((part) => isDynamicPattern(part));
  if (fixed < 0) return { root: dirname(path), pattern: basename(path), single: true };
  return { root: join(root, ...parts.slice(0, fixed)), pattern: parts.slice(fixed).join("/"), single: false };
}

export function foundOf(name: string, path: string, { dev, ino, size, mtimeNs, ctimeNs, ctimeMs }: BigIntStats): Found {
  const stamp = new Digest().take(Buffer.from(`${ino} ${size} ${mtimeNs} ${ctimeNs}`)).hash;
  return { name, path, inode: `${dev}:${ino}`, size: Number(size), modified: mtimeNs, changed: Number(ctimeMs), stamp };
}

/** Those of the names that are regular files now. */
export function find(root: string, names: readonly string[]): Found[] {
  return names.flatMap((name) => {
    try {
      const path = join(root, name);
      const stats = statSync(path, { bigint: true });
      return stats.isFile() ? foundOf(name, path, stats) : [];
    } catch (error) {
      if (isMissing(error)) return [];
      throw error;
    }
  });
}

export function namesAt({ root, pattern, single }: Place): string[] {
  if (single) return [pattern];
  let failure: unknown;
  // The library passes over a folder that it cannot read, and its files would be left out unseen.
  const watched = ((...args: Parameters<typeof readdirSync>) => {
    try {
      return readdirSync(...args);
    } catch (error) {
      if (!isMissing(error)) failure = error;
      throw error;
    }
  }) as typeof readdirSync;
  const names = globSync(pattern, { cwd: root, expandDirectories: false, fs: { readdirSync: watched } });
  if (failure) throw failure;
  return names;
}

/** All names in the folders of the given ones. */
export function namesBeside(root: string, names: Iterable<string>): string[] {
  const folders = [...new Set([...names].map((name) => posix.dirname(name)))];
  return folders
    .filter((folder) => existsSync(join(root, folder)))
    .flatMap((folder) => readdirSync(join(root, folder)).map((name) => posix.join(folder, name)));
}
