import { once } from "node:events";
import { createServer, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import { messageOf, OnceflowError } from "../data/errors.ts";
import type { Address } from "./address.ts";

export interface Reply {
  readonly status: number;
  readonly body: string | Uint8Array;
  /** Default: plain text. */
  readonly type?: string;
}

export interface Listener {
  /** With no slash at its end. */
  readonly url: string;
  close(): Promise<void>;
}

const HEADERS = {
  "cache-control": "no-store",
  "content-security-policy":
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
  "cross-origin-resource-policy": "same-origin",
  "referrer-policy": "no-referrer",
  "x-content-type-options": "nosniff",
};

const MOST_CONNECTIONS = 256;
/** For a whole request to arrive, in milliseconds. */
const PATIENCE = 10_000;

export const plain = (status: number, text: string): Reply => ({ status, body: `${text}\n` });

/** `what` names the option in an error. */
export async function listen(
  what: string,
  { host, port }: Address,
  answer: (request: IncomingMessage, path: string) => Promise<Reply>,
): Promise<Listener> {
  const limits = { requestTimeout: PATIENCE, headersTimeout: PATIENCE, connectionsCheckingInterval: PATIENCE };
  const server = createServer(limits, async (request, response) => {
    const [path] = (request.url ?? "").split("?");
    const reply = await answer(request, path).catch(() => plain(500, "The request failed."));
    const type = reply.type ?? "text/plain; charset=utf-8";
    response.writeHead(reply.status, { ...HEADERS, "content-type": type }).end(reply.body);
  });
  server.maxConnections = MOST_CONNECTIONS;
  const shown = host.includes(":") ? `[${host}]` : host;
  await once(server.listen(port, host), "listening").catch((cause) => {
    const why = cause.code === "EADDRINUSE" ? "another program has that port" : messageOf(cause);
    const message = `Cannot serve ${what} at ${shown}:${port}: ${why}. Name another address.`;
    throw new OnceflowError("usage", "CANNOT_LISTEN", message, { cause });
  });
  const reachable = { "0.0.0.0": "127.0.0.1", "[::]": "[::1]" }[shown] ?? shown;
  return {
    url: `http://${reachable}:${(server.address() as AddressInfo).port}`,
    async close() {
      const closed = once(server.close(), "close");
      server.closeAllConnections();
      await closed;
    },
  };
}
