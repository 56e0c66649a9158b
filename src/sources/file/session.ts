import { isDeepStrictEqual } from "node:util";
import { OnceflowError } from "../../data/errors.ts";
import type {
  Backlog,
  Inspection,
  Positions,
  SourceContext,
  SourceEvent,
  SourceProgress,
  SourceSession,
} from "../source.ts";
import type { Census } from "./census.ts";
import { type Found, find, namesAt, unreadable } from "./listing.ts";
import { OpenFile } from "./open-file.ts";
import type { Pass } from "./pass.ts";
import { currentName, type FileDetail, type FilePosition, firstName, markerOf, newPartition } from "./position.ts";
import { PATIENCE, Watch } from "./watch.ts";

type Events<Result = void> = AsyncGenerator<SourceEvent<FilePosition, FileDetail>, Result>;

/** A deleted file is remembered, in case it comes back, for an hour and then while it is one of the latest. */
const REMEMBERED_SECONDS = 3600;
const REMEMBERED_FILES = 10_000;
/** For how many milliseconds a census is taken to tell the lag. */
const CENSUS_HOLDS = 1000;
const TOLD_AT_ONCE = 64;

/** For a gzip file, whose position counts other bytes, this is an estimate. */
function bytesLeft(found: Found, position: FilePosition | undefined): number {
  if (position?.stamp === found.stamp) return 0;
  return position?.unread && found.name.endsWith(".gz") ? found.size : Math.max(found.size - (position?.bytes ?? 0), 0);
}

export class FileSession implements SourceSession<FilePosition, FileDetail> {
  readonly finite: boolean;
  readonly #context: SourceContext;
  readonly #watch: Watch;
  readonly #pass: Pass;
  #positions = new Map<string, FilePosition>();
  /** By name, the stamp at which a file has been read as far as it can be. */
  readonly #checked = new Map<string, string>();
  readonly #backlog = new Map<string, Backlog>();
  /** The partitions whose file the last census missed. A name can be free for an instant while it is replaced. */
  #missed = new Set<string>();
  #done = 0;
  #left = 0;
  #censusAt = 0;
  #file: OpenFile | undefined;

  constructor(path: string, encoding: string | undefined, pass: Pass, context: SourceContext) {
    this.#pass = pass;
    this.finite = context.until !== "follow";
    this.#context = context;
    if (!context.memo.has("watch")) context.memo.set("watch", new Watch(path, encoding));
    this.#watch = context.memo.get("watch") as Watch;
  }

