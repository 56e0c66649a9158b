import type { Batch } from "../data/batch.ts";
import { invariant } from "../data/errors.ts";
import { takeRows } from "../data/select.ts";
import type { DeadLetter, Decision, LedgerEntry, Totals } from "../sinks/ledger.ts";
import type { Closing, WriteRefusal } from "../sinks/sink.ts";
import type { Source } from "../sources/source.ts";
import { type KeptPiece, lettersAgain, lettersOf, refusedRow, rowLetter, type Unpack } from "./dead-letters.ts";
import { keptRows, type OpenDestination } from "./destination.ts";
import type { Barrier, Draft, Staged } from "./draft.ts";
import { FloodGuard } from "./flood.ts";
import { commitParcels, type Decided, decisionTime, deliver, lateLetters } from "./follow.ts";
import { type Followed, LateFloodGuard, rowsIn } from "./late.ts";
import { type Parcel, packParcel } from "./outbox.ts";
import { clocksAfter, pastAfter, type Recall, rereadLetters } from "./past.ts";
import type { SnapshotStore } from "./store.ts";

/** What the last decision left for the next one to do. */
export interface Debt {
  readonly followed: readonly Followed[];
  readonly outbox: boolean;
}

export interface CommitterOptions {
  readonly entry: LedgerEntry;
  readonly debt: Debt;
  readonly destinations: readonly OpenDestination[];
  readonly store: SnapshotStore;
  readonly recall: Recall;
  readonly maxRejected: number;
  /** The end of the sources is for good: no later run goes on from it. */
  readonly drains: boolean;
  /** Set if the targets reload. Told the id of the checkpoint that ends the reload, before that is decided. */
  readonly reloading: ((id: string) => void) | undefined;
  now(): number;
  /** Runs a step of the protocol, unless the run has been given up. */
  phase<T>(name: "prepare" | "snapshot" | "decide" | "follow", epoch: number, step: () => Promise<T>): Promise<T>;
  decided(entry: Decision["entry"], refused: readonly { readonly reason: string }[]): void;
}

interface Prepared {
  readonly destination: OpenDestination;
  readonly rows: number;
  readonly parcels: readonly Parcel[];
  /** No row was refused, so its writes are exactly the parcels. */
  readonly clean: boolean;
}

/** A load that has had good records before is not made a failure by a few more bad ones. */
const hasNoGood = ({ records, deadLetters }: Totals) => records <= deadLetters;

/** Takes checkpoints through prepare, snapshot, decide and follow, one at a time. */
export class Committer {
  readonly #options: CommitterOptions;
  readonly #flood: FloodGuard;
  readonly #lateFlood: LateFloodGuard;
  readonly #unpackers = new Map<Source, Unpack>();
  #entry: LedgerEntry;
  #debt: Debt;

  constructor(options: CommitterOptions) {
    this.#options = options;
    this.#entry = options.entry;
    this.#debt = options.debt;
    this.#flood = new FloodGuard(options.maxRejected);
    this.#lateFlood = new LateFloodGuard(options.maxRejected);
  }

  get entry(): LedgerEntry {
    return this.#entry;
  }

  /** Another decision is needed even if no more input comes. */
  get owes(): boolean {
    return this.#debt.outbox;
  }

  /** A checkpoint is needed at this barrier, even if it is empty. */
  wants({ final }: Barrier): boolean {
    const { destinations, drains, reloading } = this.#options;
    return (final && !!reloading) || destinations.some(({ session }) => session.due?.(final && drains));
  }

