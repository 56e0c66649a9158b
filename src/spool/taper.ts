import { OnceflowError } from "../data/errors.ts";
import type { ConnectedSource } from "../recovery/connections.ts";
import type { Dealer } from "../runtime/dealer.ts";
import type { Prompter } from "../runtime/script.ts";
import { dealEvent } from "./player.ts";
import type { Recorder } from "./recorder.ts";
import { SegmentWriter } from "./segment-file.ts";
import { type Resumption, type TapeWriter, writeEvent } from "./tape.ts";

interface TaperOptions {
  readonly author: string;
  readonly path: string;
  readonly resumed: Resumption | undefined;
  readonly recorder: Recorder;
  /** How many records each piece has held, as the worker has found. Emptied at each cut. */
  readonly records: number[];
  /** Whether the end of the input closes all windows, whatever the source says. */
  readonly drain: boolean;
  /** No more than about this many rows are wanted. */
  readonly limit: number;
  readonly checkpointBytes: number | undefined;
}

/** The input between two cuts. It is the least that a later checkpoint can hold. */
const PASSAGE_BYTES = 32 * 1024 * 1024;

/** Deals the turns of a live author, and writes its tape. */
export class Taper {
  readonly #prompter: Prompter;
  readonly #options: TaperOptions;
  readonly #tape: TapeWriter;
  #index: number;

  constructor(prompter: Prompter, options: TaperOptions) {
    const { author, path, resumed } = options;
    const { signal, entry } = prompter;
    this.#prompter = prompter;
    this.#options = options;
    this.#tape = new SegmentWriter(path, resumed?.tapeBytes ?? 0, signal);
    this.#index = resumed?.recap.lines ?? 0;
    if (!resumed) this.#tape.append({ kind: "label", positions: entry.positions[author] ?? {} });
  }

  async source({ source, session }: ConnectedSource): Promise<void> {
    const { recorder, limit, checkpointBytes = Infinity } = this.#options;
    const passage = limit < Infinity ? 1 : Math.min(PASSAGE_BYTES, checkpointBytes);
    if (!session.finite) {
      const message = `A step runs only once its input has ended, and ${source.id} is followed for ever. Pass --until-end, and leave out --follow.`;
      throw new OnceflowError("usage", "STAGED_ENDLESS", message);
    }
    let bytes = 0;
    for await (const event of session.read(this.#prompter.entry.positions[source.id])) {
      if (event.kind === "piece") bytes += event.piece.bytes.length;
      if (event.kind === "moved") bytes += event.deposit?.part?.length ?? 0;
      writeEvent(this.#tape, event);
      await this.#turn("turn", (dealer) => dealEvent(dealer, source, event));
      if (bytes < passage) continue;
      bytes = 0;
      await this.#cut(false);
      if (recorder.spooled.rows >= limit) break;
    }
    const drain = this.#options.drain || !!source.drains;
    this.#tape.append({ kind: "end", drain });
    await this.#turn("turn", (dealer) => dealer.end(source, drain));
    await this.#cut(true);
  }

  async sort(): Promise<void> {
    const { author, recorder, limit } = this.#options;
    for (let more = true; more; ) {
      this.#tape.append({ kind: "flush" });
      more = (await this.#turn("turn", (dealer) => dealer.flush(author))) && recorder.spooled.rows < limit;
      await this.#cut(!more);
    }
  }

  #turn<T>(kind: "turn" | "cut", deal: (dealer: Dealer) => T): Promise<T> {
    return this.#prompter.turn({ kind, author: this.#options.author, index: this.#index++ }, deal);
  }

  /** The line follows the checkpoint, so that all which it vouches for has been written. */
  async #cut(last: boolean): Promise<void> {
    const { records, recorder } = this.#options;
    await this.#turn("cut", (dealer) => dealer.tick());
    await this.#prompter.cut(true);
    this.#tape.append({ kind: "cut", records: records.splice(0), spooled: recorder.spooled, last });
  }
}
