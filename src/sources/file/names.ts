import { existsSync, realpathSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";

/** Absolute, with links followed in as much of the path as exists, which for a glob is its leading folders. */
export function realPath(given: string): string {
  const path = resolve(given);
  if (existsSync(path)) return realpathSync.native(path);
  return dirname(path) === path ? path : join(realPath(dirname(path)), basename(path));
}

const TEMPORARY =
  /(\.(te?mp|part|partial|filepart|crdownload|download|uploading|inprogress|swp|bak|orig)|\._COPYING_|[~#])$|(^|\/)_temporary\//i;

/** What uploaders call a file that is not whole yet, and editors a second copy of one. */
export function isTemporary(name: string): boolean {
  return TEMPORARY.test(name);
}

/** `app.log` for `app.log.1`, `app.log-20240501`, `app.log.2.gz`, `app.log.gz` and itself. */
export function unrotated(name: string): string {
  return name.replace(/\.gz$/, "").replace(/[._-]\d[\d._T-]*$/, "");
}

/** A few names for a message, which may be about thousands. */
export function someOf(names: readonly string[]): string {
  return names.slice(0, 3).join(", ") + (names.length > 3 ? ` and ${names.length - 3} more` : "");
}
