import { posix } from "node:path";
import { setImmediate } from "node:timers/promises";
import { messageOf, OnceflowError } from "../../data/errors.ts";
import { Table } from "../../data/formats/parquet/table.ts";
import { out } from "../../data/render.ts";
import { Digest } from "./digest.ts";
import type { OpenFile } from "./open-file.ts";
import type { Pass } from "./pass.ts";

const PIECE_BYTES = 1024 * 1024;

/** Runs the library, which throws anything at all on bytes that it does not expect. */
function reading<T>(file: OpenFile, where: string, read: () => T): T {
  try {
    return read();
  } catch (error) {
    if ((error as NodeJS.ErrnoException).syscall) throw error;
    file.checkUnchanged();
    const message = `${file.found.name} is damaged or cannot be read as Parquet, ${where}: ${messageOf(error)}. Write or copy it again, or move it away.`;
    throw new OnceflowError("fatal", "FILE_DAMAGED", message, { cause: error });
  }
}

function take(rows: Iterator<void>, most: number): { readonly json: Uint8Array; readonly frames: Uint32Array } {
  const frames: number[] = [];
  out.at = 0;
  // The last row is followed to the end of its group, whose checks come last.
  for (let count = 0; out.at < PIECE_BYTES || count === most; count++) {
    const start = out.at;
    if (rows.next().done) break;
    frames.push(start, out.at, count);
  }
  return { json: out.takeBytes(), frames: Uint32Array.from(frames) };
}

/** A Parquet file is only ever whole, so its position hashes all of it, and `line` is the next row. */
export const parquetPass: Pass = async function* (file, from, { finite, quiet, upload }) {
  const { name, size } = file.found;
  // Spark and others put _SUCCESS and _metadata beside their files.
  if (size === 0 || (upload && posix.basename(name).startsWith("_"))) return true;
  if (!/^PAR[1E]$/.test(file.slice(0, 4).toString("latin1")) && size >= 4) {
    const advice = file.gzipped ? "Unpack it first" : "Check --format, or leave it out with a glob";
    throw new OnceflowError("usage", "FILE_NOT_PARQUET", `${name} is not a Parquet file. ${advice}.`);
  }
  const table = reading(file, "in its footer", () => Table.open((at, length) => file.slice(at, length), size));
  if (!table) {
    if (!finite || !quiet) return false;
    const message = `${name} is a truncated Parquet file: it has no footer. Copy it again, or move it away.`;
    throw new OnceflowError("fatal", "FILE_INCOMPLETE", message);
  }

  const digest = new Digest(from);
  for await (const chunk of file.content(digest.bytes)) digest.take(chunk);
  const { bytes, hash, head } = digest;
  let line = from?.line ?? 1;
  if (from && line > table.rows) yield { position: from, piece: undefined, last: true, ended: true };
  for (const rows = table.read(line - 1); line <= table.rows; await setImmediate()) {
    const { json, frames } = reading(file, `at or after row ${line}`, () => take(rows, table.rows - line + 1));
    file.checkUnchanged();
    const piece = { bytes: json, detail: { name, line, frames, header: table.header } };
    line += frames.length / 3;
    const last = line > table.rows;
    yield { position: { bytes, hash, line, ...(head && { head }) }, piece, last, ended: last };
  }
  return true;
};
