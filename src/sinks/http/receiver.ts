import { once } from "node:events";
import http, { type Agent, type IncomingMessage } from "node:http";
import https from "node:https";
import { connect } from "node:net";
import { unescape as unescaped } from "node:querystring";
import { networkFault, RetryLater } from "../../clients/calls.ts";
import { retryAfter } from "../../clients/http/retry-after.ts";
import { TLS_FAULT } from "../../clients/http/tls.ts";
import { badOption, CHECK_ADDRESS, OnceflowError } from "../../data/errors.ts";
import { uuidOf } from "../idempotent/changes.ts";
import type { Change, WriteContext } from "../idempotent/options.ts";
import { adviceFor, excerpt, kindOf } from "./answers.ts";
import type { HttpOptions } from "./options.ts";

const MAX_ANSWER_BYTES = 64 * 1024;
/** A shorter part of a path is a name, and is not hidden in a quoted answer. */
const SHORTEST_TOKEN = 12;

const misuse = (fault: string) => badOption(`The http sink: ${fault}.`);

function envelope({ key, version, op, id, json }: Change<unknown>): string {
  return `{"key":"${key}","version":${version},"op":"${op}",${id === undefined ? "" : `"id":${id},`}"row":${json}}`;
}

async function startOf(response: IncomingMessage): Promise<string> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of response) {
    chunks.push(chunk);
    size += chunk.length;
    if (size > MAX_ANSWER_BYTES) break;
  }
  return Buffer.concat(chunks).toString();
}

/** One URL. Messages name only its host, since a webhook's path and query are often its secret. */
export class Receiver {
  readonly #options: HttpOptions;
  readonly #url: URL;
  readonly #library: typeof http | typeof https;
  readonly #who: string;
  readonly #basic: Readonly<Record<string, string>> = {};
  readonly #secrets: string[];
  #reached = false;

  constructor(options: HttpOptions) {
    if (!options.url) throw misuse("it has no URL. An environment variable may be unset");
    const url = URL.canParse(options.url) ? new URL(options.url) : undefined;
    if (!url || !/^https?:$/.test(url.protocol)) throw misuse("its URL must look like https://host/path");
    const login = unescaped(`${url.username}:${url.password}`);
    if (login !== ":") this.#basic = { authorization: `Basic ${Buffer.from(login).toString("base64")}` };
    const tokens = url.pathname.split("/").filter((part) => part.length >= SHORTEST_TOKEN);
    this.#secrets = [login, ...tokens.map(unescaped), ...[...url.searchParams].map(([name, value]) => value || name)];
    this.#url = Object.assign(url, { username: "", password: "" });
    this.#options = options;
    this.#library = url.protocol === "https:" ? https : http;
    this.#who = `The receiver at ${url.origin}`;
  }

  /** The first call finds out whether anything listens, so that a wrong address is told before a row is decided. */
  async connect(signal: AbortSignal): Promise<Agent> {
    if (!this.#reached) {
      await this.#headers();
      const port = Number(this.#url.port) || (this.#library === https ? 443 : 80);
      const socket = connect({ host: this.#url.hostname.replace(/^\[|\]$/g, ""), port });
      await once(socket, "connect", { signal })
        .catch((error) => Promise.reject(this.#failure(error)))
        .finally(() => socket.destroy());
      this.#reached = true;
    }
    return new this.#library.Agent({ keepAlive: true });
  }

  async send(
    changes: readonly Change<unknown>[],
    { client: agent, table, signal }: WriteContext<Agent>,
  ): Promise<void> {
    const { method, batch, classify } = this.#options;
    const [first] = changes;
    const single = first.op === "insert" ? first.json : envelope(first);
    const body = Buffer.from(batch === undefined ? single : `[${changes.map(envelope)}]`);
    const given = await this.#headers();
    const headers = {
      "content-type": "application/json",
      "user-agent": "onceflow",
      ...given,
      "content-length": body.length,
      // The rows of a request are consecutive, so the first one and their number say what its body is.
      "idempotency-key": batch === undefined ? first.key : uuidOf(first.key, changes.length),
      "onceflow-table": encodeURIComponent(table),
      "onceflow-version": first.version,
    };
    let response: IncomingMessage;
    let text: string;
    try {
      const request = this.#library.request(this.#url, { method, headers, agent, signal, rejectUnauthorized: true });
      request.on("error", () => {}).end(body);
      [response] = await once(request, "response");
      text = await startOf(response);
    } catch (error) {
      throw this.#failure(error);
    }
    const status = response.statusCode as number;
    const kind = classify?.(status) ?? kindOf(status);
    if (kind === "accepted") return;
    const what = `${this.#who} answered with status ${status}.`;
    if (kind === "passing") throw new RetryLater(what, retryAfter(response.headers["retry-after"]));
    if (kind !== "refused") throw new OnceflowError("fatal", "HTTP_STATUS", `${what} ${adviceFor(status)}`);
    // A dead letter is stored, and the ledger holds no host.
    const said = excerpt(text, [...this.#secrets, ...Object.values(given)]);
    throw new OnceflowError(
      "fatal",
      "HTTP_REFUSED",
      `The receiver answered with status ${status}${said ? `: ${said}` : "."}`,
    );
  }

  async #headers(): Promise<Record<string, string>> {
    const { headers } = this.#options;
    const given = Object.entries((typeof headers === "function" ? await headers() : headers) ?? {});
    const own = given.map(([name, value], i) => {
      if (value === undefined) throw misuse(`the header ${name} has no value. An environment variable may be unset`);
      try {
        http.validateHeaderName(name);
        http.validateHeaderValue(name, value);
      } catch {
        throw misuse(`header ${i + 1} has a character that HTTP does not allow, such as a line break`);
      }
      return [name.toLowerCase(), String(value)];
    });
    return { ...this.#basic, ...Object.fromEntries(own) };
  }

  #failure(error: unknown): OnceflowError {
    const code = networkFault(error) ?? String(Object(error).code ?? "no reason given");
    if (TLS_FAULT.test(code)) {
      const advice =
        "Check that it speaks https, and set NODE_EXTRA_CA_CERTS if a private authority signed its certificate.";
      return new OnceflowError(
        "fatal",
        "HTTP_TLS",
        `TLS to the receiver at ${this.#url.origin} failed (${code}). ${advice}`,
      );
    }
    if (code.startsWith("HPE_"))
      return new OnceflowError("fatal", "HTTP_PROTOCOL", `${this.#who} does not answer in HTTP.`);
    return new OnceflowError(
      "passing",
      "HTTP_UNAVAILABLE",
      `${this.#who} cannot be reached (${code}). ${CHECK_ADDRESS}`,
    );
  }
}
