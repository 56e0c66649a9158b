import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { syncFolder } from "../../data/durable.ts";
import { unsealJson } from "../seal.ts";
import type { Books } from "./books.ts";

/** Sorts as the number does. */
export const padded = (number: number | string) => String(number).padStart(18, "0");

export function parseRecord<T>(bytes: Uint8Array, books: Books): T {
  return unsealJson(bytes, `The ledger in ${books.folder}`);
}

/** Returns once the file and its name are on the disk. */
export async function writeDurably(folder: string, name: string, data: string | Iterable<Uint8Array>, flag: "w" | "a") {
  await writeFile(join(folder, name), data, { flag, mode: 0o600, flush: true });
  await syncFolder(folder);
}

/** The history is a plain file, so that it can be read while LevelDB is locked. */
export function recordHistory({ folder }: Books, command: string, detail: string): Promise<void> {
  return writeDurably(folder, "history.jsonl", `${JSON.stringify({ at: new Date(), command, detail })}\n`, "a");
}
