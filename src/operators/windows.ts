import { t } from "../data/t.ts";
import type { Schema } from "../data/types.ts";
import type { ColumnWriter } from "../data/writer.ts";
import { misuse } from "../plan/fields.ts";
import { durationText, micros, TIME, writeInteger } from "./keyed.ts";

/** Windows of one size, which start every `slide`, counted from `offset` after 1970 UTC. All in microseconds. */
export interface FixedWindows {
  readonly kind: "fixed";
  readonly size: number;
  readonly slide: number;
  readonly offset: number;
}

export interface SessionWindows {
  readonly kind: "session";
  readonly gap: number;
}

export type Windows = FixedWindows | SessionWindows;

export interface WindowOptions {
  /** Starts windows this much later than they would, counting from midnight UTC on Thursday, 1 January 1970. */
  readonly offset?: string;
}

/** A row is added to each of its windows, so their number is its cost. */
const MAX_OVERLAP = 10_000;

/** Windows that follow one another, such as each minute. */
export function tumbling(size: string, options: WindowOptions = {}): FixedWindows {
  return sliding(size, size, options);
}

/** Windows that overlap: one of `size` starts `every` so often. */
export function sliding(size: string, every: string, options: WindowOptions = {}): FixedWindows {
  const [length, slide] = [micros(size, "A window's size"), micros(every, "The time between windows")];
  if (slide > length) throw misuse(`Windows of ${size} every ${every} would leave rows out. Give the size first.`);
  if (length / slide > MAX_OVERLAP) {
    throw misuse(`Windows of ${size} every ${every} put each row in more than ${MAX_OVERLAP} of them.`);
  }
  return { kind: "fixed", size: length, slide, offset: micros(options.offset ?? "0s", "offset", 0) % slide };
}

/** A key's rows share a window while they are less than `gap` apart. It ends `gap` after the last. */
export function session(gap: string): SessionWindows {
  return { kind: "session", gap: micros(gap, "A session's gap") };
}

export function windowsText(windows: Windows): string {
  if (windows.kind === "session") return `sessions with a gap of ${durationText(windows.gap)}`;
  const { size, slide, offset } = windows;
  const text =
    size === slide
      ? `tumbling windows of ${durationText(size)}`
      : `windows of ${durationText(size)} every ${durationText(slide)}`;
  return offset === 0 ? text : `${text}, offset by ${durationText(offset)}`;
}

/** The start of the last window that holds a time. */
export function lastStart({ slide, offset }: FixedWindows, time: number): number {
  const start = Math.floor((time - offset) / slide) * slide + offset;
  // The division may have rounded up.
  return start > time ? start - slide : start;
}

/** The open windows that hold a time. Most rows have those of the row before, so it is a cursor. */
export class WindowSpan {
  /** The start of the first. */
  first = Number.NaN;
  count = 0;
  /** Whether the time is also in a window that has closed. */
  late = false;
  readonly #windows: FixedWindows;
  /** The times that are in the same windows, if none has closed. */
  #from = Number.NaN;
  #until = Number.NaN;

  constructor(windows: FixedWindows) {
    this.#windows = windows;
  }

  seek(time: number, watermark: number): void {
    const same = time >= this.#from && time < this.#until && this.first + this.#windows.size > watermark;
    if (!same) this.#move(time, watermark);
  }

  #move(time: number, watermark: number): void {
    const windows = this.#windows;
    const { size, slide } = windows;
    const last = lastStart(windows, time);
    const first = lastStart(windows, time - size) + slide;
    this.late = first + size <= watermark;
    this.first = this.late ? lastStart(windows, watermark - size) + slide : first;
    this.count = Math.max(0, (last - this.first) / slide + 1) | 0;
    this.#from = this.late ? Infinity : Math.max(last, first - slide + size);
    this.#until = Math.min(last + slide, first + size);
  }
}

/** What a window adds to its results. Their event time is its last microsecond, so they are never late. */
export const WINDOW_FIELDS: Schema = [t.timestamp().field("window_start"), t.timestamp().field("window_end"), TIME];

export function writeWindow(writers: readonly ColumnWriter[], row: number, start: number, end: number): void {
  writeInteger(writers[0], row, start);
  writeInteger(writers[1], row, end);
  writeInteger(writers[2], row, end - 1);
}
