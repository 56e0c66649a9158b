import { crc32 } from "node:zlib";
import { OnceflowError } from "./errors.ts";

/** The version of all that Onceflow stores. Everything stored carries it. */
export const FORMAT = 1;

const TOO_NEW = "FORMAT_TOO_NEW";

/** `what` starts a sentence, such as "The outbox". */
export function requireFormat(format: number, what: string): void {
  if (format === FORMAT) return;
  const message = `${what} has format ${format}, and this Onceflow reads format ${FORMAT}. Upgrade Onceflow.`;
  throw new OnceflowError("fatal", TOO_NEW, message);
}

/** For those who make again what they cannot read: they must not write over the work of a newer version. */
export function rethrowTooNew(error: unknown): void {
  if (error instanceof OnceflowError && error.code === TOO_NEW) throw error;
}

/** JSON that people can read, with the format and a checksum beside the given members. */
export function toCheckedJson(members: object): string {
  const content = { format: FORMAT, ...members };
  return `${JSON.stringify({ checksum: crc32(JSON.stringify(content)), ...content }, null, 1)}\n`;
}

/** Undefined if it is damaged. */
export function fromCheckedJson<Members>(text: string, what: string): Members | undefined {
  let content: Members & { format: number };
  try {
    const { checksum, ...rest } = JSON.parse(text);
    if (checksum !== crc32(JSON.stringify(rest))) return undefined;
    content = rest;
  } catch {
    return undefined;
  }
  requireFormat(content.format, what);
  return content;
}
