import { EventEmitter } from "node:events";
import type { Source } from "../../src/index.ts";
import { MemorySource, type MemorySourceOptions } from "../../src/testing/index.ts";

/** Counts calls and makes them fail. It is an emitter, as a connection is, so its fields are in no fingerprint. */
export class Probe extends EventEmitter {
  readonly #counts = new Map<string, number>();
  readonly #failing = new Map<string, number | "always">();
  /** Whatever else must not count. */
  held: unknown;

  pass(what: string): true {
    const count = this.count(what) + 1;
    this.#counts.set(what, count);
    if ([count, "always"].includes(this.#failing.get(what) ?? 0)) throw new Error(`${what} fails`);
    return true;
  }

  count(what: string): number {
    return this.#counts.get(what) ?? 0;
  }

  failAt(what: string, count: number): void {
    this.#failing.set(what, count);
  }

  failAlways(what: string): void {
    this.#failing.set(what, "always");
  }

  heal(): void {
    this.#failing.clear();
  }
}

/** A source that passes the probe with each connection and each piece. Appending to `log` is no edit of it. */
export function watchedSource<Row>(probe: Probe, options: MemorySourceOptions<Row>) {
  const log = new MemorySource(options);
  probe.held = log;
  const inner = () => probe.held as Source<Row>;
  const { id, format, metadata, floodScope, drains } = log;
  const source: Source<Row> = {
    id,
    format,
    metadata,
    floodScope,
    drains,
    unpacker: () => inner().unpacker(),
    origin: (partition, position) => inner().origin(partition, position),
    async connect(context) {
      probe.pass("connect");
      const session = await inner().connect(context);
      return {
        ...session,
        async *read(from) {
          for await (const event of session.read(from)) if (event.kind !== "piece" || probe.pass("piece")) yield event;
        },
      };
    },
  };
  return { source, log };
}
