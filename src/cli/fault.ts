import { dirname, isAbsolute, relative, sep } from "node:path";
import { fileURLToPath } from "node:url";
import { messageOf } from "../data/errors.ts";

const OWN_CODE = dirname(dirname(fileURLToPath(import.meta.url))) + sep;
const FRAME = /^\s+at (?:.*? \(|async )?(.+?):(\d+:\d+)\)?$/gm;

/** The innermost place in the user's own code that an error or one of its causes passed through. */
function locate(error: unknown): string | undefined {
  const seen = new Set<unknown>();
  for (let link = error; link instanceof Error && !seen.has(link); link = link.cause) {
    seen.add(link);
    for (const [, place, lineAndColumn] of link.stack?.matchAll(FRAME) ?? []) {
      const path = place.startsWith("file:") ? fileURLToPath(place) : place;
      if (isAbsolute(path) && !path.startsWith(OWN_CODE) && !path.includes(`${sep}node_modules${sep}`)) {
        return `${relative(process.cwd(), path)}:${lineAndColumn}`;
      }
    }
  }
  return undefined;
}

/** An error's message, with a place in the user's code instead of a stack. */
export function explainError(error: unknown): string {
  const place = locate(error);
  const message = messageOf(error).trim();
  return place === undefined ? message : `${message} (at ${place})`;
}
