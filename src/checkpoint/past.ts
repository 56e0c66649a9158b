import { crc32 } from "node:zlib";
import type { DeadLetter, LedgerEntry, Mark, Offsets, Past, Rewound } from "../sinks/ledger.ts";
import type { QueuedLetter } from "../sinks/letters.ts";
import type { Log, Positions } from "../sources/source.ts";
import type { Draft } from "./draft.ts";
import { contextOf } from "./letter-context.ts";
import { owedAnew } from "./owed.ts";

/** An `eventTime` step at a barrier. Times are in microseconds, and `-Infinity` for none. */
export interface ClockReading {
  readonly step: string;
  readonly watermark: number;
  readonly newest: number;
  readonly reach: number;
  /** The newest time of a replayed dead letter since the last barrier. */
  readonly replayed: number;
}

/** What keeping the past needs to know of the plan. */
export interface Recall {
  /** By source id. */
  readonly logs: ReadonlyMap<string, Log>;
  /** While records are read again: the steps from which a record can reach rows that stayed. */
  readonly doubtful: ReadonlySet<string>;
}

/** In event time. A rewind reads up to this much more than it must. */
const MARK_EVERY = 3600e6;

export function offsetsOf(log: Log, positions: Positions = {}): Offsets[string] {
  return Object.fromEntries(Object.entries(positions).map(([partition, at]) => [partition, log.offsetOf(at)]));
}

function latest(...times: readonly (number | null)[]): number | null {
  const time = Math.max(...times.map((one) => one ?? -Infinity));
  return time === -Infinity ? null : time;
}

/** Whether a replayed letter may have a time that no witness took from its record. */
function isNews(letter: QueuedLetter, { witnesses }: Past): boolean {
  const { source, crc } = contextOf(letter);
  return letter.step === source || witnesses.includes(letter.step) || crc !== crc32(letter.payload);
}

function caughtUp({ ends }: Rewound, { logs }: Recall, positions: LedgerEntry["positions"]): boolean {
  return [...logs].every(([id, log]) => {
    const now = offsetsOf(log, positions[id]);
    return Object.entries(ends[id] ?? {}).every(([partition, end]) => now[partition] >= end);
  });
}

/** The past as it is after a checkpoint that reaches these positions, and the marks to store with it. */
export function pastAfter(
  { past, positions: before }: LedgerEntry,
  recall: Recall,
  draft: Draft,
  positions: LedgerEntry["positions"],
): { readonly past?: Past; readonly marks: readonly Mark[] } {
  if (!past) return { marks: [] };
  const clocks = [...draft.clocks.values()];
  const seen = clocks.filter(({ step }) => past.witnesses.includes(step));
  const newest = latest(past.newest, ...seen.map((clock) => clock.newest));
  const news = [...draft.replays.values()].some(({ letters }) => letters.some((letter) => isNews(letter, past)));
  const due = newest !== null && newest >= (past.marked ?? -Infinity) + MARK_EVERY;
  const sources = [...recall.logs.keys()].filter((id) => positions[id]);
  const joined = sources.filter((id) => !past.begun.includes(id));
  return {
    marks: [
      ...joined.map((source) => ({ source, newest: null, positions: before[source] })),
      ...(due ? sources.map((source) => ({ source, newest, positions: positions[source] })) : []),
    ],
    past: {
      ...past,
      begun: [...past.begun, ...joined],
      newest,
      marked: due ? newest : past.marked,
      replayed: latest(past.replayed, ...(news ? seen.map((clock) => clock.replayed) : [])),
      watermarks: Object.fromEntries(clocks.map(({ step, watermark }) => [step, latest(watermark)])),
      rewound: past.rewound && !caughtUp(past.rewound, recall, positions) ? past.rewound : undefined,
    },
  };
}

/** What other shards are told of this one's event time, if there are any. */
export function clocksAfter({ clocks }: LedgerEntry, draft: Draft): Pick<LedgerEntry, "clocks"> {
  if (!clocks) return {};
  const stored = ({ step, watermark, reach }: ClockReading) => [
    step,
    { watermark: latest(watermark), reach: latest(reach) },
  ];
  return { clocks: Object.fromEntries([...draft.clocks.values()].map(stored)) };
}

/** Tells the lead which of these letters are of records that were read again. */
export function* rereadLetters(
  letters: Iterable<DeadLetter>,
  rewound: Rewound,
  { doubtful }: Recall,
): Iterable<DeadLetter> {
  for (const letter of letters) {
    const { source = "", partition = "", position = 0, row } = contextOf(letter);
    if (position < rewound.ends[source]?.[partition]) {
      // One of a record's several rows has no twin that its origin could tell.
      const owed = doubtful.has(letter.step) ? owedAnew(rewound, source) : undefined;
      yield { ...letter, reread: row === undefined, owed };
    } else yield letter;
  }
}
