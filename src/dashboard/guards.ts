import { hash, timingSafeEqual } from "node:crypto";
import type { IncomingMessage } from "node:http";
import { isIP } from "node:net";
import { OnceflowError } from "../data/errors.ts";
import { plain, type Reply } from "../telemetry/listen.ts";

const MOST_BODY_BYTES = 1024 * 1024;

export function badRequest(message: string): OnceflowError {
  return new OnceflowError("usage", "BAD_REQUEST", message);
}

/**
 * Another site can reach this port only under its own name, by pointing that at us, or from its own origin. Any port
 * will do, since a tunnel changes it. `bound` is the host that the server was told to listen on.
 */
export function refuseStranger({ headers: { host = "", origin } }: IncomingMessage, bound: string): Reply | undefined {
  const [, name, bracketed] = /^(?:([\w.-]+)|\[([\da-f:.]+)\])(?::\d+)?$/i.exec(host) ?? [];
  const asked = (name ?? bracketed ?? "").toLowerCase();
  if (!isIP(asked) && asked !== "localhost" && asked !== bound.toLowerCase())
    return plain(403, "The dashboard does not answer to that host name. Use its address, or localhost.");
  if (origin !== undefined && origin !== `http://${host}` && origin !== `https://${host}`)
    return plain(403, "The dashboard answers only its own page.");
}

export function refuseTokenless({ headers }: IncomingMessage, token: string): Reply | undefined {
  const digest = (text: string) => hash("sha256", text, "buffer");
  if (timingSafeEqual(digest(headers.authorization ?? ""), digest(`Bearer ${token}`))) return undefined;
  return plain(401, "The token is missing or wrong. Use the whole address that the run printed.");
}

export async function bodyOf(request: IncomingMessage): Promise<Record<string, unknown>> {
  const chunks: Buffer[] = [];
  let bytes = 0;
  for await (const chunk of request) {
    bytes += chunk.length;
    if (bytes <= MOST_BODY_BYTES) chunks.push(chunk);
  }
  if (bytes > MOST_BODY_BYTES) throw badRequest("The request is too large.");
  try {
    return Object(JSON.parse(Buffer.concat(chunks).toString()));
  } catch {
    throw badRequest("The request is not JSON.");
  }
}
