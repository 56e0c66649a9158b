import { commonest, tally } from "../../data/tally.ts";
import { fromDate, fromIso, toIso } from "../../data/time.ts";
import type { Decision, Ledger } from "../../sinks/ledger.ts";
import {
  type Correction,
  checkCorrection,
  type LetterFilter,
  type LetterStore,
  lettersChanged,
  pagesOf,
  QUEUE_PAGE,
  type QueuedLetter,
  type ReplayRequest,
  type ReplayStanding,
  type StoredLetter,
  shortened,
  sortLetters,
} from "../../sinks/letters.ts";
import type { Write } from "../disk.ts";
import { type Level, range } from "../level-disk.ts";
import { sealJson } from "../seal.ts";
import type { Books } from "./books.ts";
import { padded, parseRecord, recordHistory } from "./records.ts";
import { base64, corrected, firstOf, kept, LETTERS, type Letter, QUEUED, removed, withBytes } from "./stored-letter.ts";

const LAST_ID = "last letter";

const present = <T>(fields: object) =>
  Object.fromEntries(Object.entries(fields).filter(([, v]) => v !== undefined)) as T;

/** The dead letters of a ledger in the state folder. */
export class LocalLetters implements LetterStore {
  waiting = false;
  readonly #books: Books;

  constructor(books: Books) {
    this.#books = books;
  }

  async look(level: Level): Promise<void> {
    this.waiting = (await level.keys({ ...range(QUEUED), limit: 1 }).all()).length > 0;
  }

  /** What stores a decision's letters, and settles those that it replayed. */
  async decided(level: Level, decision: Decision): Promise<Write[]> {
    const { fresh, again } = sortLetters(decision);
    const stored = await level.get(LAST_ID);
    let [last] = stored ? parseRecord<[number]>(stored, this.#books) : [0];
    const at = toIso(fromDate(new Date()));
    const writes: Write[] = [];
    for (const { step, origin, reason, payload, key, original, context, ticket } of fresh) {
      const texts = { step: shortened(step), origin: shortened(origin), reason: shortened(reason) };
      const bytes = {
        payload: base64(payload),
        key: key?.length ? base64(key) : undefined,
        original: original && base64(original),
      };
      writes.push(kept({ id: String(++last), ...texts, ...bytes, at, context, ticket })[0]);
    }
    if (writes.length > 0) writes.push({ type: "put", key: LAST_ID, value: sealJson([last]) });
    for (const letter of await this.#stillQueued(level, decision.replayed ?? [])) {
      if (!letter) throw lettersChanged();
      const refused = again.get(letter.id);
      const why = refused && { step: shortened(refused.step), reason: shortened(refused.reason) };
      writes.push(...(why ? kept({ ...corrected(letter), ...why, queued: undefined }) : removed(letter)));
    }
    return writes;
  }

  /** Their records will be read again, so these letters must never be replayed. */
  async retired(level: Level): Promise<Write[]> {
    const writes: Write[] = [];
    for await (const letter of this.#matching(level, {}))
      writes.push(...kept({ ...letter, context: undefined, ticket: undefined, queued: undefined }));
    return writes;
  }

  async summary(filter: LetterFilter = {}): ReturnType<Ledger["deadLetters"]> {
    const counts = new Map<string, number>();
    let count = 0;
    await this.#each(filter, ({ reason }) => {
      count++;
      tally([reason], counts);
    });
    return { count, reasons: commonest(counts) };
  }

  async count(filter: LetterFilter): Promise<number> {
    return (await this.summary(filter)).count;
  }

  async page(filter: LetterFilter, limit: number, cut?: number): Promise<StoredLetter[]> {
    const page = await this.#books.read([], (level) => firstOf(this.#matching(level, filter), limit));
    return page.map((letter) => {
      const whole = withBytes(letter);
      const shown =
        cut === undefined ? whole : { ...whole, payload: whole.payload.subarray(0, cut), original: undefined };
      return present({ ...shown, at: letter.at, queued: !!letter.queued, held: letter.held });
    });
  }

  discard(filter: LetterFilter): Promise<number> {
    return this.#changeAll("discard", filter, (level) => this.#matching(level, filter), removed);
  }

