import { isDeepStrictEqual } from "node:util";
import { contextOf, crcOf, letterPiece, letterUnpacker } from "../checkpoint/letter-context.ts";
import { OnceflowError } from "../data/errors.ts";
import { type Records, TOMBSTONE } from "../data/formats/format.ts";
import type { Reentry } from "../plan/reentry.ts";
import type { LetterStore, QueuedLetter } from "../sinks/letters.ts";
import type { Log, Positions, Source, SourceContext } from "../sources/source.ts";
import { messageKey, type Touch, touchReader } from "./change-keys.ts";

const AGAIN = "If it is still wanted, send the record through the source again.";
const GONE = `The log no longer holds its record, so a newer change of its key may be gone too. ${AGAIN}`;
const MOVED = `Its correction may be of another row than its record, so it has no place in that row's order. ${AGAIN}`;
const newer = (origin: string) => `Its row has a newer change, at ${origin}. ${AGAIN}`;
const unread = (origin: string) => `The later record ${origin} cannot be read, and may have changed its row. ${AGAIN}`;

/** Stand for every row, and for a record with no message key, among the keys that letters are filed under. */
const ALL = "all";
const KEYLESS = "keyless";

interface Watched {
  readonly letter: QueuedLetter;
  readonly crc: number | undefined;
  readonly touch: NonNullable<Touch>;
}

/** One partition's letters. Those whose own records have been passed are filed under what would supersede them. */
interface Lane {
  next: number;
  readonly ahead: Map<number, Watched[]>;
  readonly passed: Map<string, Set<QueuedLetter>>;
}

/**
 * Finds the letters that a newer change has overtaken, by reading their partitions from their own records on. The
 * table cannot tell, since a delete leaves no trace in it. Compaction takes a key's older records first, so while a
 * letter's own record is in the log, the newest of its key is too.
 */
export class NewerChanges {
  /** The letters that must not be replayed, and why. */
  readonly held = new Map<QueuedLetter, string>();
  readonly #source: Source;
  readonly #log: Log;
  readonly #store: LetterStore;
  readonly #steps: readonly string[];
  readonly #touches: ReturnType<typeof touchReader>;
  readonly #lanes = new Map<string, Lane>();

  constructor({ source, keys, way }: Reentry, store: LetterStore) {
    this.#source = source as Source;
    this.#log = this.#source.log as Log;
    this.#store = store;
    this.#steps = [way.step, this.#source.id];
    this.#touches = touchReader(this.#source, keys);
  }

  async watch(letters: readonly QueuedLetter[]): Promise<void> {
    const touches = await this.#touches(letterUnpacker(this.#source)(letterPiece(letters))[0]);
    for (const [index, letter] of letters.entries()) {
      const touch = touches[index];
      // One that cannot be decoded overwrites nothing: it will be refused again.
      if (!touch) continue;
      const { partition = "", position = 0, crc } = contextOf(letter);
      const lane = this.#lanes.get(partition) ?? { next: position, ahead: new Map(), passed: new Map() };
      this.#lanes.set(partition, lane);
      lane.next = Math.min(lane.next, position);
      lane.ahead.set(position, [...(lane.ahead.get(position) ?? []), { letter, crc, touch }]);
    }
  }

