import { type Chunk, sizeOf, stretchOf } from "./encoder.ts";
import { type Block, type FileFormat, fillsBlock, type Lane } from "./format.ts";

/** The rows of one file to be, in their order. */
class FileContents {
  readonly #format: FileFormat;
  readonly #blocks: Block[] = [];
  #loose: (readonly [lanes: readonly Lane[], entry: number])[] = [];
  #rows = 0;
  #bytes = 0;

  constructor(format: FileFormat) {
    this.#format = format;
  }

  addBlock(block: Block): void {
    this.#pack();
    this.#blocks.push(block);
  }

  addLoose(lanes: readonly Lane[], entry: number, rows: number): void {
    this.#loose.push([lanes, entry]);
    this.#rows += rows;
    this.#bytes += sizeOf(lanes, entry);
    if (fillsBlock(this.#rows, this.#bytes)) this.#pack();
  }

  /** Gives the file's parts, and forgets them. */
  finish(): Uint8Array[] {
    this.#pack();
    return this.#format.assemble(this.#blocks.splice(0));
  }

  #pack(): void {
    if (this.#rows === 0) return;
    const joined = this.#loose[0][0].map((_, lane) =>
      Buffer.concat(this.#loose.map(([lanes, entry]) => stretchOf(lanes[lane], entry))),
    );
    this.#blocks.push(this.#format.pack(joined, this.#rows));
    this.#loose = [];
    this.#rows = 0;
    this.#bytes = 0;
  }
}

/**
 * What one checkpoint adds to a table: a file in each folder. It waits in memory, where it counts towards the size of
 * the checkpoint, so that no file is open however many folders there are.
 */
export class TableContents {
  /** By the path of their folder in the table's. */
  readonly files = new Map<string, FileContents>();
  readonly #format: FileFormat;

  constructor(format: FileFormat) {
    this.#format = format;
  }

  add({ packed, loose, lanes }: Chunk): void {
    for (const { path, block } of packed) this.#file(path).addBlock(block);
    for (const [entry, { path, rows }] of loose.entries()) if (rows > 0) this.#file(path).addLoose(lanes, entry, rows);
  }

  #file(path: string): FileContents {
    const file = this.files.get(path) ?? new FileContents(this.#format);
    this.files.set(path, file);
    return file;
  }
}
