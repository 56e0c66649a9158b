import type { Values } from "../../../data/batch.ts";
import { digitsOf, integerOf } from "../../../data/read/digits.ts";
import { type Conversion, type Rules, reasonOf, respell, wordsOf } from "./conversion.ts";

/** PostgreSQL counts from 2000. */
const EPOCH_DAYS = 10_957;
const EPOCH_MICROS = EPOCH_DAYS * 86_400e6;
const EPOCH_HIGH = Math.floor(EPOCH_MICROS / 2 ** 32);
const EPOCH_LOW = EPOCH_MICROS % 2 ** 32;
/** 4714 BC and the year 5874897, in days since 1970. */
const FIRST_DAY = -2_440_588;
const LAST_DAY = 2_145_042_905;
const FIRST_HIGH = Math.ceil((FIRST_DAY * 86_400e6) / 2 ** 32);

const OUT_OF_RANGE = "is outside the range of its column";

export function date(rules: Rules): Conversion {
  const reason = reasonOf(rules, OUT_OF_RANGE);
  return ({ gaps, values }, length, refuse) => {
    const from = values as Int32Array;
    const days = new Int32Array(length);
    for (let row = 0; row < length; row++) {
      days[row] = from[row] - EPOCH_DAYS;
      if ((from[row] < FIRST_DAY || from[row] > LAST_DAY) && !gaps?.[row]) refuse(row, reason);
    }
    return { gaps, values: days };
  };
}

export function timestamp(rules: Rules): Conversion {
  const reason = reasonOf(rules, OUT_OF_RANGE);
  return ({ gaps, values }, length, refuse) => {
    const from = wordsOf(values as Values);
    const words = new Int32Array(2 * length);
    for (let at = 0; at < 2 * length; at += 2) {
      words[at] = from[at] - (EPOCH_LOW | 0);
      words[at + 1] = from[at + 1] - EPOCH_HIGH - (from[at] >>> 0 < EPOCH_LOW ? 1 : 0);
      if (from[at + 1] < FIRST_HIGH && !gaps?.[at >> 1]) refuse(at >> 1, reason);
    }
    return { gaps, values: new BigInt64Array(words.buffer) };
  };
}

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

const DAY = String.raw`\d{4}-\d\d-\d\d`;
const CLOCK = String.raw`\d\d?:\d\d(:\d\d(\.\d+)?)?`;
const OFFSET = String.raw` ?(Z|UTC|[+-]\d\d(:?\d\d){0,2})`;

/** The server would supply its own zone. */
export function zonedTime(rules: Rules): Conversion {
  const form = new RegExp(`^${CLOCK}${OFFSET}$`, "i");
  return respell(rules, (text) =>
    form.test(text.trim()) ? text : { fault: "is not a time of day with an offset, such as 10:00:00+02" },
  );
}

const BOUNDS = {
  date: [DAY, "ISO 8601 dates"],
  ts: [`${DAY}([T ]${CLOCK})?`, "ISO 8601 times with no zone"],
  tstz: [`${DAY}[T ]${CLOCK}${OFFSET}`, "ISO 8601 times with an offset"],
} as const;

/** The server would guess at a bound's zone and order of day and month, drop a time of day, and take `now`. */
export function timeRange(of: keyof typeof BOUNDS, rules: Rules): Conversion {
  const [bound, what] = BOUNDS[of];
  const form = new RegExp(`^(${bound}|-?infinity|empty|)$`, "i");
  const fault = `is not a range whose bounds are ${what}`;
  return respell(rules, (text) =>
    text.split(/[[\](){},"]/).every((part) => form.test(part.trim())) ? text : { fault },
  );
}
