export const STRING = /"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'/g;

/** A pattern that also matches strings, so that what they hold is never taken for it. */
const outsideStrings = (pattern: string) => new RegExp(`${pattern}|${STRING.source}`, "g");

const COMMENT = outsideStrings(String.raw`//.*|/\*[^]*?\*/`);
const BRACE = outsideStrings(String.raw`\bfeatures\s*=\s*\{|=\s*\{|[{}]`);
const DEFAULT = outsideStrings(String.raw`([[,]\s*default\s*=\s*)((?:(?:${STRING.source})\s*)+|[\w.+-]+)`);

/** Keeps the line numbers that the parser reports. */
const blank = (text: string) => text.replace(/[^\n]+/g, " ");

/** Options in braces say nothing about the encoding, and the parser rejects many, such as Kafka Connect's. */
function withoutBracedOptions(text: string): string {
  let kept = "";
  let from = 0;
  let depth = 0;
  for (const { 0: token, index } of text.matchAll(BRACE)) {
    if (depth === 0 && token.startsWith("=")) {
      kept += `${text.slice(from, index)}= 0`;
      from = index;
      depth = 1;
    } else if (depth > 0 && token.endsWith("{")) depth++;
    else if (depth > 0 && token === "}" && --depth === 0) {
      kept += blank(text.slice(from, index));
      from = index + 1;
    }
  }
  return kept + text.slice(from);
}

/**
 * A schema as the parser can take it. Each default is replaced by its place in `literals`, since the parser would round
 * a long one, and drop the escapes in a string.
 */
export function prepareSource(source: string): { readonly text: string; readonly literals: readonly string[] } {
  const literals: string[] = [];
  const bare = source.replace(COMMENT, (token) => (token.startsWith("/") ? blank(token) : token));
  const text = withoutBracedOptions(bare).replace(DEFAULT, (token, option?: string, literal?: string) =>
    option ? `${option}${literals.push(literal as string) - 1}` : token,
  );
  return { text, literals };
}
