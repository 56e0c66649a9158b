import { once } from "node:events";
import { createServer, type IncomingMessage, type RequestListener, type ServerResponse } from "node:http";
import { createServer as createTlsServer, type ServerOptions } from "node:https";
import type { AddressInfo } from "node:net";

export interface Registration {
  readonly type?: "AVRO" | "PROTOBUF" | "JSON";
  /** Makes it version 1 of this subject. */
  readonly subject?: string;
  /** The subjects that it refers to. */
  readonly references?: readonly string[];
}

export interface MockRegistry {
  readonly url: string;
  readonly requests: IncomingMessage[];
  /** Answers in the registry's place, if it gives something truthy. */
  intercept?: (request: IncomingMessage, response: ServerResponse) => unknown;
  /** Gives the schema's id. What is not text is taken as JSON. */
  register(schema: unknown, registration?: Registration): number;
  close(): void;
}

/** The part of a registry's interface that consumers use, on loopback. The benchmark uses it too. */
export async function listenAsRegistry(tls?: ServerOptions): Promise<MockRegistry> {
  const answers = new Map<string, object>();
  let ids = 0;
  const listener: RequestListener = (request, response) => {
    registry.requests.push(request);
    if (registry.intercept?.(request, response)) return;
    const path = (request.url as string).split("?")[0];
    const code = path.startsWith("/schemas/ids/") ? 40403 : path.startsWith("/subjects/") ? 40401 : 404;
    response.writeHead(answers.has(path) ? 200 : 404, { "content-type": "application/vnd.schemaregistry.v1+json" });
    response.end(JSON.stringify(answers.get(path) ?? { error_code: code, message: "Not found" }));
  };
  const server = (tls ? createTlsServer(tls, listener) : createServer(listener)).listen(0, "127.0.0.1");
  await once(server, "listening");
  const registry: MockRegistry = {
    url: `${tls ? "https" : "http"}://127.0.0.1:${(server.address() as AddressInfo).port}`,
    requests: [],
    register(schema, { type = "AVRO", subject, references } = {}) {
      const answer = {
        schema: typeof schema === "string" ? schema : JSON.stringify(schema),
        schemaType: type === "AVRO" ? undefined : type,
        references: references?.map((name) => ({ name, subject: name, version: 1 })),
      };
      answers.set(`/schemas/ids/${++ids}`, answer);
      if (subject) answers.set(`/subjects/${encodeURIComponent(subject)}/versions/1`, answer);
      return ids;
    },
    close() {
      server.close();
      server.closeAllConnections();
    },
  };
  return registry;
}

/** A record in the Confluent wire format. For Protobuf the first part is the message indexes: `[0]` for the first type. */
export function framed(id: number, ...parts: readonly (Uint8Array | readonly number[] | string)[]): Buffer {
  const header = Buffer.alloc(5);
  header.writeUInt32BE(id, 1);
  return Buffer.concat([header, ...parts.map((part) => Buffer.from(part as Uint8Array))]);
}
