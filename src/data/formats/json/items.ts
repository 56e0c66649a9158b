import { OnceflowError } from "../../errors.ts";

/** The texts between the commas and colons of a valid array or object. */
function partsOf(text: string): string[] {
  const parts: string[] = [];
  let depth = 0;
  let start = 1;
  for (let at = 0; at < text.length; at++) {
    const char = text[at];
    if (char === '"') for (at++; text[at] !== '"'; ) at += text[at] === "\\" ? 2 : 1;
    else if (char === "[" || char === "{") depth++;
    else if (char === "]" || char === "}" ? --depth === 0 : depth === 1 && (char === "," || char === ":")) {
      parts.push(text.slice(start, at).trim());
      start = at + 1;
    }
  }
  return parts[0] === "" ? [] : parts;
}

/** The text of the value at a path of field names, as it was sent. `JSON.parse` would round a number. */
export function jsonText(text: string, ...path: readonly string[]): string | undefined {
  try {
    JSON.parse(text);
  } catch {
    // The parser's own message quotes the text, which may hold a secret.
    throw new OnceflowError("fatal", "BAD_VALUE", "The page is not JSON.");
  }
  let value: string | undefined = text.trim();
  for (const name of path) {
    const parts: string[] = value?.startsWith("{") ? partsOf(value) : [];
    value = parts.findLast((_, i) => i % 2 === 1 && JSON.parse(parts[i - 1]) === name);
  }
  return value;
}

/** The text of each item of the array at a path. Decoding a page as a whole would let one bad record stop the others. */
export function jsonItems(text: string, ...path: readonly string[]): string[] {
  const value = jsonText(text, ...path);
  if (value?.startsWith("[")) return partsOf(value);
  throw new OnceflowError("fatal", "BAD_VALUE", `The page has no array at ${path.join(".") || "its top"}.`);
}
