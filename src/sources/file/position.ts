import type { Conclusions } from "../../data/formats/csv/header.ts";

/**
 * What the reader is in the middle of.
 * - `lines`: JSON Lines.
 * - `arrays`: before or between arrays. `elements`: inside one.
 * - `objects`: objects that may span lines.
 */
export type Layout = "lines" | "arrays" | "elements" | "objects";

/** How far a file has been read. Bytes are counted and hashed after decompression, in UTF-8. One is stored for every file. */
export type FilePosition = {
  readonly bytes: number;
  readonly hash: string;
  /** The hash of the first `HEAD_BYTES`, if more were read. */
  readonly head?: string;
  /** The line on which reading goes on, or the row of a Parquet file. */
  readonly line: number;
  /** Left out for `lines`. */
  readonly layout?: Layout;
  /** How a CSV file is read. */
  readonly header?: Conclusions;
  /** The last row of a CSV file has no newline yet, and has not been loaded. */
  readonly waiting?: boolean;
  /** The length of an unfinished last record, which was given up and is read again if the file grows. */
  readonly redo?: number;
  /** The file was known to hold more. */
  readonly unread?: boolean;
  /** While the file has this stamp it needs no second look. */
  readonly stamp?: string;
  /** The file's name now, if it was renamed. */
  readonly name?: string;
  /** When the file was found deleted, in seconds since 1970. */
  readonly gone?: number;
  /** Only in a log's marker: when the log, with no record yet, was last written to, in nanoseconds since 1970. */
  readonly since?: string;
};

export interface FileDetail {
  readonly name: string;
  /** The line on which the piece starts. */
  readonly line: number;
  /** Start, end and line of each record. Left out for JSON Lines, which the worker splits. */
  readonly frames?: Uint32Array;
  /** The first record is past the size limit, and its middle has been left out. */
  readonly oversized?: true;
  /** As in `Records`. */
  readonly header?: unknown;
  /** Why the first row of a CSV piece is refused. */
  readonly refusal?: string;
}

/**
 * A partition is one file for good, so that a rename is one atomic change. It is called by the file's first name,
 * and, if that name has been used before, a number after two slashes, which no path holds.
 */
export function newPartition(name: string, taken: ReadonlyMap<string, unknown>): string {
  let partition = name;
  for (let n = 2; taken.has(partition); n++) partition = `${name}//${n}`;
  return partition;
}

/** A log with no record has no content to be known by. Until it has, this partition says since when to read its rotated files. */
export function markerOf(log: string): string {
  return `${log}//since`;
}

export function firstName(partition: string): string {
  return partition.split("//")[0];
}

export function currentName(partition: string, position: FilePosition): string {
  return position.name ?? firstName(partition);
}
