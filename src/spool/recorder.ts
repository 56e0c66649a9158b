import type { ClockReading } from "../checkpoint/past.ts";
import { rowRange, takeRows } from "../data/select.ts";
import type { Operator } from "../operators/operator.ts";
import type { Step } from "../runtime/step.ts";
import { type Effects, Packer, packBatch, type RowsHead } from "./rows.ts";
import { packValue, SegmentWriter } from "./segment-file.ts";
import type { Cue } from "./spool.ts";
import type { Spooled } from "./tape.ts";

const noEffects = (): Effects => ({ refusals: [], letters: [], segments: [] });

/**
 * Writes a step's rows turn by turn. What the step does in a turn that has no cue, such as a tick of the clock, counts
 * to the next one that has. A cut lasts until its barrier, so that it holds the state as it was there.
 */
export class Recorder {
  readonly #file: SegmentWriter<RowsHead>;
  /** Rows beyond this many are left out. */
  readonly #limit: number;
  #rows: number;
  #refused: number;
  #effects = noEffects();
  #clocks: ClockReading[] = [];
  #cut: (Cue & { kind: "turn" | "cut" }) | undefined;
  /** There are rows that no turn has ended yet. */
  #open = false;

  constructor(path: string, from: Spooled, signal: AbortSignal, limit = Infinity) {
    this.#limit = limit;
    this.#file = new SegmentWriter(path, from.bytes, signal);
    this.#rows = from.rows;
    this.#refused = from.refused;
  }

  get spooled(): Spooled {
    return { bytes: this.#file.size, rows: this.#rows, refused: this.#refused };
  }

  /** Takes one output of the step. */
  output(step: Step, output: number): Operator {
    const packer = new Packer();
    return {
      push: (given) => {
        const room = this.#limit - this.#rows;
        if (room <= 0) return undefined;
        const batch = given.length > room ? takeRows(given, rowRange(0, room)) : given;
        packBatch(packer, step.input, batch, (layout, parts) =>
          this.#file.append({ kind: "batch", output, layout }, ...parts),
        );
        this.#rows += batch.length;
        this.#open = true;
        return undefined;
      },
    };
  }

  /** Comes after all outputs, when the step has added all that it will to the turn's report. */
  turns(step: Step): Operator {
    return { push: () => undefined, advance: (watermark) => void this.#advance(step, watermark) };
  }

  #advance({ turn, report }: Step, watermark: number): void {
    const { refusals, letters, segments } = this.#effects;
    // The run still gets the refusals, to see a flood. The state is for the run that writes the targets.
    this.#effects = {
      refusals: refusals.concat(report.refusals),
      letters: letters.concat(report.letters),
      segments: segments.concat(report.segments.splice(0)),
    };
    this.#refused += report.refusals.length + report.letters.length;
    if (report.clocks.length > 0) this.#clocks = [...report.clocks];
    const cue = turn.cue as Cue | undefined;
    // Rows that wait for their turn must not be overtaken by the watermark.
    if (cue?.kind === "opening" && !this.#open) this.#file.append({ kind: "opening", watermark });
    if (cue?.kind === "cut") this.#cut = cue;
    const ended = cue?.kind === "turn" ? cue : turn.barrier !== undefined && this.#cut;
    if (!ended) return;
    const body = Object.values(this.#effects).some(({ length }) => length > 0) ? [packValue(this.#effects)] : [];
    const { author, index } = ended;
    this.#file.append({ kind: "turn", author, index, watermark, clocks: this.#clocks }, ...body);
    [this.#effects, this.#clocks, this.#cut, this.#open] = [noEffects(), [], undefined, false];
  }
}