  async queue({ ticket, letters, at }: ReplayRequest): ReturnType<LetterStore["queue"]> {
    const queue = (letter: Letter) =>
      kept({ ...letter, queued: letter.queued ?? {}, ticket, held: undefined, step: at ?? letter.step });
    if (!(Symbol.asyncIterator in letters)) {
      const queued = await this.#changeAll(
        "replay",
        { at, ...letters },
        (level) => this.#matching(level, letters),
        queue,
      );
      return { queued, missing: 0 };
    }
    const given = { count: 0 };
    const queued = await this.#changeAll(
      "replay",
      { at, corrected: true },
      (level) => this.#correcting(level, letters, given),
      queue,
    );
    return { queued, missing: given.count - queued };
  }

  async queued(): Promise<QueuedLetter[]> {
    const page = await this.#books.read([], async (level) => {
      const keys = await level.keys({ ...range(QUEUED), limit: QUEUE_PAGE }).all();
      return firstOf(this.#matching(level, { ids: keys.map((key) => key.slice(QUEUED.length)) }), QUEUE_PAGE);
    });
    this.waiting = page.length > 0;
    return page.map((letter) => present({ ...withBytes(corrected(letter)), ticket: letter.ticket, aside: false }));
  }

  hold(letters: ReadonlyMap<QueuedLetter, string>): Promise<void> {
    const reasons = [...letters.values()];
    return this.#books.change(async (level) => {
      const found = await this.#stillQueued(level, [...letters.keys()]);
      const writes = found.flatMap((letter, i) =>
        letter ? kept({ ...letter, queued: undefined, held: reasons[i] }) : [],
      );
      await level.batch(writes, { sync: true });
    });
  }

  async among(origins: readonly string[], steps: readonly string[]): Promise<string[]> {
    const [wanted, found] = [new Set(origins), new Set<string>()];
    await this.#each({}, ({ origin, step, context }) => {
      if (context && wanted.has(origin) && steps.includes(step)) found.add(origin);
    });
    return [...found];
  }

  async standing(ticket: string): Promise<ReplayStanding> {
    const standing = { queued: 0, refused: 0, held: 0 };
    const counts = new Map<string, number>();
    await this.#each({}, (letter) => {
      if (letter.ticket !== ticket) return;
      standing[letter.queued ? "queued" : letter.held ? "held" : "refused"]++;
      const reason = letter.held ?? letter.reason;
      if (!letter.queued) tally([reason], counts);
    });
    return { ...standing, reasons: commonest(counts) };
  }

  async #stillQueued(level: Level, letters: NonNullable<Decision["replayed"]>): Promise<(Letter | undefined)[]> {
    const found = await this.#byId(level, letters);
    return found.map((letter, i) => (letter?.queued && letter.ticket === letters[i].ticket ? letter : undefined));
  }

  async #byId(level: Level, letters: readonly { readonly id: string }[]): Promise<(Letter | undefined)[]> {
    const found = await level.getMany(letters.map(({ id }) => LETTERS + padded(id)));
    return found.map((bytes) => bytes && parseRecord<Letter>(bytes, this.#books));
  }

  async *#correcting(
    level: Level,
    corrections: AsyncIterable<Correction>,
    given: { count: number },
  ): AsyncIterable<Letter> {
    const seen = new Set<string>();
    const changed = (bytes: Uint8Array | undefined, was: string | undefined) =>
      bytes && base64(bytes) !== was ? base64(bytes) : undefined;
    for await (const page of pagesOf(corrections)) {
      given.count += page.length;
      for (const [i, letter] of (await this.#byId(level, page)).entries()) {
        if (!letter) continue;
        checkCorrection(page[i], letter.origin, seen.has(letter.id));
        seen.add(letter.id);
        yield {
          ...letter,
          queued: { payload: changed(page[i].payload, letter.payload), key: changed(page[i].key, letter.key) },
        };
      }
    }
  }

  async *#matching(
    level: Level,
    { ids, after = "0", step, reason = "", since, before }: LetterFilter,
  ): AsyncIterable<Letter> {
    const [from, to] = [since, before].map((time) => (time === undefined ? undefined : fromIso(time)));
    const first = LETTERS + padded(after);
    async function* named(keys: readonly string[]) {
      for (const key of keys) if (key > first) yield await level.get(key);
    }
    const keys = ids && [...new Set(ids.map((id) => LETTERS + padded(id)))].sort();
    for await (const bytes of keys ? named(keys) : level.values({ gt: first, lt: range(LETTERS).lt })) {
      const letter = bytes && parseRecord<Letter>(bytes, this.#books);
      if (!letter?.reason.includes(reason) || (step !== undefined && step !== letter.step)) continue;
      if ((from === undefined || fromIso(letter.at) >= from) && (to === undefined || fromIso(letter.at) < to))
        yield letter;
    }
  }

  #each(filter: LetterFilter, see: (letter: Letter) => void): Promise<void> {
    return this.#books.read(undefined, async (level) => {
      for await (const letter of this.#matching(level, filter)) see(letter);
    });
  }

  /** Changes all of some letters or none, records that, and gives how many they were. */
  async #changeAll(
    command: string,
    detail: object,
    find: (level: Level) => AsyncIterable<Letter>,
    change: (letter: Letter) => Write[],
  ): Promise<number> {
    if (!(await this.#books.read(false, async () => true))) return 0;
    return this.#books.change(async (level) => {
      const writes: Write[] = [];
      let count = 0;
      for await (const letter of find(level)) {
        count++;
        writes.push(...change(letter));
      }
      if (count > 0) await recordHistory(this.#books, `dead-letters ${command}`, JSON.stringify({ count, ...detail }));
      await level.batch(writes, { sync: true });
      return count;
    });
  }
}
