import { messageOf, OnceflowError } from "../../data/errors.ts";
import type { Format } from "../../data/formats/format.ts";
import { Cutter, type Stretch } from "./cutter.ts";
import { refuseForeign, refuseRows } from "./foreign.ts";
import { gzipFault, type OpenFile } from "./open-file.ts";
import type { FilePosition } from "./position.ts";

export interface PassOptions {
  /** The run ends with its input. */
  readonly finite: boolean;
  /** The file has not changed for a while. */
  readonly quiet: boolean;
  /** The stamps of gzip files that this run has found whole. */
  readonly whole: Set<string>;
  /** The file was found in a folder or by a glob, where one that has come to rest is taken to be complete. */
  readonly upload: boolean;
  /** Gives a notice about this file, once a run. */
  tell(code: string, say: (name: string) => string): void;
}

export interface PassStretch extends Stretch {
  /** No whole record is known to follow. */
  readonly last: boolean;
  /** Nothing at all follows. */
  readonly ended?: boolean;
}

/** Reads a file from a position to where it ended when it was opened. Returns whether that was a record's end. */
export type Pass = (
  file: OpenFile,
  from: FilePosition | undefined,
  options: PassOptions,
) => AsyncGenerator<PassStretch, boolean>;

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

export async function passFor({ container, schema, family }: Format): Promise<Pass> {
  if (container?.kind === "parquet") return (await import("./parquet-pass.ts")).parquetPass;
  const lines: Pass = (...given) => linePass(family?.encoding === "json", ...given);
  const pass = container ? (await import("./csv-pass.ts")).csvPass(schema, container.options) : lines;
  return async function* (file, from, options) {
    if (!(await isWhole(file, options))) return false;
    const ended = yield* pass(file, from, options);
    if (file.endsInCharacter && options.finite && options.quiet) {
      const message = `${file.found.name} ends in the middle of a character. Copy it again, or check --encoding.`;
      throw new OnceflowError("fatal", "FILE_INCOMPLETE", message);
    }
    return ended;
  };
}

async function* linePass(isJson: boolean, ...[file, from, { finite, quiet }]: Parameters<Pass>): ReturnType<Pass> {
  const { name } = file.found;
  const cutter = new Cutter(name, from);
  let latest: Stretch | undefined;
  for await (const chunk of file.content(cutter.offset)) {
    if (cutter.offset === 0) refuseForeign(name, chunk, "json");
    if (cutter.offset === 0 && isJson) refuseRows(name, chunk);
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
