import type { StatusKind } from "./options.ts";

const REFUSED = [400, 413, 422];
/** With an `Idempotency-Key`, 409 says that the first request of that key is still being worked on. */
const PASSING = [408, 409, 425, 429];
const NEVER_WORKS = [501, 505];
const QUOTED_CHARACTERS = 200;

export function kindOf(status: number): StatusKind {
  if (status >= 200 && status < 300) return "accepted";
  if (REFUSED.includes(status)) return "refused";
  return PASSING.includes(status) || (status >= 500 && !NEVER_WORKS.includes(status)) ? "passing" : "fatal";
}

export function adviceFor(status: number): string {
  if (status >= 300 && status < 400)
    return "No redirect is followed, since credentials would go along. Give the final URL.";
  return status === 401 || status === 403 ? "Check the credentials." : "Check the URL and the method.";
}

/**
 * The start of an answer, on one line. A receiver may echo a secret in any escaping, so each word of a secret is
 * hidden by itself.
 */
export function excerpt(body: string, secrets: readonly string[]): string {
  const words = secrets.flatMap((secret) => secret.match(/[\p{L}\p{N}]{3,}/gu) ?? []);
  const pattern = words.sort((a, b) => b.length - a.length).join("|");
  const hidden = pattern ? body.replace(new RegExp(pattern, "giu"), "***") : body;
  const line = hidden.replace(/[\p{C}\s]+/gu, " ").trim();
  return [...line].slice(0, QUOTED_CHARACTERS).join("");
}
