import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";

/** A program's full path. Debian puts servers such as pgbouncer in sbin, which is not on a user's PATH. */
export function findProgram(name: string): string | undefined {
  const folders = [...(process.env.PATH ?? "").split(delimiter), "/usr/sbin"];
  return folders.map((folder) => join(folder, name)).find((path) => existsSync(path));
}

/**
 * For `describe.skipIf(lacks("kcat"))`. A missing program is said loudly, and with CI=true it is a failure.
 * A suite that starts its own broker, or runs Kafka's tools, needs `lacks("java", "mvn")`.
 */
export function lacks(...programs: string[]): boolean {
  const missing = programs.filter((name) => !findProgram(name)).join(" and ");
  if (!missing) return false;
  if (process.env.CI === "true") throw new Error(`With CI=true no test may be skipped: install ${missing}.`);
  const rule = "!".repeat(80);
  process.stderr.write(`\n${rule}\nSKIPPING the tests that need ${missing}: not installed.\n${rule}\n\n`);
  return true;
}