  /** Reads on to these positions. A later call goes on from there. */
  async readTo(positions: Positions, context: Pick<SourceContext, "pipeline" | "signal" | "notice">): Promise<void> {
    const log = this.#log;
    const endOf = (partition: string) => (partition in positions ? log.offsetOf(positions[partition]) : 0);
    const behind = () => [...this.#lanes].some(([partition, { next }]) => next < endOf(partition));
    if (behind()) {
      const done = new AbortController();
      const stop = () => done.abort();
      context.signal.addEventListener("abort", stop, { signal: done.signal });
      try {
        context.signal.throwIfAborted();
        await this.#read(positions, { ...context, signal: done.signal, until: "end", memo: new Map() }, endOf, behind);
      } finally {
        stop();
      }
    }
    for (const { ahead } of this.#lanes.values()) {
      for (const { letter } of [...ahead.values()].flat()) this.held.set(letter, GONE);
      ahead.clear();
    }
  }

  async #read(
    positions: Positions,
    context: SourceContext,
    endOf: (partition: string) => number,
    behind: () => boolean,
  ) {
    const [source, log] = [this.#source, this.#log];
    const unpack = await source.unpacker();
    const session = await source.connect(context);
    try {
      const { lag } = await session.inspect(positions);
      const starts = Object.entries(positions).map(([partition, position]) => {
        const end = log.offsetOf(position) + (lag.partitions[partition] ?? 0);
        return [partition, log.at(position, this.#lanes.get(partition)?.next ?? end)];
      });
      const from = (await session.inspect(Object.fromEntries(starts))).positions;
      for (const [partition, lane] of this.#lanes) {
        const start = partition in from ? log.offsetOf(from[partition]) : lane.next;
        // Records were deleted between two reads.
        if (start > lane.next) this.#hold(lane, [ALL], GONE);
        lane.next = start;
      }
      const partitioned = Object.keys(positions).length > 1;
      for await (const event of behind() ? session.read(from) : []) {
        const lane = event.kind !== "backlog" && this.#lanes.get(event.partition);
        if (!lane || event.position === undefined) continue;
        const end = endOf(event.partition);
        for (const records of event.kind === "piece" && lane.next < end ? unpack(event.piece) : []) {
          await this.#take(event.partition, lane, records, end, partitioned);
        }
        lane.next = Math.max(lane.next, Math.min(end, log.offsetOf(event.position)));
        if (!behind()) return;
      }
      if (behind()) throw new OnceflowError("passing", "LOG_SHORT", `${source.id} ends before what was read from it.`);
    } finally {
      await session.close();
    }
  }

  async #take(partition: string, lane: Lane, records: Records, end: number, partitioned: boolean): Promise<void> {
    const touches = await this.#touches(records);
    const rows = [...touches.keys()].filter(
      (row) => records.positions[row] >= lane.next && records.positions[row] < end,
    );
    const own = rows.filter((row) => lane.ahead.has(records.positions[row]));
    const { keys } = records;
    // Read as a tombstone, a record gives the row that its message key names.
    const asTombstones = keys && { ...keys, flags: keys.flags.map((flags) => flags | TOMBSTONE) };
    const named = own.length > 0 && keys ? await this.#touches({ ...records, keys: asTombstones }) : [];
    const hits: { readonly origin: string; readonly keys: readonly string[]; readonly known: boolean }[] = [];
    const since = new Map<QueuedLetter, number>();
    for (const row of rows) {
      const position = records.positions[row];
      const touch = touches[row];
      const message = touch && !lane.ahead.has(position) ? undefined : messageKey(records, row);
      const blind = message === undefined ? [ALL] : [`message ${message}`, KEYLESS];
      const wanted = touch === "all" ? [ALL] : [...(touch ?? blind), "truncate"];
      if (wanted.some((key) => lane.passed.get(key)?.size))
        hits.push({ origin: this.#source.origin(partition, position), keys: wanted, known: !!touch });
      for (const { letter, crc, touch: sent } of lane.ahead.get(position) ?? []) {
        const rowsNamed = [touch, named[row]].filter(Boolean);
        if (crc !== crcOf(records, row)) this.held.set(letter, GONE);
        else if (rowsNamed.length > 0 ? !rowsNamed.some((was) => isDeepStrictEqual(was, sent)) : partitioned)
          this.held.set(letter, MOVED);
        else {
          since.set(letter, hits.length);
          const under = [
            ALL,
            message === undefined ? KEYLESS : `message ${message}`,
            ...(sent === "all" ? ["truncate"] : sent),
          ];
          for (const key of under) lane.passed.set(key, (lane.passed.get(key) ?? new Set()).add(letter));
        }
      }
      lane.ahead.delete(position);
    }
    if (hits.length === 0) return;
    // A later record that is itself still a dead letter has changed nothing.
    const refused = new Set(
      await this.#store.among(
        hits.map(({ origin }) => origin),
        this.#steps,
      ),
    );
    for (const [index, { origin, keys, known }] of hits.entries()) {
      if (refused.has(origin)) continue;
      this.#hold(lane, keys, known ? newer(origin) : unread(origin), (letter) => (since.get(letter) ?? 0) <= index);
    }
  }

  #hold({ passed }: Lane, keys: readonly string[], why: string, earlier = (_: QueuedLetter) => true): void {
    for (const letters of keys.map((key) => passed.get(key))) {
      for (const letter of letters ?? []) {
        if (!earlier(letter)) continue;
        letters?.delete(letter);
        if (!this.held.has(letter)) this.held.set(letter, why);
      }
    }
  }
}
