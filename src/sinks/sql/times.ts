import type { Values } from "../../data/batch.ts";
import { digitsOf, integerOf } from "../../data/read/digits.ts";
import { type Conversion, type Rules, reasonOf, respell, wordsOf } from "./conversion.ts";

export const OUT_OF_RANGE = "is outside the range of its column";

export function time(rules: Rules): Conversion {
  const reason = reasonOf(rules, OUT_OF_RANGE);
  return (column, length, refuse) => {
    const words = wordsOf(column.values as Values);
    for (let row = 0; row < length; row++) {
      const micros = words[2 * row + 1] * 2 ** 32 + (words[2 * row] >>> 0);
      if ((micros < 0 || micros > 86_400e6) && !column.gaps?.[row]) refuse(row, reason);
    }
    return column;
  };
}

/** Refuses microseconds that a column with so few decimals would round. */
export function precision(decimals: number, rules: Rules): Conversion {
  if (decimals < 0 || decimals >= 6 || rules.round) return (column) => column;
  const reason = reasonOf(
    rules,
    `has more decimals of a second than the ${decimals} that its column keeps. Pass --round to round it`,
  );
  const step = 10 ** (6 - decimals);
  const carry = 2 ** 32 % step;
  return (column, length, refuse) => {
    const words = wordsOf(column.values as Values);
    for (let row = 0; row < length; row++) {
      // Congruent to the value, and small enough for a double to hold exactly.
      const rest = words[2 * row + 1] * carry + (words[2 * row] >>> 0);
      if (Math.floor(rest / step) * step !== rest && !column.gaps?.[row]) refuse(row, reason);
    }
    return column;
  };
}

const SHIFTS = { s: 6, ms: 3, us: 0, ns: -3 } as const;

/** The server would take a bare number for seconds. */
export function interval(rules: Rules): Conversion {
  return respell(rules, (text) => {
    const number = digitsOf(text.trim());
    if (!number || Number(text) === 0) return text;
    if (!rules.epochUnit)
      return { fault: "is a number, and its unit as an interval is unknown. Pass --epoch-unit s, ms, us or ns" };
    const micros = integerOf(number, SHIFTS[rules.epochUnit], "floor");
    return micros === undefined ? { fault: OUT_OF_RANGE } : `${micros} microseconds`;
  });
}

export const CLOCK = String.raw`\d\d?:\d\d(:\d\d(\.\d+)?)?`;
export const OFFSET = String.raw` ?(Z|UTC|[+-]\d\d(:?\d\d){0,2})`;

/** The server would supply its own zone. */
export function zonedTime(rules: Rules): Conversion {
  const form = new RegExp(`^${CLOCK}${OFFSET}$`, "i");
  return respell(rules, (text) =>
    form.test(text.trim()) ? text : { fault: "is not a time of day with an offset, such as 10:00:00+02" },
  );
}
