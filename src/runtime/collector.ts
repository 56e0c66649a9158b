import { Aligner } from "../checkpoint/aligner.ts";
import type { OpenDestination } from "../checkpoint/destination.ts";
import type { Barrier, Draft } from "../checkpoint/draft.ts";
import { feederOf, packParcel } from "../checkpoint/outbox.ts";
import type { Batch } from "../data/batch.ts";
import { recycle } from "../data/buffers.ts";
import type { Schema } from "../data/types.ts";
import type { Plan, SinkNode } from "../plan/plan.ts";
import type { Source } from "../sources/source.ts";
import type { Attempt } from "./attempt.ts";
import { Bell } from "./bell.ts";
import { STATE_COPIES, type TurnUnderWay } from "./dealer.ts";
import type { Output, TurnReport } from "./messages.ts";
import type { Pool } from "./pool.ts";

export interface CollectorOptions {
  readonly attempt: Attempt;
  readonly plan: Plan;
  readonly pool: Pool;
  readonly destinations: readonly OpenDestination[];
  readonly underWay: Map<number, TurnUnderWay>;
  readonly first: Draft;
  /** All workers have passed a barrier. Gives the next draft. */
  sealed(draft: Draft, barrier: Barrier): Draft;
  decoded(records: number): void;
  found(source: Source, schema: Schema): void;
  turnEnded(): void;
}

/** About what a refusal, or the note of a piece, costs in memory until its checkpoint is decided. */
const ENTRY_BYTES = 200;

/** Takes the workers' output in turn order, stages it in the sinks, and cuts it at barriers. */
export class Collector {
  readonly #options: CollectorOptions;
  readonly #aligner: Aligner<readonly [worker: number, output: Output], TurnReport>;
  readonly #arrived = new Bell();
  #draft: Draft;
  /** What the current turn's piece weighs. */
  #pieceBytes = 0;
  /** A sink has rows of the current turn that it can still refuse by origin. */
  #pieceStaged = false;

  constructor(options: CollectorOptions) {
    this.#options = options;
    this.#draft = options.first;
    this.#aligner = new Aligner(options.pool.handles.length);
    options.pool.onMessage = (worker, message) => {
      if (message.kind === "mark") this.#aligner.mark(message.turn, message.report);
      else this.#aligner.add(message.turn, [worker, message.output]);
      this.#arrived.ring();
    };
  }

  get draft(): Draft {
    return this.#draft;
  }

  /** Goes on until a turn needs a wider schema. Nothing from the last barrier on may then be committed. */
  async run(): Promise<void> {
    const { attempt, underWay, decoded, found } = this.#options;
    let outgrown = false;
    for (;;) {
      attempt.signal.throwIfAborted();
      const { turn } = this.#aligner;
      const [worker = 0, output] = this.#aligner.take() ?? [];
      const { weight, from, replay } = underWay.get(turn) ?? {};
      if (output?.kind === "rows") {
        (weight as TurnUnderWay["weight"]).output += output.bytes;
        if (await this.#stage(turn, worker, output)) (weight as TurnUnderWay["weight"]).output -= output.bytes;
      } else if (output) {
        if (output.kind === "found") {
          outgrown = true;
          found((from ?? replay)?.source as Source, output.schema);
        } else if (outgrown) return;
        else if (replay) this.#draft.replays.set(turn, { letters: replay.letters, refusals: [] });
        else if (from && weight) {
          const { piece, records, bytes } = output;
          this.#draft.pieces.set(turn, {
            source: from.source,
            partition: from.partition,
            piece,
            records,
            refusals: [],
          });
          this.#pieceBytes = Math.max(bytes, from.bytes);
          weight.input += this.#pieceBytes - from.bytes;
          decoded(records);
        }
      } else if (this.#aligner.aligned) this.#endTurn(turn);
      else await this.#arrived.wait();
    }
  }

  /** Tells whether the sink has vouched for the rows. */
  async #stage(turn: number, worker: number, { node, chunk, bytes, rows, origins, batch }: Output & { kind: "rows" }) {
    const { attempt, plan, pool, destinations } = this.#options;
    const step = plan.nodes[node] as SinkNode;
    const destination = destinations.find(({ steps }) => steps.includes(step)) as OpenDestination;
    const input = destination.steps.indexOf(step);
    const { transaction, writes } = this.#draft.staging(destination);
    const parcel = destination.leads
      ? undefined
      : await packParcel(
          step.id,
          { ...destination.inputs[input], feeder: feederOf(plan, step.id), write: writes.length },
          batch as Batch,
        );
    await attempt.phase("stage", this.#draft.checkpoint.epoch, () => transaction.write(input, chunk));
    pool.refund(worker, node, bytes);
    const vouched = destination.leads && !!transaction.vouch?.(input);
    writes.push({
      turn,
      input,
      rows,
      origins: vouched ? undefined : origins,
      batch: parcel || vouched ? undefined : batch,
      parcel,
    });
    this.#pieceStaged ||= !vouched && origins !== undefined && !destination.sink.takesAllEncoded;
    return vouched;
  }

  #endTurn(turn: number): void {
    const { underWay, sealed, turnEnded } = this.#options;
    const { weight, barrier, flushed } = underWay.get(turn) as TurnUnderWay;
    underWay.delete(turn);
    const reports = this.#aligner.finish();
    for (const { refusals, letters, segments, clocks, crossed = 0 } of reports) {
      this.#draft.crossed += crossed;
      for (const refusal of refusals) this.#draft.refuse(turn, refusal);
      for (const letter of letters) this.#draft.letters.push(letter);
      this.#draft.segments.push(...segments);
      for (const clock of clocks) this.#draft.clocks.set(clock.step, clock);
      weight.input += letters.reduce(
        (sum, { payload }) => sum + payload.length,
        refusals.reduce(
          (sum, { row }) => sum + (row?.json.length ?? 0),
          (refusals.length + letters.length) * ENTRY_BYTES,
        ),
      );
    }
    weight.state = STATE_COPIES * reports.reduce((sum, { evicted = 0 }) => sum + evicted, 0);
    const kept = this.#draft.pieces.get(turn);
    // Input that went into state alone then brings no checkpoint forward, unless that spills.
    if (kept?.piece && kept.refusals.length === 0 && !this.#pieceStaged) {
      recycle([kept.piece.bytes.buffer as ArrayBuffer]);
      kept.piece = undefined;
      weight.input += ENTRY_BYTES - this.#pieceBytes;
    }
    this.#pieceStaged = false;
    if (barrier) this.#draft = sealed(this.#draft, barrier);
    flushed?.(reports.some(({ again }) => again));
    turnEnded();
  }
}
