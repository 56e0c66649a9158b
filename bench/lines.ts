import { createWriteStream } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import type { Bench } from "./work.ts";

let files = 0;

/** The lines, joined into pieces that are worth a write each. */
export function* textBlocks(count: number, line: (index: number) => string): Generator<string> {
  for (let index = 0; index < count; ) {
    let text = "";
    while (index < count && text.length < 1 << 20) text += `${line(index++)}\n`;
    yield text;
  }
}

/** A new JSON Lines file, which is deleted when the work ends. */
export async function writeLines(
  { folder, defer }: Bench,
  count: number,
  line: (index: number) => string,
): Promise<string> {
  const path = join(folder, `input-${++files}.jsonl`);
  defer(() => rm(path));
  await pipeline(textBlocks(count, line), createWriteStream(path));
  return path;
}
