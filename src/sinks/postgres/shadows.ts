import { release } from "../../data/buffers.ts";
import type { Table } from "./catalog.ts";
import { type Counts, countIn, countsOf } from "./counts.ts";
import { type Numbered, numberRows } from "./encoder/recipe.ts";
import { sortRows } from "./encoder/sort.ts";
import type { Layout, Shadow } from "./layout.ts";
import { HUGE_BYTES, type Staging } from "./staging.ts";
import type { Staged } from "./statements.ts";
import type { Targets } from "./targets.ts";
import { surelyTaken, thinningOf } from "./upsert/likeness.ts";
import { findNeedless, type Thinning } from "./upsert/needless.ts";
import { thin } from "./upsert/thin.ts";
import type { Traits } from "./upsert/traits.ts";

interface Input {
  readonly index: number;
  counts: Counts;
  /** Not yet sent. */
  held: Numbered[];
  heldBytes: number;
  /** Sent to the bare shadow. */
  readonly kept: Numbered[];
  /** Set if its keys repeat, so that it is held to the end and thinned. Undefined until that is known. */
  thinning: Thinning | false | undefined;
  /** The length of its longest row, or Infinity once a row has lacked a NOT NULL value. */
  longest: number;
  /** Set once rows have been vouched for: what that counts on, and the `heldBytes` at which they are next thinned. */
  vouched?: { readonly traits: Traits; thinAt: number };
}

/** Rows are held back up to this, so that a trickle keeps no transaction open and tables take turns in long runs. */
const HELD_BYTES = 1024 * 1024;
/** And up to this while there is no connection to be had. */
const HELD_WAITING_BYTES = 8 * 1024 * 1024;
/** A checkpoint keeps chunks in memory for a shortcut up to this. */
const KEPT_BYTES = 2 * HUGE_BYTES;
/** If this share of the first rows is needless, then so are about half of a whole checkpoint's. */
const WORTH_THINNING = 0.02;
/** Rows are sorted this many at a time, which must span what one partition is read ahead of another. */
const SORTED_BYTES = 16 * 1024 * 1024;
/** Rows that are vouched for are thinned once they take this, and twice what the last time left. */
const WINDOW_BYTES = 8 * 1024 * 1024;
/** The engine does not count rows that are vouched for, so an input holds at most this much of them. */
const VOUCHED_BYTES = 3 * WINDOW_BYTES;

const releaseChunk = ({ chunk }: Numbered) => release([chunk.bytes.buffer, chunk.offsets.buffer] as ArrayBuffer[]);

/**
 * Gets one checkpoint's chunks into its shadows. There are two shortcuts, for which the chunks are kept, so that they
 * can be staged in full if a row is refused: appends go to bare shadows, in the order of their keys, and the changes
 * of hot keys are thinned.
 */
export class Shadows {
  readonly #targets: Targets;
  /** As they were when the checkpoint began. */
  readonly #layouts: Targets["layouts"];
  readonly #open: () => Promise<Staging>;
  readonly #inputs: readonly Input[];
  #staging: Staging | undefined;
  #bare: boolean;
  #bytes = 0;

