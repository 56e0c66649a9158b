import { resolve } from "node:path";
import { badOption } from "../../data/errors.ts";
import { realPath } from "../../sources/file/names.ts";
import type { Sink, SinkInput, Target } from "../sink.ts";
import type { Chunk, Recipe } from "./encoder.ts";
import { checkOptions, type FileOptions, type JsonlOptions, type ParquetOptions } from "./options.ts";

export interface Folder {
  /** Parquet files in the subfolder `name`, which is created if it does not exist. */
  parquet(name: string, options?: ParquetOptions): Target<FileOptions>;
  /** Files of JSON Lines, likewise. */
  jsonl(name: string, options?: JsonlOptions): Target<FileOptions>;
}

/** The same for all names of a folder: two sinks on one would take it from each other for ever. */
function keyOf(root: string): string {
  try {
    return realPath(root);
  } catch {
    // A path into another mount namespace works, and yet has no real path here.
    return root;
  }
}

/**
 * A folder of tables, each a subfolder to which every checkpoint adds whole files.
 *
 * @example
 * orders.to(folder("lake").parquet("orders", { partitionBy: ["at:date"] }));
 */
export function folder(path: string): Folder {
  if (typeof path !== "string" || path === "" || path.includes("\0") || /^[a-z][a-z\d+.-]+:\/\//i.test(path)) {
    throw badOption('Files are written to a local folder. Give its path, such as "lake".');
  }
  const root = resolve(path);
  const sink: Sink<Chunk, Recipe> = {
    kind: "files",
    key: keyOf(root),
    prefers: { checkpointEvery: 60_000, checkpointBytes: 128 * 1024 * 1024 },
    takesAllEncoded: true,
    connect: async (context) => (await import("./session.ts")).openSession(root, context),
    encoder: async (input, recipe) => (await import("./encoder.ts")).encoderOf(input as SinkInput<FileOptions>, recipe),
  };
  const table = (name: string, options: FileOptions) => {
    checkOptions(name, options);
    return { sink, name, options };
  };
  return {
    parquet: (name, options) => table(name, { ...options, format: "parquet" }),
    jsonl: (name, options) => table(name, { ...options, format: "jsonl" }),
  };
}
