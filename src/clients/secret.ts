import { readFileSync } from "node:fs";
import { OnceflowError } from "../data/errors.ts";

/** A file's text without its last line break. `what` names the setting: a path given by mistake may be the secret. */
export function secretFile(path: string, what: string): string {
  try {
    return readFileSync(path, "utf8").replace(/\r?\n$/, "");
  } catch (error) {
    const message = `Cannot read the file that ${what} names (${(error as { code?: string }).code}).`;
    throw new OnceflowError("usage", "SECRET_UNREADABLE", message);
  }
}

/** The variable's value, or else the text of the file that `NAME_FILE` names. */
export function secretVariable(name: string): string | undefined {
  const path = process.env[`${name}_FILE`];
  return process.env[name] || (path ? secretFile(path, `${name}_FILE`) : undefined);
}

/** Whether a secret that is sent to this host crosses no network. */
export const isThisMachine = (host: string) => /^(|localhost|127(\.\d+){3}|\[?::1\]?)$/i.test(host);
