import { type FSWatcher, watch } from "node:fs";
import { dirname, join } from "node:path";

const MODULE = /\.([cm]?[jt]s|json)$/;
/** One save can be several events. In milliseconds. */
const SETTLE = 10;

/** Tells when a file is saved. It watches folders, since editors save by putting a new file in the old one's place. */
export class Watcher {
  /** While it is set, any module in those folders counts: it may be the import that is missing. */
  broken = false;
  readonly #files = new Set<string>();
  readonly #folders = new Map<string, FSWatcher>();
  readonly #saved: () => void;
  #timer: NodeJS.Timeout | undefined;

  constructor(saved: () => void) {
    this.#saved = saved;
  }

  add(file: string): void {
    const folder = dirname(file);
    this.#files.add(file);
    if (this.#folders.has(folder)) return;
    const watcher = watch(folder, (_, name) => {
      if (name && !this.#files.has(join(folder, name)) && !(this.broken && MODULE.test(name))) return;
      clearTimeout(this.#timer);
      this.#timer = setTimeout(this.#saved, SETTLE);
    });
    this.#folders.set(
      folder,
      watcher.on("error", () => this.#folders.delete(folder)),
    );
  }

  close(): void {
    clearTimeout(this.#timer);
    for (const watcher of this.#folders.values()) watcher.close();
  }
}
