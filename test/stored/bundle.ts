import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { gunzipSync, gzipSync } from "node:zlib";
import { expect } from "vitest";
import { fromCheckedJson, toCheckedJson } from "../../src/data/stored.ts";
import { filesIn } from "../files/read.ts";
import { scratchFolder } from "../support/scratch.ts";

// A fixture is a folder, kept as one gzipped JSON object of its paths and their bytes in base64.

const fileOf = (name: string) => new URL(`format-1/${name}.json.gz`, import.meta.url);
const HERE = "<folder>";
/** LevelDB's diary and lock. */
const LITTER = /\/(LOG|LOG\.old|LOCK)$/;

/** Changes the text of a journal, or of another file that `toCheckedJson` wrote, and gives it a checksum that fits. */
export function editSealed(path: string, edit: (text: string) => string): void {
  const content = fromCheckedJson(readFileSync(path, "utf8"), path);
  expect(content, path).toBeDefined();
  writeFileSync(path, toCheckedJson(JSON.parse(edit(JSON.stringify(content)))));
}

export function find(folder: string, pattern: RegExp): string[] {
  return filesIn(folder).flatMap((path) => (pattern.test(path) ? join(folder, path) : []));
}

/** A staged run's journal names the folder of its spools. */
function relocate(folder: string, from: string, to: string): void {
  for (const path of find(folder, /staged\/journal\.json$/)) editSealed(path, (text) => text.replaceAll(from, to));
}

export function save(name: string, folder: string): void {
  relocate(folder, folder, HERE);
  const files = filesIn(folder).flatMap((path) => {
    const bytes = readFileSync(join(folder, path));
    if (LITTER.test(path)) return [];
    for (const place of [tmpdir(), homedir(), process.cwd()]) expect(bytes.includes(`${place}/`), path).toBe(false);
    return [[path, bytes.toString("base64")]];
  });
  writeFileSync(fileOf(name), gzipSync(JSON.stringify(Object.fromEntries(files)), { level: 9 }));
}

/** Gives a scratch folder with the fixture's files. */
export function unpack(name: string): string {
  const folder = scratchFolder();
  const files: Record<string, string> = JSON.parse(gunzipSync(readFileSync(fileOf(name))).toString());
  for (const [path, bytes] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), bytes, "base64");
  }
  relocate(folder, HERE, folder);
  return folder;
}
