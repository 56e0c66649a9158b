import type { DeadLetter, Owing, Rewound, SetAside } from "../sinks/ledger.ts";
import { asciiJson, contextOf } from "./letter-context.ts";

// A rewind parts what a letter owes. The rows that it deletes are for the record that is read again to bring back, and
// only the others are still the letter's. Which are which can depend on a time that is known only once it is decoded.

export interface Condition {
  /** The record as it was read or, if that has no time, as it is sent. Or else always as it is sent. */
  readonly of: "read" | "sent";
  /** Undefined if no one field holds the time. */
  readonly field: string | undefined;
  /** In microseconds. */
  readonly cut: number;
  /** The time must lie before the cut, and not at or after it. */
  readonly early: boolean;
}

/** A `to` step that lacks a letter's rows if all the conditions hold. */
export interface Due {
  readonly to: string;
  readonly when: readonly Condition[];
}

/** Stands for the source of a row that stems from no record, among a rewind's `fields`. */
export const NO_SOURCE = "";

type Cut = Pick<Rewound, "from" | "rebuilt" | "fields">;

export const duesOf = ({ owed }: Pick<DeadLetter, "owed">): Due[] | undefined =>
  owed === undefined ? undefined : JSON.parse(owed);

export const owedTo = (steps: readonly string[]) => asciiJson(steps.map((to): Due => ({ to, when: [] })));

function side({ from, fields }: Cut, to: string, source: string, of: Condition["of"], early: boolean): Condition[] {
  return from === null ? [] : [{ of, field: fields[to]?.[source], cut: from, early }];
}

const deleted = (cut: Cut, source: string, of: Condition["of"]): Due[] =>
  cut.rebuilt.map((to) => ({ to, when: side(cut, to, source, of, false) }));

/** What is owed for a record that is refused when it is read again. */
export const owedAnew = (cut: Cut, source: string) => asciiJson(deleted(cut, source, "read"));

/** What a rewind leaves a letter to do. `sinks` are all the `to` steps. */
export function setAside(letter: Owing, cut: Cut, sinks: readonly string[]): SetAside {
  const { source = NO_SOURCE, row } = contextOf(letter);
  const of = letter.applied ? "sent" : "read";
  const dues = duesOf(letter);
  const left = (dues ?? sinks.map((to) => ({ to, when: [] }))).flatMap((due): Due[] => {
    if (!cut.rebuilt.includes(due.to)) return [due];
    return cut.from === null ? [] : [{ ...due, when: [...due.when, ...side(cut, due.to, source, of, true)] }];
  });
  const gone = deleted(cut, source, of);
  // A correction that moved its record over the cut has lost its rows, and the record is dropped before it is refused.
  const moved = letter.applied && cut.from !== null && row === undefined ? gone : [];
  const crossed = moved.map(({ to, when }) => ({ to, when: [...when, ...side(cut, to, source, "read", true)] }));
  return { id: letter.id, owed: asciiJson([...left, ...crossed]), again: dues && asciiJson([...left, ...gone]) };
}
