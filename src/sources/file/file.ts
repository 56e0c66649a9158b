import { OnceflowError } from "../../data/errors.ts";
import type { Format } from "../../data/formats/format.ts";
import type { Field } from "../../data/types.ts";
import type { Source } from "../source.ts";
import { realPath } from "./names.ts";
import { type FileDetail, type FilePosition, firstName } from "./position.ts";

export type { FilePosition } from "./position.ts";

interface MetadataValues {
  /** The file's path below the folder, or below the fixed part of the glob. For a single file, its name. */
  readonly file: string;
  /** The line on which the record starts, from 1. */
  readonly line: bigint;
}

/** The metadata to add to each record, and the name of its field. */
export type FileMetadata = { readonly [Kind in keyof MetadataValues]?: string };

type MetadataRow<Names extends FileMetadata> = {
  [Kind in keyof Names & keyof MetadataValues as Names[Kind] & string]: MetadataValues[Kind];
};

export interface FileOptions<Row, Names extends FileMetadata = FileMetadata> {
  /** A file, a folder or a glob. */
  readonly path: string;
  /** How to decode each record. */
  readonly format: Format<Row>;
  /** The encoding of text files that have no byte-order mark, such as `windows-1252`. The default is UTF-8. */
  readonly encoding?: string;
  /** Fields to add to each record, such as `{ file: "source_file", line: "source_line" }`. */
  readonly metadata?: Names;
}

function badOption(message: string): OnceflowError {
  return new OnceflowError("usage", "FILE_OPTIONS", message);
}

function metadataField([kind, name]: [string, string]): Field {
  if (kind !== "file" && kind !== "line") throw badOption(`A file has no metadata "${kind}". Choose from file, line.`);
  if (typeof name !== "string" || name === "") throw badOption(`A file's metadata "${kind}" needs a field name.`);
  return { name, type: { kind: kind === "file" ? "string" : "int64" }, nullable: false, optional: false };
}

function encodingOf(label: string | undefined): string | undefined {
  try {
    return label === undefined ? undefined : new TextDecoder(label).encoding;
  } catch {
    throw badOption(
      `There is no encoding "${label}". --encoding takes names such as utf-16le, windows-1252 or shift_jis.`,
    );
  }
}

/** Reads JSON or CSV, plain or gzipped, or Parquet, from a file, folder or glob. */
export function file<Row, const Names extends FileMetadata = Record<never, never>>(
  options: FileOptions<Row, Names>,
): Source<Row & MetadataRow<Names>, FilePosition, FileDetail> {
  const { format } = options;
  if (typeof options.path !== "string" || options.path === "") throw badOption("A file source needs a `path`.");
  if (!format?.schema) throw badOption(`The file source ${options.path} needs a \`format\`, such as json(Order).`);
  const path = realPath(options.path);
  const encoding = encodingOf(options.encoding);
  if (encoding && format.container?.kind === "parquet") throw badOption("--encoding is for text files, not Parquet.");
  const asked = Object.entries<string>(options.metadata ?? {}).filter(([, name]) => name !== undefined);
  return {
    id: `file:${path}`,
    format,
    metadata: asked.map(metadataField),
    floodScope: "partition",
    drains: true,
    async connect(context) {
      const [{ FileSession }, { passFor }] = await Promise.all([import("./session.ts"), import("./pass.ts")]);
      return new FileSession(path, encoding, await passFor(format), context);
    },
    unpacker: async () => (await import("./unpack.ts")).unpacker(asked.map(([kind]) => kind)),
    origin: (partition, line) => `${firstName(partition)}:${line}`,
  };
}
