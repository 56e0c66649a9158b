export type Mark = "." | ",";

/** What is known of the way that a file writes numbers. */
export interface Notation {
  /** As the user said, or else as the file's first rows show. */
  readonly mark: Mark | undefined;
  readonly said: boolean;
  /** Semicolons are what spreadsheets put between fields where the comma is the decimal mark. */
  readonly semicolons: boolean;
}

const NUMERALS = {
  ".": /^([+-]?)(\d+|[1-9]\d{0,2}([,' \u00a0\u202f\u2019])\d{3}(?:\3\d{3})*)(?:\.(\d+))?([eE][+-]?\d+)?$/,
  ",": /^([+-]?)(\d+|[1-9]\d{0,2}([.' \u00a0\u202f\u2019])\d{3}(?:\3\d{3})*)(?:,(\d+))?([eE][+-]?\d+)?$/,
};

/** A number in the plain spelling, and whether the text grouped its digits and had no fraction. */
interface Reading {
  readonly plain: string;
  readonly groupsOnly: boolean;
}

function readingOf(text: string, mark: Mark): Reading | undefined {
  const parts = NUMERALS[mark].exec(text.replace(/^\u2212/, "-"));
  if (!parts) return undefined;
  const [, sign, whole, group, fraction, power = ""] = parts;
  const digits = group ? whole.replaceAll(group, "") : whole;
  return { plain: `${sign}${digits}${fraction ? `.${fraction}` : ""}${power}`, groupsOnly: !!group && !fraction };
}

/** Whether `1.234` needs no second look. */
export function trustsPoint({ mark, semicolons }: Notation): boolean {
  return mark === "." || (mark === undefined && !semicolons);
}

const NAME_THE_MARK = 'Pass --decimal-mark "." or --decimal-mark ","';
const TWO_WAYS = { fault: `is a number that reads two ways, as 1.234 and 1,234 do. ${NAME_THE_MARK}` };
const UNEXPECTED_COMMA = {
  fault: `looks like a number with a decimal comma. Pass --decimal-mark "," if it is one, or else --decimal-mark "."`,
};

/**
 * A number in the plain spelling, or undefined for text that is none. What a file shows of its mark settles only that
 * 1,234 has a fraction, never that it has none. `inferring`: the field may be text, such as 555 123 456.
 */
export function plainNumber(
  text: string,
  notation: Notation,
  inferring: boolean,
): string | { readonly fault: string } | undefined {
  const { mark, said, semicolons } = notation;
  const readings = { ".": readingOf(text, "."), ",": readingOf(text, ",") };
  const { ".": point, ",": comma } = readings;
  if (!point && !comma) return undefined;
  if (point && comma && point.plain !== comma.plain && !said) {
    const decimal = point.groupsOnly ? "," : ".";
    const trusted = decimal === "." ? trustsPoint(notation) : mark === ",";
    return trusted ? readings[decimal]?.plain : TWO_WAYS;
  }
  const reading = mark ? readings[mark] : (point ?? comma);
  if (!reading) {
    if (inferring) return undefined;
    return { fault: `is not a number with "${mark}" as its decimal mark. ${NAME_THE_MARK}` };
  }
  if (inferring && reading.groupsOnly && (!said || text.includes(" "))) return undefined;
  return !mark && !point && !semicolons ? UNEXPECTED_COMMA : reading.plain;
}

/** The mark of the columns that can be read with only one, if they agree. */
export function markShown(columns: readonly (readonly string[])[]): Mark | undefined {
  const shown = new Set<Mark>();
  for (const cells of columns) {
    const [mark, other] = ([".", ","] as const).filter((mark) => cells.every((cell) => NUMERALS[mark].test(cell)));
    if (mark && !other && cells.some((cell) => cell.includes(mark))) shown.add(mark);
  }
  return shown.size === 1 ? [...shown][0] : undefined;
}
