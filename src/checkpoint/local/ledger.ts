import { randomUUID } from "node:crypto";
import { readdir, readFile, rm } from "node:fs/promises";
import { join } from "node:path";
import {
  type Amendment,
  type Decision,
  type Ledger,
  type LedgerEntry,
  ledgerMoved,
  type Segment,
} from "../../sinks/ledger.ts";
import type { Write } from "../disk.ts";
import { type Level, range } from "../level-disk.ts";
import { sealJson } from "../seal.ts";
import type { Books } from "./books.ts";
import { LocalLetters } from "./letters.ts";
import { padded, parseRecord, recordHistory, writeDurably } from "./records.ts";

interface Head {
  readonly entry: LedgerEntry;
  /** LevelDB passes over a damaged part of its log in silence, and the count shows if that held state. */
  readonly segments: number;
  /** A file beside the store: LevelDB would write so many short-lived bytes several times. */
  readonly outbox?: { readonly file: string; readonly sizes: readonly number[] };
}

const HEAD = "head";
const SEGMENTS = "segment ";
const OUTBOX = "outbox-";

const stepPrefix = (step: string) => `${SEGMENTS}[${JSON.stringify(step)},`;
const groupPrefix = ({ step, group }: Segment) => `${stepPrefix(step)}${group},`;
const keyOf = (segment: Segment) => `${groupPrefix(segment)}"${padded(segment.epoch)}",${segment.full}]`;

async function deletions(level: Level, prefixes: readonly string[]): Promise<Write[]> {
  const keys = await Promise.all(prefixes.map((prefix) => level.keys(range(prefix)).all()));
  return keys.flat().map((key) => ({ type: "del", key }));
}

/** The lead's contract on LevelDB, for a pipeline with no sink that can lead. */
export class LocalLedger implements Ledger {
  readonly letters: LocalLetters;
  readonly #books: Books;

  constructor(books: Books) {
    this.#books = books;
    this.letters = new LocalLetters(books);
  }

  async read(): Promise<LedgerEntry | undefined> {
    await this.#books.refresh();
    return this.#books.read(undefined, async (level) => {
      await this.letters.look(level);
      return (await this.#head(level))?.entry;
    });
  }

  async amend(decide: (entry: LedgerEntry | undefined) => Amendment | undefined): Promise<LedgerEntry | undefined> {
    if (!(await this.read()) && !decide(undefined)) return undefined;
    return this.#books.change(async (level) => {
      const head = await this.#head(level);
      const amendment = decide(head?.entry);
      if (!amendment) return head?.entry;
      const { entry, drop = [], record } = amendment;
      const everything = drop === "everything";
      const dropped = await deletions(level, everything ? [SEGMENTS] : drop.map(stepPrefix));
      const kept = everything ? { segments: 0 } : { ...head, segments: (head?.segments ?? 0) - dropped.length };
      if (record) await recordHistory(this.#books, record.command, record.detail);
      await this.#store(level, { ...kept, entry }, [
        ...dropped,
        ...(everything ? await this.letters.retired(level) : []),
      ]);
      return entry;
    });
  }

  decide(decision: Decision): Promise<void> {
    const { entry, segments, outbox } = decision;
    return this.#books.change(async (level) => {
      const head = await this.#head(level);
      const { claim, checkpoint } = head?.entry ?? {};
      const ours = claim?.run === entry.claim.run && claim.generation === entry.claim.generation;
      if (!head || !ours || checkpoint?.id !== entry.checkpoint.parent) throw ledgerMoved();
      const outdated = decision.reloaded ? [SEGMENTS] : segments.filter(({ full }) => full).map(groupPrefix);
      const replaced = await deletions(level, outdated);
      const added = segments.map((segment): Write => ({ type: "put", key: keyOf(segment), value: segment.bytes }));
      const letters = await this.letters.decided(level, decision);
      const file = OUTBOX + randomUUID();
      if (outbox.length > 0)
        await writeDurably(this.#books.folder, file, outbox, "w").catch(async (error) => {
          await this.#sweep(head);
          throw error;
        });
      const stored = outbox.length > 0 ? { file, sizes: outbox.map(({ length }) => length) } : undefined;
      const count = head.segments - replaced.length + added.length;
      await this.#store(level, { entry, segments: count, outbox: stored }, [...replaced, ...added, ...letters]);
    });
  }

  async *segments(snapshot: string): AsyncIterable<Segment> {
    const books = this.#books;
    // An iterator sees the store as it was when the iterator was made, and no change comes between these two.
    const { head, entries } = await this.#naming(snapshot, async (head, level) => ({
      head,
      entries: level.iterator({ ...range(SEGMENTS), highWaterMarkBytes: 1 << 20 }),
    }));
    let count = 0;
    try {
      for await (const [key, bytes] of entries) {
        const [step, group, epoch, full] = JSON.parse(key.slice(SEGMENTS.length));
        count++;
        yield { step, group, epoch: Number(epoch), full, bytes: new Uint8Array(bytes) };
      }
    } catch (error) {
      throw books.failure(error);
    }
    if (count !== head.segments)
      throw books.damaged(`it has ${count} parts of state, and should have ${head.segments}`);
  }

  async *outbox(snapshot: string): AsyncIterable<Uint8Array> {
    const { folder } = this.#books;
    yield* await this.#naming(snapshot, async ({ outbox }) => {
      if (!outbox) return [];
      if (!(await readdir(folder)).includes(outbox.file)) throw this.#books.damaged("its outbox is missing");
      const bytes = await readFile(join(folder, outbox.file));
      let at = 0;
      return outbox.sizes.map((size) => {
        at += size;
        return new Uint8Array(bytes.buffer, bytes.byteOffset, bytes.length).subarray(at - size, at);
      });
    });
  }

  deadLetters(): ReturnType<Ledger["deadLetters"]> {
    return this.letters.summary();
  }

  async #naming<T>(snapshot: string, work: (head: Head, level: Level) => Promise<T>): Promise<T> {
    if (!(await this.read())) throw ledgerMoved();
    return this.#books.change(async (level) => {
      const head = await this.#head(level);
      if (head?.entry.snapshot !== snapshot) throw ledgerMoved();
      return work(head, level);
    });
  }

  async #head(level: Level): Promise<Head | undefined> {
    const bytes = await level.get(HEAD);
    return bytes && parseRecord(bytes, this.#books);
  }

  async #store(level: Level, head: Head, writes: readonly Write[]): Promise<void> {
    await level.batch([...writes, { type: "put", key: HEAD, value: sealJson(head) }], { sync: true });
    await this.letters.look(level);
    await this.#sweep(head);
  }

  async #sweep({ outbox }: Head): Promise<void> {
    const { folder } = this.#books;
    const stale = (await readdir(folder)).filter((name) => name.startsWith(OUTBOX) && name !== outbox?.file);
    await Promise.all(stale.map((name) => rm(join(folder, name), { force: true })));
  }
}
