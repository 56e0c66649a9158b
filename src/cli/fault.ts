import { isAbsolute, relative, sep } from "node:path";
import { fileURLToPath } from "node:url";
import { messageOf } from "../data/errors.ts";
import { OWN_CODE } from "../runtime/own-code.ts";

const FRAME = /^\s+at (?:.*? \(|async )?(.+?):(\d+):\d+\)?$/gm;

export function isUsersFile(path: string): boolean {
  return isAbsolute(path) && !path.startsWith(fileURLToPath(OWN_CODE)) && !path.includes(`${sep}node_modules${sep}`);
}

/** The innermost line of the user's own code that an error or its causes passed through. Compiling moves columns. */
function locate(error: unknown): string | undefined {
  const seen = new Set<unknown>();
  for (let link = error; link instanceof Error && !seen.has(link); link = link.cause) {
    seen.add(link);
    for (const [, place, line] of link.stack?.matchAll(FRAME) ?? []) {
      const path = place.startsWith("file:") ? fileURLToPath(place) : place;
      if (isUsersFile(path)) return `${relative(process.cwd(), path)}:${line}`;
    }
  }
  return undefined;
}

/** An error's message, with a place in the user's code instead of a stack. */
export function explainError(error: unknown): string {
  const place = locate(error);
  const message = messageOf(error)
    .replace(/\nRequire stack:.*/s, "")
    .trim();
  return place === undefined ? message : `${message} (at ${place})`;
}
