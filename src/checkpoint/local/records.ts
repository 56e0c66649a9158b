import { open } from "node:fs/promises";
import { join } from "node:path";
import { seal, unseal } from "../seal.ts";
import type { Books } from "./books.ts";

/** Sorts as the number does. */
export const padded = (number: number | string) => String(number).padStart(18, "0");

export const recordOf = (value: object): Uint8Array => seal(Buffer.from(JSON.stringify(value)));

export function parseRecord<T>(bytes: Uint8Array, books: Books): T {
  return JSON.parse(new TextDecoder().decode(unseal(bytes, `The ledger in ${books.folder}`)));
}

/** Returns once the file and its name are on the disk. */
export async function writeDurably(
  folder: string,
  name: string,
  parts: Iterable<Uint8Array | string>,
  flags: "w" | "a",
) {
  const [file, directory] = [await open(join(folder, name), flags, 0o600), await open(folder)];
  try {
    for (const part of parts) await file.writeFile(part);
    await Promise.all([file.sync(), directory.sync()]);
  } finally {
    await Promise.all([file.close(), directory.close()]);
  }
}

/** The history is a plain file, so that it can be read while LevelDB is locked. */
export function recordHistory({ folder }: Books, command: string, detail: string): Promise<void> {
  return writeDurably(folder, "history.jsonl", [`${JSON.stringify({ at: new Date(), command, detail })}\n`], "a");
}
