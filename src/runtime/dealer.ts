import { isDeepStrictEqual } from "node:util";
import { Deposits } from "../checkpoint/deposit.ts";
import type { Barrier } from "../checkpoint/draft.ts";
import { letterPiece } from "../checkpoint/letter-context.ts";
import type { Json } from "../data/types.ts";
import type { Way } from "../plan/reentry.ts";
import type { LedgerEntry } from "../sinks/ledger.ts";
import type { QueuedLetter } from "../sinks/letters.ts";
import type { Piece, Positions, Source, SourceEvent } from "../sources/source.ts";
import type { Clock } from "./clock.ts";
import type { DealtTurn } from "./messages.ts";
import type { Pool } from "./pool.ts";

/** What the open checkpoint holds, in bytes. A piece counts from when it is dealt. */
export interface Weight {
  input: number;
  output: number;
  state: number;
}

/** What the main thread remembers of a turn until all workers have ended it. */
export interface TurnUnderWay {
  readonly weight: Weight;
  readonly from?: { readonly source: Source; readonly partition: string; readonly bytes: number };
  /** Its piece holds these dead letters. */
  readonly replay?: { readonly source: Source | undefined; readonly letters: readonly QueuedLetter[] };
  readonly barrier?: Barrier;
  /** It flushes a sort. Is told whether that has more to give. */
  readonly flushed?: (again: boolean) => void;
}

/** How many copies of state or of a deposit are in memory while it commits. */
export const STATE_COPIES = 4;

/** Turns source events into numbered turns, and knows how far the sources have been dealt. */
export class Dealer {
  readonly underWay = new Map<number, TurnUnderWay>();
  weight: Weight = { input: 0, output: 0, state: 0 };
  lastTurnAt: number;
  lastBarrierAt: number;
  readonly #pool: Pool;
  readonly #clock: Clock;
  /** Maps, since a partition can have any name. */
  readonly #positions = new Map<string, Map<string, Json>>();
  readonly #deposits = new Deposits();
  #noted: LedgerEntry["positions"];
  #moved = false;
  #turns = 0;
  #pieces = 0;
  #cue: unknown;

  constructor(pool: Pool, clock: Clock, positions: LedgerEntry["positions"]) {
    this.#pool = pool;
    this.#clock = clock;
    this.#noted = positions;
    for (const [id, partitions] of Object.entries(positions))
      this.#positions.set(id, new Map(Object.entries(partitions)));
    this.lastTurnAt = this.lastBarrierAt = clock.elapsed();
  }

  event(source: Source, event: SourceEvent, reread = 0): void {
    if (event.kind === "backlog") {
      this.#deal({ source: source.id, backlog: event.partitions, heard: event.heard });
      if (event.hurry) this.lastBarrierAt = -Infinity;
      return;
    }
    const { partition, position } = event;
    const positions = this.#positions.get(source.id) as Map<string, Json>;
    this.#moved ||= !isDeepStrictEqual(positions.get(partition), position);
    if (position === undefined) positions.delete(partition);
    else positions.set(partition, position);
    if (event.kind === "moved") {
      if (event.deposit) this.#deposits.add(source.id, event.deposit);
      this.weight.input += STATE_COPIES * (event.deposit?.part?.length ?? 0);
      return;
    }
    const bytes = event.piece.bytes.buffer.byteLength;
    this.weight.input += bytes;
    this.#deal({ source: source.id, partition, reread }, { from: { source, partition, bytes } }, event.piece);
  }

  /** Sends letters in again, as records of `source` or, with none, as rows. */
  replay(source: Source | undefined, way: Way, letters: readonly QueuedLetter[]): void {
    const piece = letterPiece(letters);
    this.weight.input += piece.bytes.length;
    this.#deal({ source: source?.id, replay: way }, { replay: { source, letters } }, piece);
  }

  /** How far a source has been dealt. */
  positionsOf({ id }: Source): Positions {
    return Object.fromEntries(this.#positions.get(id) ?? []);
  }

  end(source: Source, drain: boolean): void {
    this.#deal({ source: source.id, end: drain ? "drain" : "keep" });
  }

  tick(): void {
    this.#deal({});
  }

  /** Has a sort give some of its rows, and tells whether it has more. */
  flush(step: string): Promise<boolean> {
    return new Promise((flushed) => this.#deal({ flush: step }, { flushed }));
  }

  /** The turn that `deal` deals carries the cue. */
  cued<T>(cue: unknown, deal: (dealer: Dealer) => T): T {
    this.#cue = cue;
    const dealt = deal(this);
    this.#cue = undefined;
    return dealt;
  }

  barrier(epoch: number, final: boolean): void {
    if (this.#moved) {
      this.#noted = Object.fromEntries(
        [...this.#positions].map(([id, partitions]) => [id, Object.fromEntries(partitions)]),
      );
    }
    const deposits = this.#deposits.take(epoch);
    this.#deal({ barrier: epoch }, { barrier: { positions: this.#noted, moved: this.#moved, deposits, final } });
    this.#moved = false;
    this.weight = { input: 0, output: 0, state: 0 };
    this.lastBarrierAt = this.lastTurnAt;
  }

  #deal(turn: Omit<DealtTurn, "now" | "number" | "owner">, note?: Omit<TurnUnderWay, "weight">, piece?: Piece): void {
    const number = this.#turns++;
    const owner = (piece ? this.#pieces++ : number) % this.#pool.handles.length;
    this.underWay.set(number, { weight: this.weight, ...note });
    this.lastTurnAt = this.#clock.elapsed();
    this.#pool.deal({ ...turn, number, owner, cue: this.#cue, now: this.#clock.now() }, piece);
  }
}
