import { type Facts, hasRoom, nextMove, type Pace } from "../checkpoint/coordinator.ts";
import type { Stored } from "../checkpoint/deposit.ts";
import { OnceflowError } from "../data/errors.ts";
import type { Operator } from "../operators/operator.ts";
import type { ConnectedSource } from "../recovery/connections.ts";
import type { Checkpoint, LedgerEntry } from "../sinks/ledger.ts";
import type { Bell } from "./bell.ts";
import type { Dealer } from "./dealer.ts";
import type { DecodeHost } from "./decode.ts";
import type { Finale } from "./finale.ts";
import type { Started } from "./start.ts";
import type { Step } from "./step.ts";

/**
 * Deals a run's turns in place of some of its sources, so that a run can go through the same turns as an earlier one.
 * Its plan must run on the calling thread.
 */
export interface Script {
  /** The ids of the sources that it deals for. */
  readonly sources: readonly string[];
  /** By node id: what runs in place of the node. The node's state is then not restored. */
  readonly standIns: ReadonlyMap<string, (step: Step, host: DecodeHost) => Operator | Promise<Operator>>;
  /** Checkpoints come only at its cuts. */
  readonly strict: boolean;
  /** Present if a later run commits what its live sources deposit. It reads from the ledger of that run. */
  readonly stored?: Stored;
  play(prompter: Prompter): Promise<void>;
  /** The barrier of this checkpoint is being dealt. */
  barrier?(checkpoint: Checkpoint): void;
}

interface PrompterHost {
  readonly changed: Bell;
  standing(): readonly [Facts, Pace];
  /** Waits for a checkpoint, and tells whether the run is still reading. */
  checkpoint(): Promise<boolean>;
}

const HALTED = new OnceflowError("passing", "HALTED", "The run reads no more.");

/** What a script deals with. Its calls throw once the run reads no more. */
export class Prompter {
  readonly signal: AbortSignal;
  readonly sources: readonly ConnectedSource[];
  /** The ledger's entry as the run has claimed it. */
  readonly entry: LedgerEntry;
  /** No barrier may be dealt now. */
  uncut = false;
  readonly #dealer: Dealer;
  readonly #finale: Finale;
  readonly #host: PrompterHost;
  #strict = false;

  constructor(signal: AbortSignal, started: Started, dealer: Dealer, finale: Finale, host: PrompterHost) {
    this.signal = signal;
    this.sources = started.sources;
    this.entry = started.committer.entry;
    this.#dealer = dealer;
    this.#finale = finale;
    this.#host = host;
  }

  async run(script: Script): Promise<void> {
    this.#strict = script.strict;
    try {
      await script.play(this);
    } catch (error) {
      if (error === HALTED) return;
      throw error;
    }
    this.uncut = false;
    await this.#finale.ended(this.sources.filter(({ source }) => script.sources.includes(source.id)).length);
  }

  /** Lets `deal` deal a turn, which carries the cue to the workers. */
  async turn<T>(cue: unknown, deal: (dealer: Dealer) => T): Promise<T> {
    while (!this.#mayDeal()) await this.#host.changed.wait();
    this.uncut = this.#strict;
    return this.#dealer.cued(cue, deal);
  }

  /** A checkpoint may end here. With `now` one does, and this waits for it. */
  async cut(now: boolean): Promise<void> {
    this.uncut = false;
    if (now && !(await this.#host.checkpoint())) throw HALTED;
  }

  #mayDeal(): boolean {
    const [facts, pace] = this.#host.standing();
    this.signal.throwIfAborted();
    // The next cut must be reached, however full the checkpoint is, and also by a run that is stopping.
    if (this.uncut) return facts.turnsUnderWay < pace.turns;
    const due = nextMove(facts, pace).kind === "barrier";
    // Once this has begun to wait, the run is woken to deal the barrier.
    if (due) queueMicrotask(this.#host.changed.ring);
    if (!facts.reading) throw HALTED;
    return !due && hasRoom(facts, pace);
  }
}
