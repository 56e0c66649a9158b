import { OnceflowError } from "../data/errors.ts";
import { reasonsOf } from "../data/tally.ts";

const SHORTEST_STRETCH = 1000;

interface Refused {
  /** The record's number in its stream. */
  readonly at: number;
  readonly reason: string;
}

interface Stream {
  records: number;
  refusals: number;
  /** The latest refusals: one fewer than the least that make a flood. */
  readonly recent: Refused[];
  /** The lowest excess of refusals over the allowed share, at any refusal that has left `recent`. */
  lowest: number;
  flooded: boolean;
}

const ADVICE = "Fix the cause and run again, or pass --max-rejected 100% to keep them as dead letters.";

function flood(what: string, refusals: readonly Refused[], advice: string): OnceflowError {
  const reason = reasonsOf(refusals)[0].reason.replace(/\.$/, "");
  const message = `${what}, so the run stopped before committing them. The commonest reason: ${reason}. ${advice}`;
  return new OnceflowError("fatal", "FLOOD", message);
}

/** Finds any 1,000 or more consecutive records of a stream of which more than a share was refused. */
export class FloodGuard {
  readonly #share: number;
  readonly #advice: string;
  readonly #least: number;
  readonly #streams = new Map<string, Stream>();

  constructor(share: number, advice = ADVICE) {
    this.#advice = advice;
    this.#share = share;
    this.#least = Math.floor(share * SHORTEST_STRETCH) + 1;
  }

  /** Takes a stream's next `records`, with a reason for each refused one by rising index. Throws on a flood. */
  observe(name: string, records: number, refused: Iterable<readonly [number, string]>): void {
    if (this.#share >= 1) return;
    const stream = this.#streams.get(name) ?? { records: 0, refusals: 0, recent: [], lowest: Infinity, flooded: false };
    this.#streams.set(name, stream);
    for (const [index, reason] of refused) {
      const at = stream.records + index;
      stream.recent.push({ at, reason });
      stream.refusals++;
      if (stream.recent.length < this.#least || stream.flooded) continue;
      const first = stream.recent[0];
      stream.lowest = Math.min(stream.lowest, stream.refusals - this.#least - this.#share * first.at);
      stream.flooded = stream.refusals - this.#share * (at + 1) > stream.lowest;
      if (stream.flooded && stream.records + records >= SHORTEST_STRETCH) break;
      if (!stream.flooded) stream.recent.shift();
    }
    stream.records += records;
    if (stream.flooded && stream.records >= SHORTEST_STRETCH) {
      const percent = Number((this.#share * 100).toFixed(4));
      throw flood(
        `More than ${percent}% of 1,000 or more consecutive records of ${name} were refused`,
        stream.recent,
        this.#advice,
      );
    }
  }

  /** The same for rows whose letters do not say which of them they are. Those count as evenly spread. */
  observeUnordered(name: string, rows: number, letters: readonly { readonly reason: string }[]): void {
    const refused = letters.slice(0, rows);
    this.observe(
      name,
      rows,
      refused.map(({ reason }, i) => [Math.floor((i * rows) / refused.length), reason] as const),
    );
  }

  /** Throws if records were seen and all were refused. */
  requireOneGood(): void {
    const streams = [...this.#streams.values()].filter((stream) => stream.records > 0);
    if (streams.length === 0 || streams.some((stream) => stream.refusals < stream.records)) return;
    throw flood(
      "Every record was refused",
      streams.flatMap((stream) => stream.recent),
      this.#advice,
    );
  }
}
