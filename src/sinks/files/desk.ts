import { hash, randomBytes } from "node:crypto";
import { mkdir, readdir, rename, rm, stat } from "node:fs/promises";
import { dirname, join } from "node:path";
import { syncFolder } from "../../data/durable.ts";
import { OnceflowError } from "../../data/errors.ts";
import { makeFolder } from "../../data/folders.ts";
import { forEach, jsonParts, readJson, unlessMissing, writeSynced } from "./disk.ts";

/** Beside the tables. Query engines pass over names that start with an underscore. */
export const OWN_FOLDER = "_onceflow";

const DESK = "desk-";
const HELD = "held";
const MANIFEST = "manifest";

/** What a pipeline has committed to a folder. */
export interface Holding {
  readonly id?: string;
  /** The tables that it has added files to. */
  readonly tables: readonly string[];
  /** Where the checkpoint's files wait until they are moved into the tables. */
  readonly stage?: string;
}

/** A file to add, with its path from the root. */
export interface NewFile {
  readonly path: string;
  parts(): readonly Uint8Array[];
}

const nonce = () => randomBytes(8).toString("hex");

export function moved(root: string): OnceflowError {
  return new OnceflowError("passing", "FOLLOWER_MOVED", `Another copy of the pipeline has written to ${root}.`);
}

/**
 * The one folder in which a pipeline stages its files and records its checkpoint. A session takes it over by giving
 * it a new name. Every path of the session before then leads nowhere, so a frozen copy that wakes can neither stage,
 * record, publish nor delete. Staged files have numbers for names, which no reader's glob matches.
 */
export class Desk {
  /** Tells the files of this pipeline from those of others in the same table. */
  readonly owner: string;
  readonly #root: string;
  readonly #home: string;
  readonly #signal: AbortSignal;
  #path = "";

  constructor(root: string, pipeline: string, shard: number, signal: AbortSignal) {
    const digest = hash("sha256", `${shard} ${pipeline}`).slice(0, 16);
    this.owner = `${pipeline.replace(/[^\w-]/g, "_").slice(0, 64)}-${digest}`;
    this.#root = root;
    this.#home = join(root, OWN_FOLDER, this.owner);
    this.#signal = signal;
  }

  async #find(): Promise<string | undefined> {
    const name = (await unlessMissing(readdir(this.#home)))?.find((name) => name.startsWith(DESK));
    return name && join(this.#home, name);
  }

  /** Changes nothing, and works whoever has the desk. */
  async read(): Promise<Holding> {
    const path = await this.#find();
    const holding = path === undefined ? undefined : await readJson<Holding>(join(path, HELD));
    if (!holding && path !== (await this.#find())) throw moved(this.#root);
    return holding ?? { tables: [] };
  }

  /** Whether all files of the recorded checkpoint are in their tables. */
  async settled(): Promise<boolean> {
    const { stage } = await this.read();
    const path = await this.#find();
    return !stage || !(await readdir(path as string)).includes(stage);
  }

  /** Fences every other session, clears away what they left, and completes the checkpoint that was recorded last. */
  async take(): Promise<Holding> {
    const before = (await this.#find()) ?? (await this.#create());
    this.#path = join(this.#home, DESK + nonce());
    await rename(before, this.#path);
    // The session before may have died before its record was on the disk, and no file may show without that.
    for (const path of [this.#path, this.#home, dirname(this.#home), this.#root]) await syncFolder(path);
    const holding = await this.read();
    const left = (await readdir(this.#path)).filter((name) => name !== HELD && name !== holding.stage);
    const begun = (await readdir(dirname(this.#home))).filter((name) => name.startsWith(`${this.owner}.`));
    for (const name of [...left, ...begun.map((name) => join("..", "..", name))]) await this.discard(name);
    const paths = holding.stage && (await readJson<string[]>(join(this.#path, holding.stage, MANIFEST)));
    if (holding.stage) await this.publish(holding.stage, paths || []);
    return holding;
  }

  /** Of two sessions that do this at once, only one can rename its folder to a name that holds nothing. */
  async #create(): Promise<string> {
    const fresh = `${this.#home}.${nonce()}`;
    const first = (await makeFolder(join(fresh, DESK))) ?? fresh;
    for (let made = this.#root; made.startsWith(first); made = dirname(made)) await syncFolder(dirname(made));
    await rename(fresh, this.#home);
    return join(this.#home, DESK);
  }

  async foldsCase(): Promise<boolean> {
    return (await unlessMissing(stat(join(this.#root, OWN_FOLDER.toUpperCase())))) !== undefined;
  }

  /** Writes files durably where no reader looks, and gives the name of the stage. */
  async stage(files: readonly NewFile[]): Promise<string> {
    const stage = `stage-${nonce()}`;
    const folder = join(this.#path, stage);
    await mkdir(folder);
    try {
      await forEach(files.keys(), this.#signal, (i) => writeSynced(join(folder, String(i)), files[i].parts()));
      await writeSynced(join(folder, MANIFEST), jsonParts(files.map(({ path }) => path)));
      await syncFolder(folder);
      await syncFolder(this.#path);
    } catch (error) {
      // On a full disk, others may need the room before this run is back.
      await this.discard(stage);
      throw error;
    }
    return stage;
  }

  /** The commit. From here on the stage is published, by this session or the next. */
  async record(holding: Holding): Promise<void> {
    const next = join(this.#path, `${HELD}-${nonce()}`);
    await writeSynced(next, jsonParts(holding));
    await rename(next, join(this.#path, HELD));
    await syncFolder(this.#path);
  }

  /** Moves what is still in a stage into the tables. A file moves once, so one that a user has removed stays away. */
  async publish(stage: string, paths: readonly string[]): Promise<void> {
    const folder = join(this.#path, stage);
    const waiting = new Set(paths.length > 0 ? await readdir(folder) : []);
    await forEach(paths.keys(), this.#signal, async (i) => {
      if (!waiting.has(String(i))) return;
      const path = join(this.#root, paths[i]);
      await mkdir(dirname(path), { recursive: true });
      await rename(join(folder, String(i)), path);
    });
    const parents = new Set<string>();
    for (const path of paths) for (let up = dirname(path); !parents.has(up); up = dirname(up)) parents.add(up);
    await forEach(parents, this.#signal, (path) => unlessMissing(syncFolder(join(this.#root, path))));
    await this.discard(stage);
  }

  discard(name: string): Promise<void> {
    return rm(join(this.#path, name), { recursive: true, force: true });
  }
}
