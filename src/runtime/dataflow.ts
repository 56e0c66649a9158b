import { type Facts, hasRoom, nextMove, nextSize, type Pace } from "../checkpoint/coordinator.ts";
import { type Barrier, Draft } from "../checkpoint/draft.ts";
import { LetterSession } from "../checkpoint/letter-source.ts";
import { recycle, releaseSpares } from "../data/buffers.ts";
import type { ConnectedSource } from "../recovery/connections.ts";
import { rereadCounter } from "../recovery/past.ts";
import type { Checkpoint } from "../sinks/ledger.ts";
import { Acknowledger } from "./acknowledger.ts";
import type { Attempt } from "./attempt.ts";
import { Bell } from "./bell.ts";
import { atMost } from "./clock.ts";
import { Collector } from "./collector.ts";
import { Dealer } from "./dealer.ts";
import { Finale } from "./finale.ts";
import { idleCheck } from "./idle.ts";
import type { Watch } from "./probes/watch.ts";
import { Replayer } from "./replayer.ts";
import { type Rhythm, rhythmOf } from "./rhythm.ts";
import type { RunState } from "./run-state.ts";
import { Prompter } from "./script.ts";
import type { Started } from "./start.ts";
import { isHeldUp } from "./topology.ts";

const TURNS_PER_WORKER = 4;
/** One for the first piece after a restart, and one for the other partitions' pieces, which come while that commits. */
const PROMPT_CHECKPOINTS = 2;
/** In milliseconds. */
const PROGRESS_EVERY = 250;
const LAST_ACKNOWLEDGEMENT = 5000;

/** Reads, deals and checkpoints until the input ends, the run is stopped, or something fails. */
export class Dataflow {
  readonly #attempt: Attempt;
  readonly #state: RunState;
  readonly #started: Started;
  readonly #rhythm: Rhythm;
  #pace: Pace;
  readonly #dealer: Dealer;
  readonly #collector: Collector;
  readonly #acknowledger: Acknowledger;
  readonly #replayer: Replayer;
  readonly #changed = new Bell();
  readonly #finale: Finale;
  readonly #prompter: Prompter;
  /** What was read before a source failed is still committed, since it may not be there to read again. */
  #sourceFailure: { readonly error: unknown } | undefined;
  /** How many more checkpoints are cut as soon as they hold input, since the stream has been away. */
  #prompt: number;
  #outgrown = false;
  #outdated = false;
  #barrier: "none" | "dealt" | "committing" = "none";
  /** How many barriers have been dealt, how many are through, and how many something waits for. */
  readonly #barriers = { dealt: 0, through: 0, wanted: 0 };
  #records: number;
  readonly #verify: () => Promise<void>;
  #watch: Watch | undefined;

