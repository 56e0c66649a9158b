import { crc32 } from "@node-rs/crc32";
import { type FileMetaData, parquetMetadata, parquetSchema, type RowGroup, type SchemaTree } from "hyparquet";
import { assembleColumn } from "hyparquet/src/assemble.js";
import { parquetHeader, readPage } from "hyparquet/src/column.js";
import { DEFAULT_PARSERS } from "hyparquet/src/convert.js";
import { isFlatColumn, isListLike, isMapLike } from "hyparquet/src/schema.js";
import { bufferOf, viewOf } from "../../buffers.ts";
import { out } from "../../render.ts";
import { MAX_RECORD_BYTES } from "../../types.ts";
import { Cursor } from "./cursor.ts";
import { checkPage, expandPage, expect, readerOf, valuesIn } from "./page.ts";
import type { ParquetHeader } from "./parquet.ts";
import { type Leaf, leafOf, putBytes, type Stored } from "./values.ts";

/** Reads a run of the file, into memory of its own. */
export type Slice = (at: number, length: number) => Uint8Array;

type Page = ReturnType<typeof readPage>;
type Render = (value: unknown) => string;

const MAGIC = "PAR1";
/** What the pages in hand may take: one of each flat column, with its dictionary, and all of each nested one. */
const MAX_HELD_BYTES = 2 ** 31;
/** About what a value costs beside its bytes: a slot in an array and, in a nested column, a string. */
const [FLAT_COST, NESTED_COST] = [8, 40];

const keyOf = (name: string) => Buffer.from(JSON.stringify(name)).toString("latin1");

/** A row past the limit of a record is cut behind it, and is still refused. */
function putRow(keys: readonly DataView[], columns: readonly Cursor[]): void {
  const limit = out.at + MAX_RECORD_BYTES;
  out.reserve(1);
  out.byte(0x7b);
  for (let i = 0; i < columns.length; i++) {
    const value = columns[i].next();
    if (out.at > limit) continue;
    out.run(keys[i], 0, keys[i].byteLength);
    columns[i].put(value);
  }
  out.byte(0x7d);
}

/** With one character for each byte. It leaves `out` as it was. */
function jsonOf(leaf: Leaf, value: Stored): string {
  const start = out.at;
  out.reserve(0);
  leaf.put(value);
  const json = out.bytes.toString("latin1", start, out.at);
  out.at = start;
  return json;
}

function joined(parts: readonly (ArrayLike<number> | undefined)[]): Uint8Array {
  return Buffer.concat(parts.map((part) => Uint8Array.from(part ?? [])));
}

/** A Parquet file, whose rows come as JSON. Any fault is thrown as a plain error. */
export class Table {
  readonly header: ParquetHeader;
  readonly rows: number;
  readonly #slice: Slice;
  readonly #size: number;
  readonly #groups: readonly RowGroup[];
  readonly #root: SchemaTree;
  /** The real names. The library is given numbers for them, since it keys objects by name and paths by dots. */
  readonly #names = new Map<unknown, string>();
  readonly #leaves: { readonly path: SchemaTree[]; readonly leaf: Leaf }[] = [];
  #held = 0;

  /** Undefined if the file does not end in a footer. */
  static open(slice: Slice, size: number): Table | undefined {
    const tail = Buffer.from(slice(Math.max(size - 8, 0), Math.min(size, 8)));
    const magic = tail.toString("latin1", 4);
    expect(magic !== "PARE", "it is encrypted");
    if (size < 12 || magic !== MAGIC) return undefined;
    const length = tail.readUInt32LE(0) + 8;
    expect(length <= size - MAGIC.length, "its footer is longer than the file");
    return new Table(slice, size, parquetMetadata(slice(size - length, length), { geoparquet: false }));
  }

