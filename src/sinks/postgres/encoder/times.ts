import type { Values } from "../../../data/batch.ts";
import { type Conversion, type Rules, reasonOf, respell, wordsOf } from "../../sql/conversion.ts";
import { CLOCK, OFFSET, OUT_OF_RANGE } from "../../sql/times.ts";

/** PostgreSQL counts from 2000. */
const EPOCH_DAYS = 10_957;
const EPOCH_MICROS = EPOCH_DAYS * 86_400e6;
const EPOCH_HIGH = Math.floor(EPOCH_MICROS / 2 ** 32);
const EPOCH_LOW = EPOCH_MICROS % 2 ** 32;
/** 4714 BC and the year 5874897, in days since 1970. */
const FIRST_DAY = -2_440_588;
const LAST_DAY = 2_145_042_905;
const FIRST_HIGH = Math.ceil((FIRST_DAY * 86_400e6) / 2 ** 32);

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

const DAY = String.raw`\d{4}-\d\d-\d\d`;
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