  constructor(attempt: Attempt, state: RunState, started: Started) {
    const { plan, pool, sources, destinations, committer } = started;
    this.#rhythm = rhythmOf(
      state.settings,
      destinations.map(({ sink }) => sink),
      Math.max(...destinations.map(({ ample }) => ample ?? Infinity)),
    );
    this.#attempt = attempt;
    this.#state = state;
    this.#started = started;
    this.#pace = {
      checkpointEvery: this.#rhythm.checkpointEvery,
      checkpointBytes: nextSize(this.#rhythm),
      turns: TURNS_PER_WORKER * state.settings.workers,
    };
    const resumes = !!committer.entry.checkpoint && !sources.every(({ session }) => session.finite);
    this.#prompt = resumes && this.#rhythm.leisure === 0 ? PROMPT_CHECKPOINTS : 0;
    this.#records = state.committed.records;
    this.#verify = idleCheck(attempt.clock, started);
    // A source that a script reads live is only being recorded or previewed, and no target has its rows.
    this.#acknowledger = new Acknowledger(attempt, plan.script ? [] : sources);
    this.#dealer = new Dealer(pool, attempt.clock, committer.entry.positions);
    const host = {
      room: () => this.#until(() => hasRoom(this.#facts(), this.#pace)),
      checkpoint: () => this.#checkpoint(),
      changed: this.#changed.ring,
    };
    this.#replayer = new Replayer(attempt, started, this.#dealer, host);
    this.#finale = new Finale(started, this.#dealer, host);
    this.#prompter = new Prompter(attempt.signal, started, this.#dealer, this.#finale, {
      changed: this.#changed,
      checkpoint: host.checkpoint,
      standing: () => [this.#facts(), this.#pace],
    });
    this.#collector = new Collector({
      attempt,
      plan,
      pool,
      destinations,
      underWay: this.#dealer.underWay,
      first: this.#draftAfter(committer.entry.checkpoint),
      sealed: (draft, barrier) => this.#sealed(draft, barrier),
      decoded: (records) => {
        this.#records += records;
      },
      found: (source, schema) => state.find(source.id, schema),
      turnEnded: this.#changed.ring,
    });
  }

  async run(): Promise<"done" | "stopped" | "outgrown" | "outdated"> {
    const { clock, signal, fail, emit } = this.#attempt;
    const { pool, sources, committer } = this.#started;
    signal.addEventListener("abort", this.#changed.ring);
    // Not the `signal` option: Node keeps such a listener, and all that it reaches, until that signal is aborted.
    const stop = this.#state.settings.signal;
    stop?.addEventListener("abort", this.#changed.ring);
    signal.addEventListener("abort", () => stop?.removeEventListener("abort", this.#changed.ring));
    signal.addEventListener("abort", releaseSpares);
    pool.watch(fail);
    const { settings } = this.#state;
    if (settings.observe || settings.debug) {
      const { Watch } = await import("./probes/watch.ts");
      signal.throwIfAborted();
      this.#watch = new Watch(this.#attempt, this.#started, settings);
    }
    this.#collector.run().then(() => {
      this.#outgrown = true;
      this.#changed.ring();
    }, fail);
    this.#replayer.look();
    const { script } = this.#started.plan;
    if (script) this.#prompter.run(script).catch(fail);
    for (const source of sources) if (!script?.sources.includes(source.source.id)) void this.#read(source);
    if (!sources.every(({ session }) => session.finite)) void this.#watchPlan();
    if (committer.entry.checkpoint) this.#acknowledger.offer(committer.entry);

    let last = false;
    let progressAt = 0;
    for (;;) {
      signal.throwIfAborted();
      if (this.#outgrown && this.#barrier !== "committing") return "outgrown";
      if (last && this.#barrier === "none" && !committer.owes) break;
      const facts = this.#facts();
      if (facts.now >= progressAt) {
        this.#reportProgress();
        progressAt = facts.now + PROGRESS_EVERY;
      }
      const move = nextMove(facts, this.#pace);
      if (move.kind === "barrier") {
        const { epoch } = this.#collector.draft.checkpoint;
        emit({ kind: "phase", phase: "barrier", edge: "before", epoch });
        last = !facts.reading;
        if (this.#prompt > 0 && facts.bytes > 0) this.#prompt--;
        this.#barrier = "dealt";
        this.#barriers.dealt++;
        script?.barrier?.(this.#collector.draft.checkpoint);
        this.#dealer.barrier(epoch, this.#finale.left === 0 && !this.#replayer.busy && !this.#state.guest);
        this.#changed.ring();
      } else if (move.kind === "tick") this.#dealer.tick();
      else {
        const cancel = clock.after(Math.ceil(Math.min(move.until, progressAt) - facts.now), this.#changed.ring);
        await this.#changed.wait();
        cancel();
      }
    }
    if (this.#sourceFailure) throw this.#sourceFailure.error;
    this.#reportProgress();
    await atMost(clock, LAST_ACKNOWLEDGEMENT, this.#acknowledger.sent);
    if (this.#outdated) return "outdated";
    return this.#finale.left === 0 && !this.#replayer.busy ? "done" : "stopped";
  }

  #facts(): Facts {
    const { weight, underWay, lastBarrierAt, lastTurnAt } = this.#dealer;
    const halted = this.#state.settings.signal?.aborted || this.#attempt.signal.aborted || this.#sourceFailure;
    return {
      now: this.#attempt.clock.elapsed(),
      lastBarrierAt,
      lastTurnAt,
      bytes: Math.max(weight.input, weight.output, weight.state),
      turnsUnderWay: underWay.size,
      committing: this.#barrier !== "none" || this.#prompter.uncut,
      reading: (this.#finale.left > 0 || this.#replayer.busy) && !halted && !this.#outgrown && !this.#outdated,
      hurried: this.#barriers.wanted > this.#barriers.dealt || (this.#prompt > 0 && weight.input > 0),
    };
  }

  /** Waits for a fact, and tells whether the run is still reading. */
  async #until(holds: () => boolean): Promise<boolean> {
    while (this.#facts().reading && !holds()) await this.#changed.wait();
    return this.#facts().reading;
  }

  /** Has all that was dealt so far committed now, and tells whether the run is still reading. */
  #checkpoint(): Promise<boolean> {
    const wanted = this.#barriers.dealt + 1;
    this.#barriers.wanted = wanted;
    this.#changed.ring();
    return this.#until(() => this.#barriers.through >= wanted);
  }

  /** Waits until the run's count of dead letters is not `seen`. Gives the count, or undefined if no more will come. */
  async #moreLetters(seen: number | undefined): Promise<number | undefined> {
    const { committer } = this.#started;
    const count = () => committer.entry.totals.deadLetters;
    let reading = await this.#until(() => count() !== seen || (this.#finale.left === 1 && !this.#replayer.busy));
    for (let due = true; reading && due && count() === seen; due = committer.owes) reading = await this.#checkpoint();
    return reading && count() !== seen ? count() : undefined;
  }

  async #watchPlan(): Promise<void> {
    try {
      const outdated = this.#started.outdated();
      if (!outdated) return;
      await outdated;
      this.#outdated = this.#facts().reading;
    } catch (error) {
      if (this.#facts().reading) this.#sourceFailure = { error };
    }
    this.#changed.ring();
  }

  async #read({ source, session }: ConnectedSource): Promise<void> {
    const { sources, ledger, committer, reloads } = this.#started;
    const own = source.id === LetterSession.source;
    const drains = own ? sources.every((other) => other.source.drains) : source.drains;
    const open = () => !this.#replayer.holding && hasRoom(this.#facts(), this.#pace);
    try {
      if (own) (session as unknown as LetterSession).watch(ledger.letters, (seen) => this.#moreLetters(seen));
      const ends = committer.entry.past?.rewound?.ends[source.id];
      const reread = ends && (await rereadCounter(source, ends));
      for await (const event of session.read(committer.entry.positions[source.id])) {
        while (this.#facts().reading) {
          const resting = isHeldUp(this.#started.plan, this.#started.destinations, source);
          session.rest?.(resting);
          if (!resting && open()) break;
          await this.#changed.wait();
        }
        if (!this.#facts().reading) return;
        this.#dealer.event(source, event, reread?.(event));
        if (this.#prompt > 0 || !hasRoom(this.#facts(), this.#pace)) this.#changed.ring();
      }
      // Corrections that a rewind brought back are queued by the checkpoint that refuses their records.
      if (ends && (await this.#checkpoint())) await this.#until(() => !this.#replayer.busy);
      if (!this.#facts().reading) return;
      this.#dealer.end(source, !!(drains || this.#state.settings.drain || reloads));
      await this.#finale.ended(1);
    } catch (error) {
      if (this.#facts().reading) this.#sourceFailure = { error };
    }
    this.#changed.ring();
  }

  #draftAfter(parent: Checkpoint | undefined): Draft {
    return new Draft({ id: this.#state.environment.randomId(), parent: parent?.id, epoch: (parent?.epoch ?? 0) + 1 });
  }

  #sealed(draft: Draft, barrier: Barrier): Draft {
    const { emit, fail } = this.#attempt;
    const { committer } = this.#started;
    draft.segments.push(...barrier.deposits);
    const needless = draft.empty && !barrier.moved && !committer.owes && !committer.wants(barrier);
    emit({ kind: "phase", phase: "barrier", edge: "after", epoch: draft.checkpoint.epoch });
    this.#barrier = "committing";
    (needless ? this.#verify() : this.#commit(draft, barrier)).then(() => {
      this.#barrier = "none";
      this.#barriers.through++;
      this.#watch?.through();
      if (this.#facts().reading) this.#replayer.look();
      this.#state.progressed();
      this.#changed.ring();
    }, fail);
    return needless ? draft : this.#draftAfter(draft.checkpoint);
  }

  async #commit(draft: Draft, barrier: Barrier): Promise<void> {
    const { committer } = this.#started;
    const { clock } = this.#attempt;
    const began = clock.elapsed();
    this.#watch?.committing(draft);
    await committer.commit(draft, barrier);
    const last = { size: this.#pace.checkpointBytes, took: clock.elapsed() - began };
    this.#pace = { ...this.#pace, checkpointBytes: nextSize(this.#rhythm, last) };
    this.#acknowledger.offer({ ...committer.entry, positions: barrier.positions });
    recycle([...draft.pieces.values()].flatMap(({ piece }) => (piece?.bytes.buffer as ArrayBuffer) ?? []));
  }

  #reportProgress(): void {
    const { sources } = this.#started;
    this.#attempt.emit({
      kind: "progress",
      records: this.#records,
      finite: sources.every(({ session }) => session.finite),
      sources: Object.fromEntries(sources.map(({ source, session }) => [source.id, session.progress()])),
    });
    if (!this.#watch) return;
    const { turnsUnderWay, bytes } = this.#facts();
    const { turns, checkpointBytes } = this.#pace;
    this.#watch.report({ turns: Math.min(1, turnsUnderWay / turns), checkpoint: Math.min(1, bytes / checkpointBytes) });
  }
}
