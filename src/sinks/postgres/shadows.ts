import { release } from "../../data/buffers.ts";
import type { Table } from "./catalog.ts";
import { type Chunk, numberRows } from "./encoder/recipe.ts";
import type { Shadow } from "./layout.ts";
import { HUGE_BYTES, type Numbered, type Staging } from "./staging.ts";
import type { Staged } from "./statements.ts";
import type { Targets } from "./targets.ts";
import { thinningOf } from "./upsert/likeness.ts";
import { findNeedless, type Thinning, withoutNeedless } from "./upsert/thin.ts";

type Counts = { -readonly [Name in "rows" | "deletes" | "truncates"]: number } & { readonly absent: number[] };

interface Input {
  readonly index: number;
  readonly counts: Counts;
  /** Not yet sent. */
  held: Numbered[];
  heldBytes: number;
  /** Sent to the bare shadow. */
  readonly kept: Numbered[];
  /** Set if its keys repeat, so that it is held to the end and thinned. Undefined until that is known. */
  thinning: Thinning | false | undefined;
}

/** Rows are held back up to this, so that a trickle keeps no transaction open and tables take turns in long runs. */
const HELD_BYTES = 1024 * 1024;
/** And up to this while there is no connection to be had. */
const HELD_WAITING_BYTES = 8 * 1024 * 1024;
/** A checkpoint keeps chunks in memory for a shortcut up to this. */
const KEPT_BYTES = 2 * HUGE_BYTES;
/** If this share of the first rows is needless, then so are about half of a whole checkpoint's. */
const WORTH_THINNING = 0.02;

const releaseChunk = ({ chunk }: Numbered) => release([chunk.bytes.buffer, chunk.offsets.buffer] as ArrayBuffer[]);
const noCounts = (): Counts => ({ rows: 0, deletes: 0, truncates: 0, absent: [] });

function tally(counts: Counts, chunk: Chunk): void {
  counts.rows += chunk.offsets.length - 1 - chunk.deletes - chunk.truncates;
  counts.deletes += chunk.deletes;
  counts.truncates += chunk.truncates;
  chunk.absent.forEach((count, flag) => {
    counts.absent[flag] = (counts.absent[flag] ?? 0) + count;
  });
}

/**
 * Gets one checkpoint's chunks into its shadows. There are two shortcuts, for which the chunks are kept, so that they
 * can be staged in full if a row is refused: appends go to bare shadows, and the changes of hot keys are thinned.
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
      counts: noCounts(),
      held: [],
      heldBytes: 0,
      kept: [],
      thinning: undefined,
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
    tally(input.counts, numbered.chunk);
    input.held.push(numbered);
    input.heldBytes += size;
    const due = input.heldBytes >= (waits ? HELD_WAITING_BYTES : HELD_BYTES);
    if (due || this.#staging?.isOpenFor(this.#shadowOf(input))) await this.#sendUnlessThinned(input);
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
      const { flags } = findNeedless(input.held, thinning);
      const counts = noCounts();
      for (const [i, numbered] of input.held.entries()) {
        const chunk = withoutNeedless(numbered, flags[i], thinning);
        tally(counts, chunk);
        if (chunk.bytes.length > 0) await staging.write(whole.layout, whole.layout.shadow, { ...numbered, chunk });
      }
      staged.push({ ...whole, ...counts });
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

  #shadowOf({ index }: Input): Shadow {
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
    input.thinning = false;
    input.heldBytes = 0;
    for (const numbered of input.held.splice(0)) {
      const { chunk, first } = numbered;
      if (this.#bare) {
        await staging.write(layout, layout.bare as Shadow, numbered);
        input.kept.push(numbered);
      } else {
        await staging.write(layout, layout.shadow, { chunk: numberRows(chunk, first), first });
        releaseChunk(numbered);
      }
    }
  }
}