  private constructor(slice: Slice, size: number, metadata: FileMetaData) {
    this.#slice = slice;
    this.#size = size;
    this.#groups = metadata.row_groups;
    this.rows = this.#groups.reduce((sum, group) => sum + Number(group.num_rows), 0);
    expect(this.rows === Number(metadata.num_rows), "its row groups do not add up to its rows");
    const leaves = new Map<unknown, Leaf>();
    const schema = metadata.schema.map((element, index) => {
      const { name, type, type_length, repetition_type, num_children, converted_type, logical_type } = element;
      expect(logical_type?.type !== "VARIANT", `${name} is a variant, which is not supported. Export it as JSON`);
      const isGroup = index === 0 || Boolean(num_children);
      const annotation =
        logical_type?.type === "LIST" || logical_type?.type === "MAP" ? logical_type.type : converted_type;
      const bare = { name: `n${index}`, type, type_length, repetition_type, num_children };
      const plain = isGroup ? { ...bare, converted_type: annotation } : bare;
      this.#names.set(plain, name);
      if (!isGroup) leaves.set(plain, leafOf(element));
      return plain;
    });
    this.#root = parquetSchema({ schema });
    const visit = (path: SchemaTree[], node: SchemaTree) => {
      const leaf = leaves.get(node.element);
      if (leaf) this.#leaves.push({ path: [...path, node], leaf });
      for (const child of node.children) visit([...path, node], child);
    };
    visit([], this.#root);
    this.header = this.#root.children.map((node) => ({
      name: this.#nameOf(node),
      type: { kind: isFlatColumn([this.#root, node]) ? (leaves.get(node.element) as Leaf).kind : "json" },
    }));
  }

  /**
   * Each step appends a row to `out`, from the first after `skipped` on. It holds one row group's bytes, and a page of
   * each flat column.
   */
  *read(skipped: number): Generator<void> {
    const keys = this.header.map(({ name }, i) => viewOf(Buffer.from(`${i > 0 ? "," : ""}${JSON.stringify(name)}:`)));
    for (const group of this.#groups) {
      const rows = Number(group.num_rows);
      if (skipped < rows) {
        expect(group.columns.length === this.#leaves.length, "a row group lacks columns");
        this.#held = 0;
        const columns = this.#root.children.map((node) => this.#column(group, node));
        for (let row = 0; row < rows; row++) {
          if (row < skipped) for (const column of columns) column.next();
          else yield putRow(keys, columns);
        }
        expect(!columns.some((column) => column.hasMore()), "a column has more values than its row group has rows");
      }
      skipped = Math.max(skipped - rows, 0);
    }
  }

  #nameOf(node: SchemaTree): string {
    return this.#names.get(node.element) as string;
  }

  #hold(bytes: number): void {
    this.#held += bytes;
    const limit = `${MAX_HELD_BYTES / 2 ** 30} GiB`;
    expect(this.#held <= MAX_HELD_BYTES, `a row group expands past the limit of ${limit}, and must be written smaller`);
  }

  #column(group: RowGroup, node: SchemaTree): Cursor {
    const leaves = this.#leaves.flatMap((entry, index) => (entry.path[1] === node ? { ...entry, index } : []));
    if (isFlatColumn([this.#root, node])) {
      const [{ index, leaf }] = leaves;
      const put = (value: unknown) => (value === null ? out.ascii("null") : leaf.put(present(value)));
      return new Cursor(this.#pages(group, index), put);
    }
    const chunks = leaves.map(({ path, index, leaf }) => {
      this.#hold(NESTED_COST * Number(group.columns[index].meta_data?.num_values ?? 0));
      const pages = [...this.#pages(group, index)];
      // Values that share an entry of a dictionary each get their own text.
      for (const { data = [] } of pages) for (const value of data) this.#hold(value?.length ?? 0);
      const chunk = {
        skipped: 0,
        data: pages.map(({ data = [] }) => Array.from(data, (value) => jsonOf(leaf, present(value)))),
        definitionLevels: joined(pages.map((page) => page.definitionLevels)),
        repetitionLevels: joined(pages.map((page) => page.repetitionLevels)),
      };
      const { repetitionLevels, definitionLevels, data } = chunk;
      const rows = repetitionLevels.length
        ? repetitionLevels.reduce((sum, level) => sum + (level === 0 ? 1 : 0), 0)
        : definitionLevels.length || data.reduce((sum, page) => sum + page.length, 0);
      expect(rows === Number(group.num_rows), "a column and its row group differ in length");
      return [path[path.length - 1].path.join("."), chunk] as const;
    });
    const render = this.#renderer(node);
    const data = assembleColumn(node, new Map(chunks), DEFAULT_PARSERS, 0, Number(group.num_rows));
    return new Cursor([{ data }].values(), (value) => putBytes(render(value)));
  }

  /** Follows the library's way of nesting, whose leaves are JSON already. */
  #renderer(node: SchemaTree, unwrap = false): Render {
    const one = this.#groupRenderer(node, unwrap);
    if (node.element.repetition_type === "REPEATED") return (list) => `[${(list as unknown[]).map(one).join(",")}]`;
    return (value) => (value === null ? "null" : one(value));
  }

  #groupRenderer(node: SchemaTree, unwrap: boolean): Render {
    const { children } = node;
    if (children.length === 0) return (value) => value as string;
    if (unwrap && children.length === 1) return this.#renderer(children[0]);
    if (isListLike(node)) return this.#renderer(children[0], true);
    if (isMapLike(node)) {
      const [key, item] = children[0].children;
      expect(key.children.length === 0, `${this.#nameOf(node)} is a map whose keys are nested, which is not supported`);
      const render = this.#renderer(item);
      const entry = ([name, value]: [string, unknown]) =>
        `${name[0] === '"' ? name : JSON.stringify(name)}:${render(value)}`;
      return (map) =>
        `{${Object.entries(map as object)
          .map(entry)
          .join(",")}}`;
    }
    const members = children.map(
      (child) => [keyOf(this.#nameOf(child)), child.element.name, this.#renderer(child)] as const,
    );
    return (struct) =>
      `{${members.map(([key, name, render]) => `${key}:${render((struct as Record<string, unknown>)[name])}`).join(",")}}`;
  }

  *#pages(group: RowGroup, index: number): Generator<Page> {
    const { meta_data: chunk, file_path: elsewhere } = group.columns[index];
    expect(chunk && !elsewhere, "a column is encrypted or lies in another file");
    const { path: schemaPath } = this.#leaves[index];
    const { element, path: pathInSchema } = schemaPath[schemaPath.length - 1];
    const { type, data_page_offset: first, dictionary_page_offset: before } = chunk;
    const at = Number(before && before < first ? before : first);
    const length = Number(chunk.total_compressed_size);
    expect(
      type === element.type && at >= 0 && length >= 0 && at + length <= this.#size,
      "a column lies outside the file",
    );
    const bytes = bufferOf(this.#slice(at, length));
    const reader = readerOf(bytes);
    // With no annotation, the library would make a date of an INT96.
    const bare = type === "INT96" ? { ...element, type: "INT64" as const } : element;
    const codec = "UNCOMPRESSED" as const;
    const decoder = { pathInSchema, type, element: bare, schemaPath, codec, parsers: DEFAULT_PARSERS, utf8: false };
    let dictionary: Page["data"];
    let left = Number(chunk.num_values);
    while (reader.offset < bytes.length) {
      const header = parquetHeader(reader);
      const end = reader.offset + header.compressed_page_size;
      expect(end >= reader.offset && end <= bytes.length, "a page runs past its column");
      const stored = bytes.subarray(reader.offset, end);
      reader.offset = end;
      const isDictionary = header.type === "DICTIONARY_PAGE";
      const values = valuesIn(header);
      if (!isDictionary) left -= values;
      expect(left >= 0, "its pages have more values than their column");
      expect(header.crc === undefined || crc32(stored) === header.crc >>> 0, "a page fails its checksum");
      const cost = header.uncompressed_page_size + FLAT_COST * values;
      this.#hold(cost);
      const expanded = expandPage(header, chunk.codec, stored);
      if (!isDictionary) checkPage(header, expanded, schemaPath, !!dictionary);
      const plain = { ...header, compressed_page_size: expanded.length };
      const page = readPage(readerOf(expanded), plain, decoder, dictionary, 0);
      if (isDictionary) dictionary = page.data;
      else yield page;
      if (!isDictionary && isFlatColumn(schemaPath)) this.#hold(-cost);
    }
  }
}

/** A value past the limit of a record is cut just behind it, so its row is still refused. */
function present(value: unknown): Stored {
  expect(value !== undefined, "a page lacks a value");
  const long = value instanceof Uint8Array && value.length > MAX_RECORD_BYTES;
  return long ? value.subarray(0, MAX_RECORD_BYTES + 1) : (value as Stored);
}