  async inspect(stored: Positions<FilePosition> = {}): Promise<Inspection<FilePosition>> {
    const positions = new Map(Object.entries(stored));
    const { known, fresh, conflicts } = await this.#watch.census(positions, new Map(), this.#context).catch((error) => {
      throw unreadable(error);
    });
    const lag = [
      ...[...known].map(([partition, found]) => [found.name, bytesLeft(found, positions.get(partition))]),
      ...fresh.map(({ name, size }) => [name, size]),
    ];
    return {
      conflicts: [...conflicts.values()],
      positions: Object.fromEntries([...positions].filter(([partition]) => !conflicts.has(partition))),
      lag: { unit: "bytes", partitions: Object.fromEntries(lag) },
    };
  }

  async *read(from: Positions<FilePosition>): Events {
    this.#positions = new Map(Object.entries(from));
    try {
      yield* this.finite ? this.#readToEnd() : this.#follow();
    } catch (error) {
      throw unreadable(error);
    }
  }

  /** It goes by names and sizes alone, and leaves it to the next census to tell which file is which. */
  async measure(): Promise<void> {
    if (performance.now() - this.#censusAt < CENSUS_HOLDS) return;
    const { place } = this.#watch;
    const read = new Map([...this.#positions].map(([partition, at]) => [currentName(partition, at), at]));
    this.#left = find(place.root, namesAt(place)).reduce(
      (sum, found) => sum + bytesLeft(found, read.get(found.name)),
      0,
    );
  }

  progress(): SourceProgress {
    return { unit: "bytes", done: this.#done, left: Math.max(this.#left, 0) };
  }

  async close(): Promise<void> {
    await this.#file?.close();
  }

  async *#readToEnd(): Events {
    // All files are waited for before any is read, so that their order does not depend on timing.
    let census = await this.#census();
    const names = new Set(census.fresh.map(({ name }) => name));
    for (const deadline = performance.now() + PATIENCE; performance.now() < deadline; census = await this.#census()) {
      if (!this.#unready(census).some((name) => names.has(name))) break;
      await this.#watch.pause(this.#context.signal);
    }
    const leftOut = new Set(this.#unready(census));
    let unfinished = yield* this.#round(census, (name) => !leftOut.has(name));
    for (const deadline = performance.now() + PATIENCE; unfinished.length > 0 && performance.now() < deadline; ) {
      await this.#watch.pause(this.#context.signal);
      const again = new Set(unfinished);
      unfinished = yield* this.#round(await this.#census(), (name) => again.has(name));
    }
    const say = (names: string) =>
      `Not loaded to the end, since still being written: ${names}. Run again later, or use --follow.`;
    this.#watch.tell(this.#context, "FILE_LEFT_OUT", [...leftOut, ...unfinished], say);
    yield* this.#announce([...this.#backlog.keys()], "finished");
  }

  async *#follow(): Events {
    for (;;) {
      const census = await this.#census();
      const unready = new Set(this.#unready(census));
      yield* this.#round(census, (name) => !unready.has(name));
      await this.#watch.pause(this.#context.signal);
    }
  }

  async #census(): Promise<Census> {
    const census = await this.#watch.census(this.#positions, this.#checked, this.#context);
    this.#censusAt = performance.now();
    const [conflict] = census.conflicts.values();
    if (conflict) throw new OnceflowError("passing", "FILE_CHANGED", conflict.what);
    const say = (names: string) => `Not loaded while the name is a temporary one: ${names}.`;
    this.#watch.tell(this.#context, "FILE_TEMPORARY", census.temporary, say);
    return census;
  }

  #unready({ fresh }: Census): string[] {
    const names = fresh.filter((file) => !this.#watch.isReady(file)).map(({ name }) => name);
    this.#watch.tell(this.#context, "FILE_WAITING", names, (names) => `Waiting for ${names} to stop changing.`);
    return names;
  }

  /** Reads what is new in the chosen files. Returns the names of those that it could not read to their end. */
  async *#round(census: Census, chosen: (name: string) => boolean): Events<string[]> {
    yield* this.#track(census);
    const files = new Map(census.known);
    const taken = new Map<string, unknown>(this.#positions);
    for (const found of census.fresh) {
      const partition = newPartition(found.name, taken);
      taken.set(partition, found);
      files.set(partition, found);
    }
    const due = new Map(
      [...files].filter(([partition, { name, stamp }]) => {
        const position = this.#positions.get(partition);
        const checked = this.#checked.get(name) === stamp;
        return chosen(name) && position?.stamp !== stamp && !checked;
      }),
    );
    this.#left = [...due].reduce(
      (sum, [partition, found]) => sum + bytesLeft(found, this.#positions.get(partition)),
      0,
    );
    const atEnd = this.finite ? "finished" : "caught-up";
    yield* this.#announce([...due.keys()], "behind");
    yield* this.#announce(
      [...new Set([...this.#backlog.keys(), ...census.known.keys()])].filter((partition) => !due.has(partition)),
      atEnd,
    );

    const unfinished: string[] = [];
    const untold: string[] = [];
    const lastNew = [...due.keys()].findLastIndex((partition) => !this.#positions.has(partition));
    for (const [index, [partition, found]] of [...due].entries()) {
      const ended = yield* this.#readFile(partition, found);
      if (!ended) unfinished.push(found.name);
      if (ended || !this.finite) untold.push(partition);
      // Telling costs a turn, and changes nothing while a new file that is yet to come holds event time back.
      if (index + 1 >= lastNew || untold.length === TOLD_AT_ONCE) yield* this.#announce(untold.splice(0), atEnd);
    }
    if (this.#watch.place.single) yield* this.#mark(files);
    return unfinished;
  }

  /** Keeps a marker from when the log is first seen with no record until it and all that it was rotated to are read. */
  *#mark(files: ReadonlyMap<string, Found>): Generator<SourceEvent<FilePosition, FileDetail>> {
    const { pattern: log } = this.#watch.place;
    const marker = markerOf(log);
    const [partition, found] = [...files].find(([, { name }]) => name === log) ?? [];
    if (partition === undefined || !found) return;
    if (this.#positions.size === 0) {
      yield this.#move(marker, { bytes: 0, hash: "", line: 1, since: String(found.modified) });
    } else if (this.#positions.has(marker) && this.#positions.has(partition)) {
      const read = ([key, { name, stamp }]: [string, Found]) =>
        name === log || this.#positions.get(key)?.stamp === stamp || this.#checked.get(name) === stamp;
      if ([...files].every(read)) yield this.#move(marker, undefined);
    }
  }

  /** Records renames and deletions. */
  *#track({ known, deleted }: Census): Generator<SourceEvent<FilePosition, FileDetail>> {
    const renames: string[] = [];
    for (const [partition, { name }] of known) {
      const position = this.#positions.get(partition) as FilePosition;
      const before = currentName(partition, position);
      if (name !== before) renames.push(`${name} (was ${before})`);
      if (name === before && !position.gone) continue;
      const { name: _, gone: __, ...rest } = position;
      yield this.#move(partition, name === firstName(partition) ? rest : { ...rest, name });
    }
    const say = (names: string) => `Renamed, and what was loaded before is not loaded again: ${names}.`;
    this.#watch.tell(this.#context, "FILE_RENAMED", renames, say);

    const now = Math.floor(Date.now() / 1000);
    const gone = (partition: string) => this.#positions.get(partition)?.gone ?? now;
    for (const [i, partition] of deleted.toSorted((a, b) => gone(b) - gone(a)).entries()) {
      const { stamp: _, ...position } = this.#positions.get(partition) as FilePosition;
      if (!position.gone) this.#checked.delete(currentName(partition, position));
      if (i >= REMEMBERED_FILES && now - gone(partition) > REMEMBERED_SECONDS) {
        this.#backlog.delete(partition);
        yield this.#move(partition, undefined);
      } else if (!position.gone && (this.finite || this.#missed.has(partition))) {
        yield this.#move(partition, { ...position, gone: now });
      }
    }
    this.#missed = new Set(deleted);
  }

  async *#readFile(partition: string, listed: Found): Events<boolean> {
    const { witness, whole, encoding, place } = this.#watch;
    const from = this.#positions.get(partition);
    const file = await OpenFile.open(listed, this.#context.signal, encoding);
    if (!file) return false;
    this.#file = file;
    try {
      const { found } = file;
      // The file may have changed since the census, which may be long ago.
      if (found.stamp !== listed.stamp && !(from ? await witness.holds(file, from) : this.#watch.isReady(found)))
        return false;
      const quiet = this.#watch.isQuiet(found);
      const name = found.name === firstName(partition) ? {} : { name: found.name };
      let counted = found.size - bytesLeft(found, from);
      const tell = (code: string, say: (names: string) => string) =>
        this.#watch.tell(this.#context, code, [found.name], say);
      const stretches = this.#pass(file, from, { finite: this.finite, quiet, whole, upload: !place.single, tell });
      let next = await stretches.next();
      for (; !next.done; next = await stretches.next()) {
        const { piece, last } = next.value;
        const { unread: _, stamp: __, ...reached } = next.value.position;
        const sealed = last && next.value.ended && quiet && !witness.assumes(file);
        const position = {
          ...reached,
          ...name,
          ...(!last && { unread: true }),
          ...(sealed && { stamp: found.stamp }),
        } as const;
        witness.note(file, position);
        const more = Math.max((last ? found.size : file.reached) - counted, 0);
        counted += more;
        this.#done += more;
        this.#left -= more;
        if (isDeepStrictEqual(position, from)) continue;
        const moved = this.#move(partition, position);
        yield piece ? { kind: "piece", partition, position, piece } : moved;
      }
      if (quiet) this.#checked.set(found.name, found.stamp);
      if (quiet && !next.value) {
        const say = (names: string) =>
          `Waiting for the rest of ${names}, which ends in the middle of a record, an array or a gzip, or lacks its last newline or its footer.`;
        tell("FILE_UNFINISHED", say);
      }
      return next.value;
    } finally {
      await file.close();
    }
  }

  #move(partition: string, position: FilePosition | undefined): SourceEvent<FilePosition, FileDetail> {
    if (position) this.#positions.set(partition, position);
    else this.#positions.delete(partition);
    return { kind: "moved", partition, position };
  }

  *#announce(partitions: readonly string[], backlog: Backlog): Generator<SourceEvent<FilePosition, FileDetail>> {
    const changed = partitions.filter((partition) => this.#backlog.get(partition) !== backlog);
    for (const partition of changed) this.#backlog.set(partition, backlog);
    if (changed.length > 0)
      yield { kind: "backlog", partitions: Object.fromEntries(changed.map((partition) => [partition, backlog])) };
  }
}
