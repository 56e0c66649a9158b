import { counted, redacted } from "../cli/text.ts";
import { command } from "../runtime/commands.ts";
import { deadLetters, replayDeadLetters } from "../runtime/dead-letters.ts";
import type { Program, ProgramOptions, RunOptions } from "../runtime/options.ts";
import type { LettersView, LetterView } from "./page/view.ts";

const EXAMPLES = 3;
const EXAMPLE_BYTES = 2000;
/** In milliseconds. */
const FRESH_FOR = 2000;
const REPLAY_PATIENCE = 10_000;
/** Grouping millions of letters is work for the database, so it rests this many times as long as that took. */
const REST = 20;

/** The stored dead letters, as the dashboard shows and replays them. */
export class Letters {
  readonly #program: Program;
  readonly #options: ProgramOptions;
  #summary: Promise<LettersView> | undefined;
  #staleAt = 0;

  constructor(program: Program, { params, name, state, ledger }: RunOptions) {
    this.#program = program;
    this.#options = { params, name, state, ledger };
  }

  /** A reason is what a function threw, which can name a URL with its password. */
  async summary(): Promise<LettersView> {
    const stored = await this.#stored();
    return { ...stored, reasons: stored.reasons.map((group) => ({ ...group, reason: redacted(group.reason) })) };
  }

  #stored(): Promise<LettersView> {
    const began = performance.now();
    if (this.#summary && began < this.#staleAt) return this.#summary;
    this.#staleAt = Infinity;
    this.#summary = command(this.#program, this.#options, ({ lead }) => lead.ledger.deadLetters(), true).finally(() => {
      this.#staleAt = performance.now() + Math.max(FRESH_FOR, REST * (performance.now() - began));
    });
    return this.#summary;
  }

  async examples(reason: string): Promise<LetterView[]> {
    const examples: LetterView[] = [];
    for await (const { origin, step, payload } of this.#withReason(reason, EXAMPLE_BYTES)) {
      if (examples.push({ origin, step, payload: Buffer.from(payload).toString() }) === EXAMPLES) break;
    }
    return examples;
  }

  /** Queues them for this run, and never for one of its own: that would get round a pause. */
  async replay(reason: string | undefined): Promise<string> {
    const ids = async function* (letters: AsyncIterable<{ id: string }>) {
      for await (const { id } of letters) yield { id };
    };
    const { replayed, refused, held, queued } = await replayDeadLetters(this.#program, {
      ...this.#options,
      corrections: reason === undefined ? undefined : ids(this.#withReason(reason, 0)),
      patience: Infinity,
      signal: AbortSignal.timeout(REPLAY_PATIENCE),
    });
    this.#summary = undefined;
    const rest = Object.entries({ "refused again": refused, "held back": held, "still queued": queued });
    const parts = rest.flatMap(([what, count]) => (count > 0 ? `${count} ${what}` : []));
    return `${[`${counted(replayed, "dead letter")} replayed`, ...parts].join(", ")}.`;
  }

  /** The store's filter also takes longer reasons that contain this one. */
  async *#withReason(shown: string, payloadBytes: number) {
    const reason = (await this.#stored()).reasons.find((group) => redacted(group.reason) === shown)?.reason ?? shown;
    for await (const letter of deadLetters(this.#program, { ...this.#options, reason, payloadBytes })) {
      if (letter.reason === reason) yield letter;
    }
  }
}
