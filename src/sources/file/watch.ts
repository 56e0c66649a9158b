import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { OnceflowError } from "../../data/errors.ts";
import type { SourceContext } from "../source.ts";
import { type Census, takeCensus } from "./census.ts";
import { type Found, type Place, placeOf } from "./listing.ts";
import { someOf } from "./names.ts";
import type { FilePosition } from "./position.ts";
import { Witness } from "./recognition.ts";

/** A file that has not changed for this long is taken to be at rest. */
const QUIET = 1000;
/** How long a run waits for files to come to rest before it ends, or calls a change a conflict. */
export const PATIENCE = 5000;
/** A followed file that never rests is a log, and no upload. */
const RESTLESS = 30_000;
const POLL = 200;

/** Looks at a path again and again. It lives as long as the run, so that a recovery starts from what is known. */
export class Watch {
  readonly witness = new Witness();
  /** The stamps of gzip files that were found whole. */
  readonly whole = new Set<string>();
  readonly encoding: string | undefined;
  readonly #path: string;
  readonly #told = new Set<string>();
  /** When each file was first seen, and first seen as it is now. */
  #seen = new Map<string, { readonly stamp: string; readonly first: number; readonly since: number }>();
  #place: Place | undefined;
  #cost = 0;

  constructor(path: string, encoding: string | undefined) {
    this.encoding = encoding;
    this.#path = path;
  }

  get place(): Place {
    return this.#place as Place;
  }

  /** A conflict may be a rotation or a copy that is half done, so it stands only when the files have come to rest. */
  async census(
    positions: ReadonlyMap<string, FilePosition>,
    checked: ReadonlyMap<string, string>,
    context: SourceContext,
  ): Promise<Census> {
    const { signal } = context;
    const place = this.#place ?? placeOf(this.#path);
    const deadline = performance.now() + PATIENCE;
    for (let looks = 1; ; looks++) {
      const began = performance.now();
      const census = await takeCensus(positions, {
        place,
        witness: this.witness,
        signal,
        encoding: this.encoding,
        checked,
      });
      this.#cost = performance.now() - began;
      if (!this.#place && census.known.size + census.fresh.length === 0)
        this.#nothingThere(place, census, positions, context);
      this.#place = place;
      this.#note([...census.known.values(), ...census.fresh]);
      const settled = looks > 1 && (census.fresh.every((file) => this.isQuiet(file)) || began > deadline);
      if (census.conflicts.size === 0 || settled) return census;
      await this.pause(signal);
    }
  }

  /** The file's own time says so at once. Watching it says so too if its server's clock runs ahead. */
  isQuiet({ name, stamp, changed }: Found): boolean {
    const seen = this.#seen.get(name);
    return Date.now() - changed >= QUIET || (seen?.stamp === stamp && performance.now() - seen.since >= QUIET);
  }

  /** Whether a file of which nothing has been read may be read now. One that was asked for by name always may. */
  isReady(file: Found): boolean {
    if ((this.place.single && file.name === this.place.pattern) || this.isQuiet(file)) return true;
    return performance.now() - (this.#seen.get(file.name)?.first ?? Infinity) >= RESTLESS;
  }

  /** Looking takes a small share of the time, however many files there are. */
  pause(signal: AbortSignal): Promise<void> {
    return sleep(Math.min(Math.max(POLL, 5 * this.#cost), PATIENCE / 2), undefined, { signal });
  }

  /** One notice for those of the names that the run has not had this notice for. */
  tell(context: SourceContext, code: string, names: readonly string[], say: (names: string) => string): void {
    const untold = names.filter((name) => !this.#told.has(`${code} ${name}`));
    if (this.#told.size > 100_000) this.#told.clear();
    for (const name of names) this.#told.add(`${code} ${name}`);
    if (untold.length > 0) context.notice(code, say(someOf(untold)));
  }

  #note(files: readonly Found[]): void {
    const now = performance.now();
    const entries = files.map(({ name, stamp }) => {
      const seen = this.#seen.get(name);
      return [name, seen?.stamp === stamp ? seen : { stamp, first: seen?.first ?? now, since: now }] as const;
    });
    this.#seen = new Map(entries);
  }

  /** An empty folder is a drop folder with nothing new, and so is any path that has had files. Else it is a slip. */
  #nothingThere(place: Place, census: Census, positions: ReadonlyMap<string, unknown>, context: SourceContext): void {
    const follows = context.until === "follow";
    if (census.conflicts.size > 0) return;
    if ((place.single || !existsSync(place.root)) && !(follows && positions.size > 0)) {
      throw new OnceflowError(
        "usage",
        "FILE_NOT_FOUND",
        `There is no file or folder ${place.single ? this.#path : place.root}.`,
      );
    }
    if (place.root !== this.#path && !follows && positions.size + census.temporary.length === 0) {
      throw new OnceflowError("usage", "FILE_NOT_FOUND", `No file matches ${this.#path}.`);
    }
    context.notice("FILE_NONE", `There are no files to read at ${this.#path}${follows ? " yet" : ""}.`);
  }
}
