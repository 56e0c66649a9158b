import { setMaxListeners } from "node:events";
import type { ClockReading } from "../checkpoint/past.ts";
import { seal, unseal } from "../checkpoint/seal.ts";
import type { Operator, Pause } from "../operators/operator.ts";
import type { Step } from "../runtime/step.ts";
import type { Segment } from "../sinks/ledger.ts";
import { type Effects, type RowsHead, unpackBatch } from "./rows.ts";
import { SegmentReader, unpackValue } from "./segment-file.ts";
import type { Cue, Cursor } from "./spool.ts";

interface PlaybackOptions {
  readonly path: string;
  /** Those whose turns the step went through. */
  readonly authors: readonly string[];
  /** The outputs that a live step takes. */
  readonly outputs: ReadonlySet<number>;
  /** Set if the step's dead letters and state are to be committed. It counts the state that waits for a barrier. */
  readonly held: { bytes: number } | undefined;
}

/** Stands in for a step, and does in each turn what its spool says that it did. */
export class Playback implements Operator {
  readonly #step: Step;
  readonly #options: PlaybackOptions;
  readonly #reader: SegmentReader<RowsHead>;
  /** By step and key group, oldest first. */
  readonly #deltas = new Map<string, Segment[]>();
  #watermark = -Infinity;
  #clocks: readonly ClockReading[] = [];

  constructor(step: Step, options: PlaybackOptions) {
    this.#step = step;
    this.#options = options;
    // A run has a reader for each of its steps.
    setMaxListeners(0, step.signal);
    this.#reader = new SegmentReader(options.path, step.signal);
  }

  push(): undefined {}

  watermark(): number {
    return this.#watermark;
  }

  advance(): Pause | undefined {
    const { turn } = this.#step;
    const cue = turn.cue as Cue | undefined;
    if (cue?.kind === "opening") this.#seek(cue.cursor);
    else if (cue && this.#options.authors.includes(cue.author)) return this.#play(cue);
    else if (turn.barrier !== undefined && this.#options.held) this.#snapshot(turn.barrier);
    return undefined;
  }

  #seek(cursor: Cursor): void {
    const reader = this.#reader;
    let offset = 0;
    for (let segment = reader.next(); segment; segment = reader.next()) {
      const { head, end } = segment;
      if (head.kind === "batch") continue;
      if (head.kind === "turn" && !(head.index < cursor[head.author])) break;
      this.#note(head);
      offset = end;
    }
    reader.offset = offset;
  }

  #note(head: Exclude<RowsHead, { kind: "batch" }>): void {
    this.#watermark = head.watermark;
    if (head.kind === "turn" && head.clocks.length > 0) this.#clocks = head.clocks;
  }

  #play({ author, index }: Cue & { kind: "turn" | "cut" }): Pause | undefined {
    const reader = this.#reader;
    for (;;) {
      const segment = reader.demand();
      const { head } = segment;
      if (head.kind === "batch") {
        if (!this.#options.outputs.has(head.output)) continue;
        this.#step.emit(
          reader.body(segment, (body) => unpackBatch(head.layout, body)),
          head.output,
        );
        return { cursor: 0 };
      }
      this.#note(head);
      if (head.kind === "opening") continue;
      if (head.author !== author || head.index !== index) throw reader.damage();
      if (this.#options.held && segment.end > segment.body) this.#repeat(reader.body(segment, unpackValue<Effects>));
      return undefined;
    }
  }

  #repeat({ refusals, letters, segments }: Effects): void {
    const { report } = this.#step;
    for (const refusal of refusals) report.refusals.push(refusal);
    for (const letter of letters) report.letters.push(letter);
    for (const segment of segments) {
      const key = `${segment.group} ${segment.step}`;
      this.#deltas.set(key, [...((!segment.full && this.#deltas.get(key)) || []), segment]);
      (this.#options.held as { bytes: number }).bytes += segment.bytes.length;
    }
  }

  /** A checkpoint can span several cuts. A delta is a list of records, so those of a group can be joined. */
  #snapshot(epoch: number): void {
    const { report } = this.#step;
    for (const deltas of this.#deltas.values()) {
      const bytes = seal(...deltas.map((delta) => unseal(delta.bytes, "Spooled state")));
      report.segments.push({ ...deltas[0], epoch, bytes });
    }
    this.#deltas.clear();
    report.clocks.push(...this.#clocks);
  }
}
