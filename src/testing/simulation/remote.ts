import type { Disk } from "../../checkpoint/disk.ts";
import type { Ledger } from "../../sinks/ledger.ts";
import type { Sink, SinkSession } from "../../sinks/sink.ts";
import type { Source } from "../../sources/source.ts";
import type { Process } from "./process.ts";

/** The object with the named methods, where it has them, turned into calls that take time and can go wrong. */
function remote<T extends object>(process: Process, label: string, target: T, names: readonly (keyof T & string)[]): T {
  const methods = names.flatMap((name) => {
    const method = target[name] as ((...values: unknown[]) => Promise<unknown>) | undefined;
    return method
      ? [[name, (...values: unknown[]) => process.call(`${label} ${name}`, () => method.apply(target, values))]]
      : [];
  });
  return { ...target, ...Object.fromEntries(methods) };
}

async function* fetched<T>(process: Process, what: string, items: () => AsyncIterable<T>): AsyncIterable<T> {
  yield* await process.call(what, async () => {
    const all: T[] = [];
    for await (const item of items()) all.push(item);
    return all;
  });
}

function remoteLedger(process: Process, ledger: Ledger): Ledger {
  return {
    ...remote(process, "ledger", ledger, ["read", "amend"]),
    segments: (snapshot) => fetched(process, "ledger segments", () => ledger.segments(snapshot)),
    outbox: (snapshot) => fetched(process, "ledger outbox", () => ledger.outbox(snapshot)),
  };
}

export function remoteSink(process: Process, sink: Sink): Sink {
  return {
    kind: sink.kind,
    key: sink.key,
    async connect(context): Promise<SinkSession> {
      const session = await sink.connect(context);
      const label = session.ledger ? "lead" : "follower";
      return {
        ...remote(process, label, session, ["holds"]),
        ledger: session.ledger && remoteLedger(process, session.ledger),
        begin: (checkpoint) => remote(process, label, session.begin(checkpoint), ["write", "prepare", "commit"]),
      };
    },
  };
}

export function remoteSource(process: Process, source: Source): Source {
  return {
    ...source,
    unpacker: () => source.unpacker(),
    origin: (partition, position) => source.origin(partition, position),
    async connect(context) {
      const session = await source.connect(context);
      return {
        ...remote(process, "source", session, ["inspect", "acknowledge"]),
        async *read(from) {
          for await (const event of session.read(from)) yield await process.call("source read", async () => event);
        },
      };
    },
  };
}

/** Closing waits for the calls under way and lets no more through, as LevelDB's does. */
export function remoteDisk(process: Process, disk: Disk, unlock: () => void): Disk {
  const pending = new Set<Promise<unknown>>();
  let open = true;
  function use<T>(what: string, effect: () => Promise<T>): Promise<T> {
    const result = process.call(`disk ${what}`, () =>
      open && !process.dead ? effect() : Promise.reject(new Error("closed")),
    );
    const done: Promise<unknown> = result.catch(() => undefined).then(() => pending.delete(done));
    pending.add(done);
    return result;
  }
  return {
    scratch: disk.scratch,
    get: (key) => disk.get(key),
    entries: (prefix) => fetched(process, "disk entries", () => disk.entries(prefix)),
    write: (batch, sync) => use("write", () => disk.write(batch, sync)),
    wipe: () => use("wipe", () => disk.wipe()),
    async close() {
      await Promise.all(pending);
      open = false;
      unlock();
    },
  };
}