  constructor(targets: Targets, open: () => Promise<Staging>) {
    const { layouts, waiting, clean } = targets;
    this.#targets = targets;
    this.#layouts = layouts;
    this.#open = open;
    this.#bare = layouts.every(({ bare }) => bare) && !waiting.any && clean.worthTrying();
    this.#inputs = layouts.map((_, index) => ({
      index,
      counts: countsOf([]),
      held: [],
      heldBytes: 0,
      kept: [],
      thinning: undefined,
      longest: 0,
    }));
  }

  get bare(): boolean {
    return this.#bare;
  }

  /** The tables have been altered since the checkpoint began, so what the shortcuts count on may not hold. */
  get outdated(): boolean {
    return this.#layouts !== this.#targets.layouts && (this.#bare || this.thinned.length > 0);
  }

  /** The inputs that have rows, with their layouts as they are now. */
  get staged(): Staged[] {
    return this.#used.map((input) => this.#stagedOf(input));
  }

  /** The tables whose rows `finish` has left to `sendThinned` or `restage`. */
  get thinned(): Table[] {
    return this.#inputs.flatMap(({ thinning, index }) => (thinning ? (this.#layouts[index].table as Table) : []));
  }

  /** `waits` says that there is no connection to be had yet. */
  async write(index: number, numbered: Numbered, waits: boolean): Promise<void> {
    const input = this.#inputs[index];
    const size = numbered.chunk.bytes.length;
    this.#bytes += size;
    if (size >= HUGE_BYTES) this.#bytes = Infinity;
    if (this.#bytes > KEPT_BYTES && (this.#bare || this.thinned.length > 0)) await this.restage();
    countIn(input.counts, numbered.chunk);
    input.longest = Math.max(input.longest, numbered.chunk.lacking ? Infinity : numbered.chunk.longest);
    input.held.push(numbered);
    input.heldBytes += size;
    const sorts = this.#bare && this.#layouts[index].sorting;
    const due = input.heldBytes >= (sorts ? SORTED_BYTES : waits ? HELD_WAITING_BYTES : HELD_BYTES);
    if (due || (!sorts && this.#staging?.isOpenFor(this.#shadowFor(input)))) await this.#sendUnlessThinned(input);
  }

  /**
   * Whether the table is sure to take all of an input's rows so far, and their keys are hot. The needless ones are then
   * dropped for good, so that memory follows the keys and not the changes.
   */
  vouch(index: number): boolean {
    const input = this.#inputs[index];
    const layout = this.#layouts[index];
    if (!input.thinning || input.heldBytes > VOUCHED_BYTES || this.outdated) return false;
    const { traits, proven } = this.#targets.habitsOf(layout.table as Table);
    if (!proven || !traits || input.longest > surelyTaken(layout, traits)) return false;
    input.vouched ??= { traits, thinAt: WINDOW_BYTES };
    if (input.heldBytes < input.vouched.thinAt) return true;
    const all = input.held;
    input.held = thin(all, input.thinning);
    all.forEach(releaseChunk);
    input.counts = countsOf(input.held);
    const left = input.held.reduce((sum, { chunk }) => sum + chunk.bytes.length, 0);
    this.#bytes -= input.heldBytes - left;
    input.heldBytes = left;
    input.vouched.thinAt = Math.max(WINDOW_BYTES, 2 * left);
    return true;
  }

  /** The tables for whose rows it has vouched, each with the traits that it counted on. */
  get vouched(): { readonly table: Table; readonly traits: Traits }[] {
    return this.#inputs.flatMap(({ vouched, index }) =>
      vouched ? { table: this.#layouts[index].table as Table, traits: vouched.traits } : [],
    );
  }

  async finish(): Promise<void> {
    for (const input of this.#used) await this.#sendUnlessThinned(input);
    await this.#staging?.finish();
  }

  /** Gives up both shortcuts, and stages with ordinals all rows that are not there yet. */
  async restage(): Promise<void> {
    this.#bare = false;
    for (const input of this.#inputs) {
      input.held = [...input.kept.splice(0), ...input.held];
      if (input.held.length > 0) await this.#send(input);
    }
    await this.#staging?.finish();
  }

  /** Stages the held changes less the needless ones, and gives what the shadows then hold. */
  async sendThinned(): Promise<Staged[]> {
    const staging = await this.#started();
    const staged: Staged[] = [];
    for (const input of this.#used) {
      const whole = this.#stagedOf(input);
      const { thinning } = input;
      if (!thinning) {
        staged.push(whole);
        continue;
      }
      const thinned = thin(input.held, thinning);
      staged.push({ ...whole, ...countsOf(thinned) });
      await this.#sendNumbered(whole.layout, thinned);
    }
    await staging.finish();
    return staged;
  }

  /** Frees the chunks that were kept for a shortcut which has worked. */
  release(): void {
    for (const { kept, held } of this.#inputs) [...kept.splice(0), ...held.splice(0)].forEach(releaseChunk);
  }

  get #used(): Input[] {
    return this.#inputs.filter(({ counts }) => counts.rows + counts.deletes + counts.truncates > 0);
  }

  #stagedOf({ index, counts }: Input): Staged {
    return { ...counts, layout: this.#targets.layouts[index] };
  }

  #shadowFor({ index }: Input): Shadow {
    const { bare, shadow } = this.#layouts[index];
    return this.#bare ? (bare as Shadow) : shadow;
  }

  #thinningOf(input: Input) {
    const { layouts, waiting } = this.#targets;
    const { table } = layouts[input.index];
    const traits = table && this.#targets.habitsOf(table).traits;
    const alone = layouts.filter((layout) => layout.table?.oid === table?.oid).length === 1;
    return traits && alone && !waiting.any ? thinningOf(this.#stagedOf(input), traits) : undefined;
  }

  async #sendUnlessThinned(input: Input): Promise<void> {
    let thinning = input.thinning !== false && this.#bytes <= KEPT_BYTES && this.#thinningOf(input);
    if (thinning && input.thinning === undefined) {
      const { count, rows } = findNeedless(input.held, thinning);
      const { thinnable } = this.#targets.habitsOf(this.#layouts[input.index].table as Table);
      if (count < WORTH_THINNING * rows || !thinnable.worthTrying()) thinning = false;
    }
    if (thinning) input.thinning = thinning;
    else await this.#send(input);
  }

  async #started(): Promise<Staging> {
    this.#staging = await this.#open();
    return this.#staging;
  }

  async #send(input: Input): Promise<void> {
    const staging = await this.#started();
    const layout = this.#layouts[input.index];
    const { held, heldBytes } = input;
    input.thinning = false;
    input.held = [];
    input.heldBytes = 0;
    if (!this.#bare) return this.#sendNumbered(layout, held);
    for (const numbered of held) input.kept.push(numbered);
    const sorted =
      layout.sorting && heldBytes >= HELD_BYTES && heldBytes < HUGE_BYTES && sortRows(held, layout.sorting);
    for (const numbered of sorted ? [sorted] : held) await staging.write(layout, layout.bare as Shadow, numbered);
    if (sorted) releaseChunk(sorted);
  }

  async #sendNumbered(layout: Layout, chunks: readonly Numbered[]): Promise<void> {
    const staging = await this.#started();
    for (const numbered of chunks) {
      await staging.write(layout, layout.shadow, { ...numbered, chunk: numberRows(numbered) });
      releaseChunk(numbered);
    }
  }
}
