import { linkFault, TlsAlert } from "./faults.ts";
import { Connection, type ConnectionOptions } from "./library.ts";
import { type Address, addressText } from "./options.ts";

/** One version of one request, as the library makes them. */
export interface Api<Args extends unknown[], Response> {
  (connection: Connection, ...args: [...Args, (error: Error | null, response?: Response) => void]): void;
  readonly key: number;
  readonly version: number;
}

const CONNECT_MS = 5000;
/** The deadline is on silence and not on the whole request, so that a large batch gets over a slow link. */
const SILENCE_MS = 10_000;
const REQUEST_MS = 600_000;
/** The first byte of a TLS alert. As the start of a length it would mean a first response of 350 MB. */
const TLS_ALERT = 0x15;

/** One connection to one broker. After any failure it stays broken, and every call on it rejects. */
export class Link {
  readonly #name: string;
  readonly #connection: Connection;
  readonly #ready: Promise<void>;
  readonly #pending = new Set<(error: unknown) => void>();
  #failure: unknown;

  constructor(address: Address, security: ConnectionOptions) {
    this.#name = addressText(address);
    const connection = new Connection("onceflow", {
      ...security,
      connectTimeout: CONNECT_MS,
      requestTimeout: REQUEST_MS,
    });
    this.#connection = connection;
    connection.on("error", (error) => this.destroy(error));
    // The library announces a close before it tells the requests why, and their reason is the better one.
    connection.on("close", () => queueMicrotask(() => this.destroy(new Error("the connection was closed"))));
    this.#ready = this.#call<void>((done) => connection.connect(address.host, address.port, done)).then(() => {
      connection.socket.setTimeout(SILENCE_MS).on("timeout", () => {
        if (this.#pending.size > 0) this.destroy(new Error(`it was silent for ${SILENCE_MS / 1000} s`));
      });
    });
    // The library notices this too, but loses the reason if it is in the midst of SASL.
    connection.socket?.once("data", (bytes: Buffer) => {
      if (bytes[0] === TLS_ALERT) this.destroy(new TlsAlert());
    });
  }

  get broken(): boolean {
    return this.#failure !== undefined;
  }

  /** Gives the response even if it holds error codes, which the caller must read. */
  async send<Args extends unknown[], Response>(api: Api<Args, Response>, ...args: NoInfer<Args>): Promise<Response> {
    await this.#ready;
    return this.#call((done) =>
      api(this.#connection, ...args, (error, response) => {
        const answered = (error as { response?: Response } | null)?.response;
        done(answered ? null : error, answered ?? response);
      }),
    );
  }

  destroy(reason: unknown): void {
    this.#failure ??= linkFault(reason, this.#name);
    for (const reject of this.#pending) reject(this.#failure);
    this.#pending.clear();
    // Closing clears the library's timers. It would wait for a dead peer, so the socket is cut as well.
    this.#connection.close(() => {});
    this.#connection.socket?.destroy();
  }

  #call<Result>(start: (done: (error: Error | null, result?: Result) => void) => void): Promise<Result> {
    return new Promise((resolve, reject) => {
      if (this.broken) return reject(this.#failure);
      this.#pending.add(reject);
      try {
        start((error, result) => {
          if (error) return this.destroy(error);
          this.#pending.delete(reject);
          resolve(result as Result);
        });
      } catch (error) {
        this.destroy(error);
      }
    });
  }
}
