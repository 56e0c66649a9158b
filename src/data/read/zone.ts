import { DAY_SECONDS } from "../calendar.ts";
import { OnceflowError } from "../errors.ts";

/** A UTC day in a zone: the offset is `before` until the instant `change`, and `after` from then on. */
interface Day {
  readonly before: number;
  readonly change: number;
  readonly after: number;
}

const MAX_CACHED_DAYS = 65_536;

/** The offsets of an IANA zone. Asking `Intl` takes microseconds, so it is asked about each day once. Times are in seconds. */
export class Zone {
  readonly #format: Intl.DateTimeFormat;
  readonly #days = new Map<number, Day>();

  constructor(name: string) {
    try {
      this.#format = new Intl.DateTimeFormat("en-US", { timeZone: name, timeZoneName: "longOffset" });
    } catch (cause) {
      const message = `The time zone ${JSON.stringify(name)} is unknown. Give an IANA name, such as UTC or Europe/Berlin.`;
      throw new OnceflowError("usage", "UNKNOWN_TIME_ZONE", message, { cause });
    }
  }

  /** How far the zone's clocks are ahead of UTC at an instant. */
  offsetAt(instant: number): number {
    const index = Math.floor(instant / DAY_SECONDS) | 0;
    const day = this.#days.get(index) ?? this.#learn(index);
    return instant < day.change ? day.before : day.after;
  }

  /** The offset when the zone's clocks showed this time, unless they never did or did twice. */
  offsetOfWall(wall: number): number | "skipped" | "repeated" {
    const early = this.offsetAt(wall - DAY_SECONDS);
    const late = this.offsetAt(wall + DAY_SECONDS);
    if (early === late) return early;
    const fitsEarly = this.offsetAt(wall - early) === early;
    const fitsLate = this.offsetAt(wall - late) === late;
    if (fitsEarly === fitsLate) return fitsEarly ? "repeated" : "skipped";
    return fitsEarly ? early : late;
  }

  #learn(index: number): Day {
    let low = index * DAY_SECONDS;
    let change = low + DAY_SECONDS;
    const before = this.#ask(low);
    const after = this.#ask(change);
    while (before !== after && change - low > 1) {
      const middle = Math.floor((low + change) / 2);
      if (this.#ask(middle) === before) low = middle;
      else change = middle;
    }
    if (this.#days.size >= MAX_CACHED_DAYS) this.#days.clear();
    const day = { before, change, after };
    this.#days.set(index, day);
    return day;
  }

  #ask(instant: number): number {
    const [, sign, hours = 0, minutes = 0, seconds = 0] =
      /GMT([+-])(\d+):(\d+)(?::(\d+))?/.exec(this.#format.format(instant * 1000)) ?? [];
    return ((sign === "-" ? -1 : 1) * (Number(hours) * 3600 + Number(minutes) * 60 + Number(seconds))) | 0;
  }
}

const zones = new Map<string, Zone>();

/** Throws a usage error for an unknown name. */
export function zoneOf(name: string): Zone {
  const zone = zones.get(name) ?? new Zone(name);
  zones.set(name, zone);
  return zone;
}
