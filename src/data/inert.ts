/** Control characters, which move the cursor or start an escape, and marks that reorder or break a line. */
const ACTIVE = /[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu;

/** One UTF-16 unit as JSON escapes it. */
export const escapedUnit = (unit: string) => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;

/** Spells active characters as JSON does, so JSON stays valid. Line feeds are kept. */
export function inert(text: string): string {
  return text.replace(ACTIVE, (mark) => (mark === "\n" ? mark : escapedUnit(mark)));
}
