import { messageOf, OnceflowError } from "../../data/errors.ts";
import { Cutter, type Stretch } from "./cutter.ts";
import { LF } from "./framing.ts";
import { gzipFault, type OpenFile } from "./open-file.ts";
import type { FilePosition } from "./position.ts";

export interface PassOptions {
  /** The run ends with its input. */
  readonly finite: boolean;
  /** The file has not changed for a while. */
  readonly quiet: boolean;
  /** The stamps of gzip files that this run has found whole. */
  readonly whole: Set<string>;
}

export interface PassStretch extends Stretch {
  /** No whole record is known to follow. */
  readonly last: boolean;
  /** Nothing at all follows. */
  readonly ended?: boolean;
}

const CONVERT = "Convert it to UTF-8, as with: iconv -f UTF-16 -t UTF-8.";
const UNPACK = "Unpack it, or compress it with gzip.";
const FOREIGN: readonly (readonly [RegExp, string])[] = [
  [/^(fffe0000|0000feff)/, "is encoded in UTF-32. Convert it to UTF-8, as with: iconv -f UTF-32 -t UTF-8."],
  [/^(fffe|feff|(5b|7b)00..00|00(5b|7b)00)/, `is encoded in UTF-16. ${CONVERT}`],
  [/^504b0304/, `is a zip archive or a spreadsheet. ${UNPACK}`],
  [/^(28b52ffd|fd377a58|425a683.|04224d18)/, `is compressed with zstd, xz, bzip2 or lz4. ${UNPACK}`],
  [/^(50415231|4f626a01)/, "is a Parquet or Avro file. Only JSON is read from files."],
];

function refuseForeign(name: string, first: Buffer): void {
  const what = FOREIGN.find(([magic]) => magic.test(first.toString("hex", 0, 4)))?.[1];
  if (what) throw new OnceflowError("usage", "FILE_NOT_JSON", `${name} ${what}`);
  if (first.includes(LF) || !first.includes("}\r{")) return;
  const message = `${name} ends its lines with CR alone. Convert them to LF, as with: tr '\\r' '\\n'.`;
  throw new OnceflowError("usage", "FILE_NOT_JSON", message);
}

/** A gzip's checksum comes last, and by then the records that it fails would have been committed. */
async function isWhole(file: OpenFile, { finite, quiet, whole }: PassOptions): Promise<boolean> {
  const { name, stamp } = file.found;
  if (!file.gzipped || whole.has(stamp)) return true;
  try {
    for await (const _ of file.content(Infinity));
  } catch (error) {
    const fault = gzipFault(error);
    if (!fault) throw error;
    if (!quiet || (fault === "cut" && !finite)) return false;
    const message = `${name} is a ${fault === "cut" ? "truncated" : "damaged"} gzip file (${messageOf(error)}). Copy it again, or move it away.`;
    throw new OnceflowError("fatal", fault === "cut" ? "FILE_INCOMPLETE" : "FILE_DAMAGED", message, { cause: error });
  }
  if (file.found.size > 64 * 1024) whole.add(stamp);
  return true;
}

/** Reads a file from a position to where it ended when it was opened. Returns whether that was a record's end. */
export async function* pass(
  file: OpenFile,
  from: FilePosition | undefined,
  options: PassOptions,
): AsyncGenerator<PassStretch, boolean> {
  const { name } = file.found;
  const { finite, quiet } = options;
  if (!(await isWhole(file, options))) return false;

  const cutter = new Cutter(name, from);
  let latest: Stretch | undefined;
  for await (const chunk of file.content(cutter.offset)) {
    if (cutter.offset === 0) refuseForeign(name, chunk);
    const stretch = cutter.push(chunk);
    if (!stretch) continue;
    if (latest) yield { ...latest, last: false };
    latest = stretch;
  }

  const { rest } = cutter;
  if (rest === "array" && finite && quiet) {
    const message = `${name} ends inside its JSON array. It is truncated, or a bracket or quote is missing at or after line ${cutter.line}. Complete the file and run again.`;
    throw new OnceflowError("fatal", "FILE_INCOMPLETE", message);
  }
  const flushes = (rest === "record" && (finite || quiet)) || (rest === "fragment" && finite && quiet);
  if (flushes) {
    if (latest) yield { ...latest, last: false };
    latest = cutter.flush(rest);
  }
  latest ??= from && { position: from, piece: undefined };
  const ended = flushes || rest === "nothing";
  if (latest) yield { ...latest, last: true, ended };
  return ended;
}