  async commit(draft: Draft, barrier: Barrier): Promise<void> {
    const { destinations, store, phase, reloading, recall } = this.#options;
    const { checkpoint, segments } = draft;
    const { epoch } = checkpoint;
    invariant(checkpoint.parent === this.#entry.checkpoint?.id, "a checkpoint came before its parent was decided");

    const prepared = await phase("prepare", epoch, () =>
      Promise.all(destinations.map((d) => prepare(draft, d, d.leads ? this.#closing(draft, d, barrier) : undefined))),
    );
    const refusing = await this.#review(draft, barrier.final);
    const followers = prepared.filter(({ destination }) => !destination.leads);
    const outbox = followers.flatMap(({ parcels }) => parcels.map(({ part }) => part));
    const snapshot = await phase("snapshot", epoch, () => store.propose(checkpoint.id, barrier.positions, segments));

    const letters = [...this.#debt.followed.flatMap((late) => late.letters), ...draft.letters];
    const replays = [...draft.replays.values()];
    const again = replays.flatMap(lettersAgain);
    // A letter that is refused again is no new one.
    const added = letters.length + again.length - new Set(again.map(({ replayOf }) => replayOf)).size;
    const before = this.#entry.totals;
    const totals = {
      records: [...draft.pieces.values()].reduce(
        (sum, kept) => sum + (kept.source.internal ? 0 : kept.records),
        before.records,
      ),
      rows: prepared.reduce(
        (sum, { destination, rows }) => sum + (destination.steps[0]?.target.internal ? 0 : rows),
        before.rows,
      ),
      deadLetters: refusing.reduce((sum, kept) => sum + kept.refusals.length, before.deadLetters + added),
    };
    await this.#lateFlood.review(this.#debt.followed, barrier.final && hasNoGood(totals));
    const { positions } = barrier;
    const reloaded = barrier.final && !!reloading;
    const reached = reloaded ? { snapshot: checkpoint.id, positions: {}, fingerprint: {} } : { snapshot, positions };
    const { marks, ...past } = pastAfter(this.#entry, recall, draft, positions);
    const entry = {
      ...this.#entry,
      ...reached,
      ...past,
      ...clocksAfter(this.#entry, draft),
      checkpoint,
      totals,
      decidedAt: decisionTime(this.#options.now(), this.#entry.decidedAt, followers),
    };
    if (reloaded) reloading(checkpoint.id);
    const lead = draft.staging(destinations.find((destination) => destination.leads) as OpenDestination);
    const deadLetters = this.#letters([...letters, ...again], refusing);
    const replayed = replays.flatMap((replay) => replay.letters);
    await phase("decide", epoch, () =>
      lead.transaction.commit({
        entry,
        segments: reloaded ? [] : segments,
        outbox,
        deadLetters,
        reloaded,
        replayed,
        marks,
      }),
    );
    this.#entry = entry;
    this.#options.decided(entry, [...letters, ...refusing.flatMap((kept) => kept.refusals)]);

    const followed = await phase("follow", epoch, () =>
      Promise.all(followers.map((follower) => follow(draft, entry, follower, this.#options.maxRejected))),
    );
    this.#debt = { followed, outbox: outbox.length > 0 };
    await store.promote();
  }

  #closing(draft: Draft, destination: OpenDestination, { final }: Barrier): Closing {
    const { drains, maxRejected } = this.#options;
    const letters = async (write: number, rows: readonly number[]) => {
      const staged = draft.staging(destination).writes[write];
      const { turn, origins } = staged;
      if (!origins) return rows.map((row) => originless(destination, staged, row, ""));
      const refusals = rows.map((row) => refusalOf(destination, staged, row, ""));
      const replay = draft.replays.get(turn);
      if (replay) return lettersAgain({ ...replay, refusals }).map(({ replayOf, ...letter }) => letter);
      const kept = draft.pieces.get(turn) as KeptPiece;
      return [...lettersOf({ ...kept, refusals }, await this.#unpacker(kept.source))];
    };
    return { final: final && drains, last: final, maxRejected, letters };
  }

  async #unpacker(source: Source): Promise<Unpack> {
    const unpack = this.#unpackers.get(source) ?? (await source.unpacker());
    this.#unpackers.set(source, unpack);
    return unpack;
  }

  /** Applies the flood rule, and gives the pieces that have refusals. */
  async #review(draft: Draft, final: boolean): Promise<KeptPiece[]> {
    const refusing: KeptPiece[] = [];
    for (const kept of draft.pieces.values()) {
      const { source, refusals } = kept;
      refusals.sort((a, b) => a.record - b.record);
      const reasons = new Map(refusals.map(({ record, reason }) => [record, reason]));
      this.#flood.observe(source.floodScope === "source" ? source.id : kept.partition, kept.records, reasons);
      if (refusals.length === 0) continue;
      await this.#unpacker(source);
      refusing.push(kept);
    }
    this.#flood.observeUnordered("the shuffle", draft.crossed, draft.letters);
    if (final && hasNoGood(this.#options.entry.totals)) this.#flood.requireOneGood();
    return refusing;
  }

  *#letters(ready: readonly DeadLetter[], refusing: readonly KeptPiece[]): Iterable<DeadLetter> {
    yield* ready;
    for (const kept of refusing) {
      const letters = lettersOf(kept, this.#unpackers.get(kept.source) as Unpack);
      const rewound = this.#entry.past?.rewound;
      yield* rewound ? rereadLetters(letters, rewound, this.#options.recall) : letters;
    }
  }
}

function rowOf({ inputs }: OpenDestination, { input, batch, parcel }: Staged, row: number) {
  return refusedRow(inputs[input].schema, (parcel?.batch ?? batch) as Batch, row);
}

function originless(destination: OpenDestination, staged: Staged, row: number, reason: string) {
  return rowLetter(destination.steps[staged.input].id, rowOf(destination, staged, row), reason);
}

function refusalOf(destination: OpenDestination, staged: Staged, row: number, reason: string) {
  const { id: step, place } = destination.steps[staged.input];
  const refused = place === undefined ? undefined : rowOf(destination, staged, row);
  return { step, record: (staged.origins as Uint32Array)[row], reason, row: refused };
}

async function prepare(draft: Draft, destination: OpenDestination, closing: Closing | undefined): Promise<Prepared> {
  const { transaction, writes } = draft.staging(destination);
  const refused = await transaction.prepare(closing);
  const overdue = transaction.overdue?.() ?? [];
  for (const letter of overdue) draft.letters.push(letter);
  const byWrite = writes.map((): WriteRefusal[] => []);
  for (const refusal of refused) {
    const { write, row, reason } = refusal;
    invariant(row < writes[write]?.rows, `${destination.sink.kind} refused a row that it was not given`);
    byWrite[write].push(refusal);
    const staged = writes[write];
    if (staged.origins) draft.refuse(staged.turn, refusalOf(destination, staged, row, reason));
    else draft.letters.push(originless(destination, staged, row, reason));
  }
  const parcels: Parcel[] = [];
  for (const [write, { rows, parcel }] of writes.entries()) {
    if (!parcel) continue;
    const kept = byWrite[write].length > 0 && takeRows(parcel.batch, keptRows(rows, byWrite[write]));
    parcels.push(kept ? await packParcel(parcel.step, parcel, kept) : parcel);
  }
  const rows = writes.reduce((sum, write) => sum + write.rows, -refused.length - overdue.length);
  return { destination, rows, parcels, clean: refused.length === 0 };
}

async function follow(
  draft: Draft,
  decided: Decided,
  { destination, parcels, clean }: Prepared,
  maxRejected: number,
): Promise<Followed> {
  const { transaction } = draft.staging(destination);
  // What a follower remembers refusing must be numbered as the outbox is, which lacks the refused rows.
  if (!clean) await transaction.abort();
  const letters = clean
    ? lateLetters(parcels, await commitParcels(destination, transaction, decided, parcels))
    : await deliver(destination, decided, parcels, maxRejected);
  return { follower: destination, rows: rowsIn(parcels), letters };
}
