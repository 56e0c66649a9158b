import { once } from "node:events";
import http, { type IncomingMessage } from "node:http";
import https from "node:https";
import { OnceflowError } from "../../data/errors.ts";
import { TLS_FAULT } from "../http/tls.ts";
import type { Endpoint } from "./options.ts";

const TIMEOUT_SECONDS = 10;
const MAX_ANSWER_BYTES = 16 * 1024 * 1024;

/** The codes with which a registry says that a subject, a version or a schema does not exist. */
const NOT_FOUND: readonly unknown[] = [40401, 40402, 40403];

export function notARegistry(base: string, what: string): OnceflowError {
  const message = `The server at ${base} ${what}, so it does not seem to be a schema registry. Check --registry, its path included.`;
  return new OnceflowError("fatal", "REGISTRY_BAD_ADDRESS", message);
}

function unavailable(base: string, what: string): OnceflowError {
  const message = `The schema registry at ${base} ${what}. If this goes on, check that it is up and that --registry is right.`;
  return new OnceflowError("passing", "REGISTRY_UNAVAILABLE", message);
}

async function exchange({ base, credentials }: Endpoint, path: string): Promise<[status: number, body: string]> {
  const { authorization, ...tls } = await credentials();
  const headers = {
    accept: "application/vnd.schemaregistry.v1+json, application/json",
    ...(authorization && { authorization }),
  };
  const signal = AbortSignal.timeout(TIMEOUT_SECONDS * 1000);
  try {
    // Requests are rare, so no connection is kept that could go stale or hold the process open.
    const request = (base.startsWith("https:") ? https : http).get(base + path, {
      headers,
      signal,
      agent: false,
      rejectUnauthorized: true,
      ...tls,
    });
    request.on("error", () => {});
    const [response] = (await once(request, "response")) as [IncomingMessage];
    const chunks: Buffer[] = [];
    let size = 0;
    for await (const chunk of response) {
      size += chunk.length;
      if (size > MAX_ANSWER_BYTES) throw notARegistry(base, `answers with more than ${MAX_ANSWER_BYTES / 2 ** 20} MiB`);
      chunks.push(chunk);
    }
    return [response.statusCode as number, Buffer.concat(chunks).toString()];
  } catch (error) {
    if (error instanceof OnceflowError) throw error;
    if (signal.aborted) throw unavailable(base, `gave no answer in ${TIMEOUT_SECONDS} s`);
    const { code = "no reason given" } = error as NodeJS.ErrnoException;
    if (code.startsWith("HPE_")) throw notARegistry(base, "does not answer in HTTP");
    if (!TLS_FAULT.test(code)) throw unavailable(base, `cannot be reached (${code})`);
    const advice =
      "Check that it speaks https, and set SCHEMA_REGISTRY_CA_FILE if a private authority signed its certificate.";
    throw new OnceflowError(
      "fatal",
      "REGISTRY_TLS",
      `TLS to the schema registry at ${base} failed (${code}). ${advice}`,
    );
  }
}

function objectOf(body: string): Record<string, unknown> {
  try {
    return Object(JSON.parse(body));
  } catch {
    return {};
  }
}

/**
 * The object at a path, or undefined if the registry says that there is none. Nothing of a body is quoted, since a
 * server may echo credentials, and no redirect is followed, since they would go with it.
 */
export async function get(endpoint: Endpoint, path: string): Promise<Record<string, unknown> | undefined> {
  const { base } = endpoint;
  const [status, body] = await exchange(endpoint, path);
  if (status === 200) return objectOf(body);
  if (status === 404 && NOT_FOUND.includes(objectOf(body).error_code)) return undefined;
  if (status >= 500 || status === 408 || status === 429) throw unavailable(base, `answers with status ${status}`);
  if (status !== 401 && status !== 403) throw notARegistry(base, `answers ${path} with status ${status}`);
  const message =
    status === 401
      ? `The schema registry at ${base} did not accept the credentials. Check SCHEMA_REGISTRY_USERNAME and SCHEMA_REGISTRY_PASSWORD, or SCHEMA_REGISTRY_TOKEN.`
      : `The schema registry at ${base} does not let this user read ${path}. Grant it read access to the topic's subjects.`;
  throw new OnceflowError("fatal", "REGISTRY_ACCESS_DENIED", message);
}
