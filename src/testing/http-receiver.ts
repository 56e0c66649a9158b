import { once } from "node:events";
import { createServer, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import { text } from "node:stream/consumers";
import { jsonItems } from "../data/formats/json/items.ts";
import { readJson } from "../data/formats/json/read.ts";
import { t } from "../data/t.ts";

const Envelope = t.record({
  key: t.string(),
  version: t.int64(),
  op: t.string(),
  id: t.json().optional(),
  row: t.json(),
});

export interface Received {
  readonly request: IncomingMessage;
  readonly body: string;
}

export interface Answer {
  readonly status: number;
  readonly headers?: Readonly<Record<string, string>>;
  readonly body?: string;
}

interface Stored {
  readonly version: bigint;
  /** Undefined for a deleted row. */
  readonly row: string | undefined;
}

class Table {
  readonly rows = new Map<string, Stored>();
  #truncated = -1n;

  apply({ key, version, op, id = key, row }: typeof Envelope.value): void {
    if (version <= this.#truncated || version <= (this.rows.get(id)?.version ?? -1n)) return;
    if (op !== "truncate") this.rows.set(id, { version, row: op === "delete" ? undefined : row });
    else {
      this.#truncated = version;
      for (const [other, stored] of this.rows) if (stored.version < version) this.rows.delete(other);
    }
  }
}

/** A receiver for the HTTP sink, on loopback. It ignores the keys that it has seen, and the versions that are old. */
export class HttpReceiver {
  /** The keys that came again with another body. Such a request is answered with 422. */
  readonly clashes: string[] = [];
  /** How many requests came again. */
  repeats = 0;
  /** May answer a request in its place, or hold it up. */
  intercept: (received: Received) => Answer | undefined | Promise<Answer | undefined> = () => undefined;
  readonly #bodies = new Map<string, string>();
  readonly #tables = new Map<string, Table>();
  readonly #server = createServer((request, response) => {
    this.#answer(request).then(
      ({ status, headers, body }) => response.writeHead(status, headers).end(body),
      () => response.destroy(),
    );
  });

  static async start(): Promise<HttpReceiver> {
    const receiver = new HttpReceiver();
    await once(receiver.#server.listen(0, "127.0.0.1"), "listening");
    return receiver;
  }

  get url(): string {
    return `http://127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
  }

  /** A target's rows as JSON. An upsert replaces the whole row of its key. */
  rows(table = "rows"): string[] {
    return [...(this.#tables.get(table)?.rows.values() ?? [])].flatMap(({ row }) => row ?? []);
  }

  async close(): Promise<void> {
    this.#server.close().closeAllConnections();
    await once(this.#server, "close");
  }

  async #answer(request: IncomingMessage): Promise<Answer> {
    const body = await text(request);
    const given = await this.intercept({ request, body });
    if (given) return given;
    const { headers } = request;
    const key = String(headers["idempotency-key"]);
    const name = decodeURIComponent(String(headers["onceflow-table"]));
    const version = BigInt(String(headers["onceflow-version"]));
    if (this.#bodies.has(`request ${key}`)) this.repeats++;
    if (this.#clashes(`request ${key}`, `${name} ${version} ${body}`)) return { status: 422 };
    const changes = body.startsWith("[")
      ? jsonItems(body).map((item) => readJson(Envelope, item))
      : [body.startsWith(`{"key":"${key}"`) ? readJson(Envelope, body) : { key, version, op: "insert", row: body }];
    const clashes = changes.filter(({ key, version, op, row }) =>
      this.#clashes(`row ${key}`, `${version} ${op} ${row}`),
    );
    if (clashes.length > 0) return { status: 422 };
    const table = this.#tables.get(name) ?? new Table();
    this.#tables.set(name, table);
    for (const change of changes) table.apply(change);
    return { status: 204 };
  }

  #clashes(key: string, content: string): boolean {
    const before = this.#bodies.get(key) ?? content;
    this.#bodies.set(key, before);
    if (before !== content) this.clashes.push(key);
    return before !== content;
  }
}
