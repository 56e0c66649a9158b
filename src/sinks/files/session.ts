import { hash } from "node:crypto";
import { mkdir, opendir } from "node:fs/promises";
import { join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { release } from "../../data/buffers.ts";
import { syncFolder } from "../../data/durable.ts";
import { type Conflict, OnceflowError } from "../../data/errors.ts";
import { widen } from "../../data/infer.ts";
import type { Checkpoint } from "../ledger.ts";
import type { Held, Opened, SinkContext, SinkInput, SinkSession, SinkTransaction } from "../sink.ts";
import { TableContents } from "./contents.ts";
import { Desk, type Holding, moved, type NewFile } from "./desk.ts";
import { inFolder, jsonParts, unlessMissing } from "./disk.ts";
import type { Chunk, Recipe } from "./encoder.ts";
import { type FileFormat, formatOf } from "./format.ts";
import { layoutOf } from "./layout.ts";
import { badTable, type FileOptions } from "./options.ts";
import { notePath, readNote, type TableNote, tableExists } from "./table.ts";

/** One `to` step. */
interface Writer extends TableNote {
  readonly table: string;
  readonly files: FileFormat;
}

/** The number of files in one checkpoint from which the partitions are likely a mistake. */
const MANY_FILES = 1000;

const shapeOf = ({ format, levels }: TableNote) =>
  `${format} ${levels.length > 0 ? `partitioned by ${levels.join(", ")}` : "with no partitions"}`;

class FolderSession implements SinkSession<Chunk, Recipe> {
  readonly #root: string;
  readonly #context: SinkContext;
  readonly #writers: readonly Writer[];
  readonly #desk: Desk;
  #holding: Holding = { tables: [] };
  #warned = false;

  constructor(root: string, context: SinkContext, writers: readonly Writer[]) {
    this.#root = root;
    this.#context = context;
    this.#writers = writers;
    this.#desk = new Desk(root, context.pipeline, context.shard, context.signal);
  }

  holds(): Promise<Held> {
    return inFolder(this.#root, async () => ({ id: (await this.#desk.read()).id }));
  }

  inspect(): Promise<Conflict[]> {
    return inFolder(this.#root, async () => {
      await this.#checkShapes();
      const conflicts: Conflict[] = [];
      for (const table of (await this.#desk.read()).tables) {
        if (!this.#writers.some((writer) => writer.table === table) || (await tableExists(this.#root, table))) continue;
        conflicts.push({
          code: "TARGET_DROPPED",
          what: this.#gone(table),
          consequence: "It is made again, and gets only the records that are not loaded yet.",
        });
      }
      return conflicts;
    });
  }

  #gone(table: string): string {
    return `The folder ${join(this.#root, table)}, which this pipeline has written to, is gone.`;
  }

  /** No reader could take a table whose files differ in format or in their levels of folders. */
  async #checkShapes(): Promise<void> {
    const writers = this.#writers.filter(({ schema }) => schema.length > 0);
    for (const writer of writers) {
      const { table } = writer;
      const others = [await readNote(this.#root, table), ...writers.filter((other) => other.table === table)];
      const other = others.find((note) => note && shapeOf(note) !== shapeOf(writer));
      if (other)
        throw badTable(table, `it holds ${shapeOf(other)}, and cannot also take ${shapeOf(writer)}. Write to another`);
    }
  }

  accept(id: string | undefined): Promise<void> {
    return inFolder(this.#root, async () => {
      const { tables } = await this.#desk.take();
      const exist = await Promise.all(tables.map((table) => tableExists(this.#root, table)));
      this.#holding = { id, tables: tables.filter((_, i) => exist[i]) };
      await this.#desk.record(this.#holding);
    });
  }

  occupied(): Promise<string[]> {
    return inFolder(this.#root, async () => {
      const occupied: string[] = [];
      for (const table of new Set(this.#writers.map((writer) => writer.table))) {
        const folder = await unlessMissing(opendir(join(this.#root, table)));
        if (await folder?.read().finally(() => folder.close())) occupied.push(table);
      }
      return occupied;
    });
  }

  open(): Promise<Opened<Recipe>> {
    return inFolder(this.#root, async () => {
      this.#holding = await this.#desk.take();
      const foldsCase = await this.#desk.foldsCase();
      return { recipes: this.#writers.map(() => ({ foldsCase })) };
    });
  }

  begin(checkpoint: Checkpoint): SinkTransaction<Chunk> {
    const desk = this.#desk;
    let contents = this.#writers.map(({ files }) => new TableContents(files));
    const buffers: ArrayBuffer[] = [];
    let staged: { readonly stage: string; readonly paths: string[]; readonly tables: string[] } | undefined;
    const abort = async () => {
      const stage = staged?.stage;
      staged = undefined;
      if (stage) await inFolder(this.#root, () => desk.discard(stage));
    };
    return {
      async write(input, chunk) {
        contents[input].add(chunk);
        for (const { block } of chunk.packed) buffers.push(block.bytes.buffer as ArrayBuffer);
      },
      prepare: () =>
        inFolder(this.#root, async () => {
          const tables = [
            ...new Set(this.#writers.filter((_, i) => contents[i].files.size > 0).map(({ table }) => table)),
          ];
          const files = [...this.#filesOf(checkpoint, contents), ...(await this.#notesOf(tables))];
          contents = [];
          if (files.length > 0)
            staged = { stage: await desk.stage(files), paths: files.map(({ path }) => path), tables };
          release(buffers.splice(0));
          return [];
        }),
      commit: () =>
        inFolder(this.#root, async () => {
          const { id } = await desk.read();
          if (id === checkpoint.id) await this.#skip(abort);
          else if (id !== checkpoint.parent) throw moved(this.#root);
          else {
            const { stage, paths = [], tables = [] } = staged ?? {};
            // Once the record may name the stage, it must not be dropped.
            staged = undefined;
            // A recorded table that has no folder is one that was removed.
            const added = tables.filter((table) => !this.#holding.tables.includes(table));
            for (const table of added) await mkdir(join(this.#root, table), { recursive: true });
            if (added.length > 0) await syncFolder(this.#root);
            this.#holding = { id: checkpoint.id, tables: [...this.#holding.tables, ...added], stage };
            await desk.record(this.#holding);
            if (stage) await desk.publish(stage, paths);
          }
          return [];
        }),
      abort,
    };
  }

  /** If another session recorded the checkpoint, its files may not all be in place yet. */
  async #skip(abort: () => Promise<void>): Promise<void> {
    await abort();
    if (!(await this.#desk.settled())) throw moved(this.#root);
  }

  #filesOf({ id, epoch }: Checkpoint, contents: readonly TableContents[]): NewFile[] {
    const digest = hash("sha256", `${this.#desk.owner} ${id}`).slice(0, 20);
    const files = this.#writers.flatMap(({ table, files: { extension } }, input) => {
      const name = `part-${String(epoch).padStart(9, "0")}-${digest}-${input}${extension}`;
      return [...contents[input].files].map(([path, file]) => ({
        path: `${table}/${path}${name}`,
        parts: () => file.finish(),
      }));
    });
    if (files.length >= MANY_FILES && !this.#warned) {
      this.#warned = true;
      const what = `One checkpoint adds ${files.length} files to ${this.#root}, one for each partition.`;
      this.#context.notice("MANY_FILES", `${what} Partition by fields with fewer values for larger files.`);
    }
    return files;
  }

  /** The notes that these tables' new files outdate. */
  async #notesOf(tables: readonly string[]): Promise<NewFile[]> {
    const files: NewFile[] = [];
    for (const table of tables) {
      const stored = await readNote(this.#root, table);
      if (!stored && this.#holding.tables.includes(table) && !(await tableExists(this.#root, table))) {
        throw new OnceflowError("passing", "FOLDER_FAILED", this.#gone(table));
      }
      const own = this.#writers.filter((writer) => writer.table === table && writer.schema.length > 0);
      const schema = [...(stored ? [stored] : []), ...own].map((note) => note.schema).reduce(widen);
      const note: TableNote = { format: own[0].format, levels: own[0].levels, schema };
      if (isDeepStrictEqual(note, stored)) continue;
      files.push({ path: notePath(table), parts: () => jsonParts(note) });
      const changed = schema.filter(({ type }, i) => stored && !isDeepStrictEqual(type, stored.schema[i]?.type));
      if (changed.length === 0) continue;
      const fields = changed.map(({ name, type }) => `${JSON.stringify(name)} (${type.kind})`).join(", ");
      const advice = "Have readers merge the files' schemas, as DuckDB does with union_by_name.";
      this.#context.notice("FIELDS_CHANGED", `New files of ${table} differ from older ones in ${fields}. ${advice}`);
    }
    return files;
  }

  async close(): Promise<void> {}
}

export async function openSession(root: string, context: SinkContext): Promise<SinkSession<Chunk, Recipe>> {
  const writers = (context.inputs as readonly SinkInput<FileOptions>[]).map(async (input) => {
    const { levels, stored } = layoutOf(input);
    const note = { format: input.options.format, levels: levels.map(({ key }) => key), schema: input.schema };
    return { ...note, table: input.name, files: await formatOf(input, stored) };
  });
  return new FolderSession(root, context, await Promise.all(writers));
}
