import { connect, isIP, type Socket } from "node:net";
import { connect as connectTls } from "node:tls";
import { linkFault } from "./faults.ts";
import { Frames, NotKafka } from "./frames.ts";
import { type Connection, Reader, Writer } from "./library.ts";
import { type Address, addressText } from "./options.ts";
import { type Api, request } from "./request.ts";
import { authenticate } from "./sasl.ts";
import type { Security } from "./security.ts";

/** The deadline is on silence and not on the whole request, so that a large batch gets over a slow link. */
const SILENCE_MS = 10_000;
/** The share of a SASL session after which its connection is replaced. */
const SESSION_SHARE = 0.8;

interface Waiting {
  readonly correlation: number;
  answer(reader: Reader): void;
  fail(error: Error): void;
}

/**
 * One connection to one broker, which carries the library's requests. It stands in for the library's own, which
 * loads slowly and leaves no say in where bytes are read to. After any failure every call on it rejects.
 */
export class Link {
  readonly #name: string;
  readonly #signal: AbortSignal;
  readonly #socket: Socket;
  readonly #silence: NodeJS.Timeout;
  readonly #ready: Promise<void>;
  /** A broker answers in order. */
  readonly #waiting: Waiting[] = [];
  /** The library's requests use nothing else of a connection. */
  readonly #connection = { send: this.#write.bind(this) } as Connection;
  readonly #abort = () => this.#destroy(this.#signal.reason);
  #rejectReady: (error: Error) => void = () => {};
  #correlation = 0;
  #calls = 0;
  #expires = Number.POSITIVE_INFINITY;
  #failure: Error | undefined;

  /** Aborting the signal ends it. `wait` is how long, in milliseconds, a broker may rightly hold a request. */
  constructor({ host, port }: Address, { tls, sasl }: Security, signal: AbortSignal, wait = 0) {
    this.#name = addressText({ host, port });
    this.#signal = signal;
    const frames = new Frames((frame) => this.#answer(frame));
    const onread = { buffer: () => frames.room(), callback: (count: number) => this.#read(frames, count) };
    const options = { host, port, onread };
    this.#socket = tls
      ? connectTls({ servername: isIP(host) ? undefined : host, ...tls, ...options })
      : connect(options);
    this.#socket.setNoDelay(true);
    this.#socket.on("error", (error) => this.#destroy(error));
    this.#socket.on("close", () => this.#destroy(new Error("the connection was closed")));
    this.#silence = setTimeout(() => {
      if (this.#calls > 0) this.#destroy(new Error(`it was silent for ${(SILENCE_MS + wait) / 1000} s`));
    }, SILENCE_MS + wait);
    signal.addEventListener("abort", this.#abort);
    this.#ready = new Promise((resolve, reject) => {
      this.#rejectReady = reject;
      this.#socket.once(tls ? "secureConnect" : "connect", async () => {
        try {
          const lifetime = sasl ? await authenticate(this.#connection, sasl, this.#name) : 0;
          if (lifetime > 0) this.#expires = performance.now() + lifetime * SESSION_SHARE;
          resolve();
        } catch (error) {
          this.#destroy(error);
        }
      });
    });
    // Whoever sends is told.
    this.#ready.catch(() => {});
  }

  /** False once it has failed, or its session is about to expire. It then ends by itself. */
  usable(): boolean {
    if (performance.now() < this.#expires) return !this.#failure;
    if (this.#calls === 0) this.#destroy(new Error("its session has ended"));
    return false;
  }

  async send<Args extends unknown[], Response>(api: Api<Args, Response>, ...args: NoInfer<Args>): Promise<Response> {
    if (this.#calls++ === 0 && !this.#failure) this.#silence.refresh();
    try {
      await this.#ready;
      return await request(this.#connection, api, ...args);
    } finally {
      this.#calls--;
      this.usable();
    }
  }

  #write(...[key, version, body, parse, taggedRequest, taggedResponse, done]: Parameters<Connection["send"]>): void {
    if (this.#failure) {
      done(this.#failure);
      return;
    }
    const correlation = ++this.#correlation | 0;
    const writer = Writer.create().appendInt16(key).appendInt16(version).appendInt32(correlation);
    writer.appendString("onceflow", false);
    if (taggedRequest) writer.appendTaggedFields();
    const { buffers } = writer.appendFrom(body() as Writer).prependLength();
    // The parts go out together, and record batches are not copied once more to join them.
    this.#socket.cork();
    for (const part of buffers) this.#socket.write(part);
    this.#socket.uncork();
    const answer = (reader: Reader) => {
      let response: unknown;
      try {
        if (taggedResponse) reader.readTaggedFields();
        response = parse(correlation, key, version, reader);
      } catch (error) {
        return done(error as Error);
      }
      done(null, response);
    };
    this.#waiting.push({ correlation, answer, fail: done });
  }

  #read(frames: Frames, count: number): boolean {
    if (this.#failure) return false;
    this.#silence.refresh();
    try {
      frames.advance(count);
    } catch (error) {
      this.#destroy(error);
    }
    return true;
  }

  #answer(frame: Buffer): void {
    const reader = Reader.from(frame);
    if (reader.readInt32() !== this.#waiting[0]?.correlation) throw new NotKafka(false);
    this.#waiting.shift()?.answer(reader);
  }

  #destroy(reason: unknown): void {
    if (this.#failure) return;
    const failure = linkFault(reason, this.#name);
    this.#failure = failure;
    clearTimeout(this.#silence);
    this.#signal.removeEventListener("abort", this.#abort);
    this.#socket.destroy();
    this.#rejectReady(failure);
    for (const { fail } of this.#waiting.splice(0)) fail(failure);
  }
}
