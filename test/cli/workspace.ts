import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { runCli, startCli } from "../support/cli.ts";
import { scratchDatabase } from "../support/database.ts";
import { scratchFolder } from "../support/scratch.ts";

export function folderWith(files: Record<string, string>): string {
  const folder = scratchFolder();
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text);
  }
  return folder;
}

export function lines(...records: unknown[]): string {
  return records.map((record) => `${JSON.stringify(record)}\n`).join("");
}

/** A user's folder and database. `load` holds the arguments that load in.jsonl into the table t. */
export async function workspace(files: Record<string, string> = {}) {
  const cwd = folderWith(files);
  const db = await scratchDatabase();
  const options = { cwd, env: { TARGET: db.url } };
  return {
    cwd,
    db,
    load: ["in.jsonl", db.url, "--table", "t"],
    start: (...args: string[]) => startCli(args, options),
    async run(...args: string[]) {
      const result = await runCli(args, options);
      return { ...result, summary: result.logs.find(({ event }) => event === "summary") };
    },
  };
}
