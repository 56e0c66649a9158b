import { extname } from "node:path";

/** `src` or `dist`. The build moves modules into `dist/chunks`, which is as deep as this folder. */
export const OWN_CODE = new URL("..", import.meta.url);

/** One of the entries in `bundle.ts`, such as `cli/main`. */
export function ownModule(entry: string): URL {
  return new URL(`${entry}${extname(import.meta.url)}`, OWN_CODE);
}
