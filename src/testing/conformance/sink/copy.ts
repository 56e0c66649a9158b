import { randomUUID } from "node:crypto";
import { encoderOf, keptRows } from "../../../checkpoint/destination.ts";
import type { Batch } from "../../../data/batch.ts";
import type { Schema } from "../../../data/types.ts";
import { batchOf } from "../../../data/values.ts";
import { blankEntry } from "../../../recovery/claim.ts";
import { atMost, systemClock } from "../../../runtime/clock.ts";
import type { Checkpoint, Decision, Ledger, LedgerEntry } from "../../../sinks/ledger.ts";
import type { Encoded, Held, SinkSession, Target, WriteRefusal } from "../../../sinks/sink.ts";
import { CLOSE_PATIENCE, type Course, demand, demandEqual, givenUp } from "../rules.ts";
import type { SinkRole } from "./options.ts";

export type Row = Readonly<Record<string, unknown>>;

/** A checkpoint and its rows, a list for each `write`. */
export interface Load {
  readonly checkpoint: Checkpoint;
  readonly decidedAt: number;
  readonly writes: readonly (readonly Row[])[];
}

export interface Identity {
  readonly pipeline: string;
  readonly shard: number;
}

/** A transaction whose rows are written. */
export interface Staged {
  /** The rows that were refused so far, at any step. */
  readonly refused: readonly Row[];
  /** What `prepare` and `commit` gave. */
  readonly refusals: readonly WriteRefusal[];
  prepare(): Promise<void>;
  /** Gives what a lead was told to store. */
  commit(decision?: Partial<Decision>): Promise<LedgerEntry>;
  /** Prepares and commits. */
  finish(decision?: Partial<Decision>): Promise<LedgerEntry>;
  abort(): Promise<void>;
}

/** One running copy of a pipeline, which makes the engine's calls on one session. */
export class Copy {
  session!: SinkSession;
  /** The checkpoint that the sink held at the start. An idempotent one holds none. */
  held: Held = { id: undefined };
  /** The entry as a lead's claim left it. */
  entry = blankEntry({ run: randomUUID(), generation: 1 });
  readonly #target: Target;
  readonly #schema: Schema;
  readonly #role: SinkRole;
  readonly #controller = new AbortController();
  #encoders: ((batch: Batch) => Encoded)[] = [];

  constructor(course: Course, target: Target, schema: Schema, role: SinkRole) {
    course.signal.throwIfAborted();
    course.defer(() => this.crash());
    this.#target = target;
    this.#schema = schema;
    this.#role = role;
  }

  get ledger(): Ledger {
    demand(this.session.ledger, "The session has no ledger.");
    return this.session.ledger;
  }

  /** Two `to` steps name the target, as they may in a pipeline. */
  get #inputs() {
    const { name, options, changes } = this.#target;
    return [0, 1].map(() => ({ name, options, schema: this.#schema, key: changes?.key }));
  }

  async connect(identity: Identity): Promise<this> {
    const { signal } = this.#controller;
    this.session = await this.#target.sink.connect({ ...identity, inputs: this.#inputs, signal, notice() {} });
    return this;
  }

  async claim(): Promise<void> {
    const { run } = this.entry.claim;
    const stored = await this.ledger.amend((found) => {
      const claim = { run, generation: (found?.claim.generation ?? 0) + 1 };
      this.entry = { ...(found ?? blankEntry(claim)), claim };
      return { entry: this.entry };
    });
    demandEqual("The claim that amend gave back", stored?.claim, this.entry.claim);
    this.held = { id: this.entry.checkpoint?.id };
  }

  /** The rest of the start path. */
  async open(): Promise<this> {
    const { session } = this;
    demandEqual("The conflicts that inspect found", [...((await session.inspect?.()) ?? [])], []);
    if (this.#role === "lead") await this.claim();
    const { recipes = [] } = await session.open(this.#role === "lead" ? "lead" : "follower");
    if (this.#role === "follower") {
      demand(session.holds, "The session has no holds.");
      this.held = await session.holds();
    }
    const { sink } = this.#target;
    this.#encoders = await Promise.all(
      this.#inputs.map((input, i) => encoderOf(sink, input, structuredClone(recipes[i]))),
    );
    return this;
  }

  async stage({ checkpoint, decidedAt, writes }: Load): Promise<Staged> {
    const transaction = this.session.begin(checkpoint);
    const refused: Row[] = [];
    const refusals: WriteRefusal[] = [];
    const written: Row[][] = [];
    for (const [write, rows] of writes.entries()) {
      const input = write % this.#encoders.length;
      const encoded = this.#encoders[input](batchOf(this.#schema, rows));
      refused.push(...encoded.refused.map(({ row }) => rows[row]));
      if (encoded.refused.length === rows.length) continue;
      written.push(Array.from(keptRows(rows.length, encoded.refused), (row) => rows[row]));
      // A chunk comes from another thread.
      await transaction.write(input, structuredClone(encoded.chunk, { transfer: [...encoded.buffers] }));
    }
    const note = (found: readonly WriteRefusal[]) => {
      for (const refusal of found) {
        const { write, row, reason } = refusal;
        demand(written[write]?.[row], `It refused row ${row} of write ${write}, which it was not given.`);
        demand(reason, "It refused a row and gave no reason.");
        refused.push(written[write][row]);
        refusals.push(refusal);
      }
    };
    const leads = this.#role === "lead";
    const closing = { final: false, last: false, maxRejected: 1, letters: async () => [] };
    const prepare = async () => note(await transaction.prepare(leads ? closing : undefined));
    const commit: Staged["commit"] = async (more) => {
      const entry = { ...this.entry, checkpoint, snapshot: checkpoint.id, decidedAt, ...more?.entry };
      const decision = { segments: [], outbox: [], deadLetters: [], ...more, entry };
      transaction.decided?.(decidedAt);
      note(await transaction.commit(leads ? decision : undefined));
      return entry;
    };
    const finish: Staged["finish"] = (more) => prepare().then(() => commit(more));
    return { refused, refusals, prepare, commit, finish, abort: () => transaction.abort() };
  }

  async apply(load: Load, decision?: Partial<Decision>): Promise<Staged> {
    const staged = await this.stage(load);
    await staged.finish(decision);
    return staged;
  }

  /** Gives the session up with its transactions open. */
  async crash(): Promise<void> {
    if (this.#controller.signal.aborted) return;
    this.#controller.abort(givenUp());
    if (this.session) await atMost(systemClock, CLOSE_PATIENCE, this.session.close());
  }
}
