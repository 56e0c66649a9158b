import type { Dealer } from "../runtime/dealer.ts";
import type { Prompter } from "../runtime/script.ts";
import type { Source } from "../sources/source.ts";
import type { Segment } from "./segment-file.ts";
import { type Line, Recap, type Stub, Tape } from "./tape.ts";

/** Deals the turns of one tape. */
export class Player {
  readonly #prompter: Prompter;
  readonly #author: string;
  /** Undefined for a sort. */
  readonly #source: Source;
  readonly #tape: Tape;
  #index = 0;

  constructor(prompter: Prompter, author: string, path: string) {
    const { sources, signal } = prompter;
    this.#prompter = prompter;
    this.#author = author;
    this.#source = sources.find(({ source }) => source.id === author)?.source as Source;
    this.#tape = new Tape(path, signal);
  }

  /** Steps over lines. Steps keep in memory alone which partitions are behind, so they are told how those lines left that. */
  async skip(count: number): Promise<void> {
    const recap = new Recap({});
    while (recap.lines < count) recap.add(this.#tape.passage() as Segment<Line>[]);
    this.#index = count;
    const { announced, backlogs, end } = recap;
    const backlog: Line = { kind: "backlog", partitions: Object.fromEntries(backlogs) };
    for (const line of [announced ? backlog : undefined, end]) {
      if (line) await this.#prompter.turn(undefined, (dealer) => this.#deal(dealer, line));
    }
  }

  /** Calls `cut` after each cut, with the number of lines and of bytes behind it. */
  async play(cut: (lines: number, bytes: number) => Promise<void>): Promise<void> {
    for (let passage = this.#tape.passage(); passage; passage = this.#tape.passage()) {
      const last = passage[passage.length - 1] as Segment<Line & { kind: "cut" }>;
      const counts = [...last.head.records];
      for (const segment of passage) {
        const { head } = segment;
        const cue = { kind: head.kind === "cut" ? "cut" : "turn", author: this.#author, index: this.#index++ };
        const stub = head.kind === "piece" ? { segment, records: counts.shift() as number } : undefined;
        await this.#prompter.turn(cue, (dealer) => this.#deal(dealer, head, stub));
      }
      await cut(this.#index, last.end);
    }
  }

  #deal(dealer: Dealer, line: Line, stub?: Stub): void {
    const source = this.#source;
    if (line.kind === "piece") {
      const { partition, position } = line;
      dealer.event(source, { kind: "piece", partition, position, piece: { bytes: new Uint8Array(0), detail: stub } });
    } else if (line.kind === "end") dealer.end(source, line.drain);
    else if (line.kind === "cut" || line.kind === "flush") dealer.tick();
    else dealEvent(dealer, source, line);
  }
}

/** A position that moves with no records makes no turn of itself, and every line must be one. */
export function dealEvent(dealer: Dealer, source: Source, event: Parameters<Dealer["event"]>[1]): void {
  dealer.event(source, event);
  if (event.kind === "moved") dealer.tick();
}
