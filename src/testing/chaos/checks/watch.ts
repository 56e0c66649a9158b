import { counted } from "../../../cli/text.ts";
import type { Feed } from "../feed.ts";
import type { Invariant } from "../options.ts";
import type { Subject } from "../subjects/subject.ts";
import { Loop } from "../wait.ts";
import type { Findings } from "./findings.ts";
import { checkInvariants } from "./invariants.ts";

/** What the group has committed, for each feed that has a group and could be asked. */
export type Offsets = ReadonlyMap<Feed, readonly number[]>;

const OFFSETS_PATIENCE = 250;

/** The reader that polls offsets and output throughout a run. */
export class Watch {
  /** How often it found that the group's offsets had moved. */
  offsetMoves = 0;
  readonly #subject: Subject;
  readonly #findings: Findings;
  readonly #invariants: Readonly<Record<string, Invariant>>;
  readonly #excused = new Map<Feed, readonly number[]>();
  readonly #last = new Map<Feed, string>();
  #asking: Promise<Offsets> | undefined;
  #invariantReads = 0;
  #loop: Loop | undefined;

  constructor(subject: Subject, findings: Findings, invariants: Readonly<Record<string, Invariant>> = {}) {
    this.#subject = subject;
    this.#findings = findings;
    this.#invariants = invariants;
  }

  get failure(): Loop["failure"] {
    return this.#loop?.failure;
  }

  /** Reads grow dearer with the tables, and must leave the machine to the loader. */
  start(): void {
    this.#loop = new Loop(
      () => this.read(),
      (took) => Math.min(500, Math.max(20, 3 * took)),
    );
  }

  async stop(): Promise<void> {
    await this.#loop?.stop();
  }

  /** The database is about to lose commits, so offsets up to what has been produced may rightly lead it. */
  excuseOffsets(): void {
    for (const feed of this.#subject.feeds)
      this.#excused.set(
        feed,
        feed.log.map((indexes) => indexes.length),
      );
  }

  /** Offsets are read first: the output only grows, so the other order would raise false alarms. */
  async read(): Promise<void> {
    const offsets = await this.#offsets();
    for (const [index, store] of this.#subject.stores.entries()) {
      if (store.embedded) continue;
      // Before anything is loaded, the tables that an invariant names may not exist.
      const judges = index === 0 && this.#subject.loaded > 0;
      const problems = await store.outlet.read(async (snapshot) => {
        await this.#subject.observe(store, snapshot, this.#unexcused(offsets));
        return judges ? checkInvariants(this.#invariants, snapshot) : undefined;
      });
      if (problems) this.#invariantReads++;
      for (const problem of problems ?? []) this.#findings.fail("invariants", problem);
    }
  }

  /** Says what was looked at. `atEnd` counts the invariants that were checked once. */
  conclude(atEnd: number): void {
    const count = Object.keys(this.#invariants).length;
    const parts = [
      count > 0 && `${count} at each of ${counted(this.#invariantReads, "read")}`,
      atEnd > 0 && `${atEnd} at the end`,
    ];
    if (count + atEnd === 0) this.#findings.skip("invariants", "none were given");
    else this.#findings.checked("invariants", parts.filter(Boolean).join(", "));
    if (this.offsetMoves === 0) this.#findings.skip("offsets", "no offsets were committed");
    else this.#findings.checked("offsets", `they moved ${counted(this.offsetMoves, "time")}`);
  }

  #unexcused(offsets: Offsets): Offsets {
    const due = (feed: Feed, offset: number, partition: number) => offset > (this.#excused.get(feed)?.[partition] ?? 0);
    return new Map(
      [...offsets].map(([feed, all]) => [feed, all.map((offset, p) => (due(feed, offset, p) ? offset : 0))]),
    );
  }

  /** A broker that is down must not keep the reader from the output. A late answer is still older than the next read. */
  async #offsets(): Promise<Offsets> {
    this.#asking ??= this.#ask();
    let timer: NodeJS.Timeout | undefined;
    const late = new Promise<undefined>((resolve) => {
      timer = setTimeout(() => resolve(undefined), OFFSETS_PATIENCE);
    });
    const offsets = await Promise.race([this.#asking, late]);
    clearTimeout(timer);
    if (offsets) this.#asking = undefined;
    return offsets ?? new Map();
  }

  async #ask(): Promise<Offsets> {
    const offsets = new Map<Feed, readonly number[]>();
    for (const feed of this.#subject.feeds) {
      const committed = await feed.inlet.offsets?.committed().catch(() => undefined);
      if (!committed?.some((offset) => offset > 0)) continue;
      offsets.set(feed, committed);
      if (this.#last.get(feed) !== String(committed)) this.offsetMoves++;
      this.#last.set(feed, String(committed));
    }
    return offsets;
  }
}
