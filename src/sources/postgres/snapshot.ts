import { createHash, type Hash } from "node:crypto";
import type { Database } from "../../clients/postgres/database.ts";
import { messageOf, OnceflowError } from "../../data/errors.ts";
import type { SourceContext } from "../source.ts";
import { SnapshotCopy } from "./copy.ts";
import { type Chunks, copyOf, HEADER_BYTES, piecesOf, skip } from "./frames.ts";
import { READING, relationOf, relationToRead, selectOf } from "./relation.ts";
import type { Extract, Position, Reading } from "./session.ts";

/** A COPY that has been read up to a position. */
interface Opened {
  readonly chunks: Chunks;
  readonly head: Uint8Array;
  readonly hash: Hash;
}

const digestOf = (text: string) => createHash("sha256").update(text).digest("hex").slice(0, 16);

/**
 * Reads one snapshot. A snapshot dies with its connection, so a reading that broke off goes on only in a COPY that
 * begins with the very bytes that were committed: together the rows are then those of that COPY's snapshot.
 * Where a part of them would show, the COPY first goes to a file, so that there always is such a one.
 */
export function snapshotReading(extract: Extract, database: Database, context: SourceContext): Reading {
  const { id, input, schema, all } = extract;
  const { folder, signal, notice } = context;
  const basis = digestOf(input.query ?? input.table ?? "");
  const copy = folder === undefined ? undefined : new SnapshotCopy(folder, digestOf(id), signal);
  const changed = {
    code: "SNAPSHOT_LOST",
    what: `${id} has no key, its snapshot is gone with only a part of it read, and its rows have changed since.`,
  };
  let ready: (Opened & { readonly at: string | undefined }) | undefined;
  let latest: Chunks | undefined;

  async function* fromServer(): Chunks {
    const connection = await database.begin(READING);
    try {
      yield* connection.copyOut(copyOf(selectOf(await relationToRead(connection, input), schema, all)));
    } finally {
      database.abandon(connection);
    }
  }

  const keep = (into: SnapshotCopy) =>
    into.keep(fromServer()).catch((cause) => {
      signal.throwIfAborted();
      if (cause instanceof OnceflowError) throw cause;
      const message = `Cannot keep the snapshot of ${id} in ${into.folder}: ${messageOf(cause)}. Give it a key, or name another folder with --state.`;
      throw new OnceflowError("fatal", "SNAPSHOT_NOT_KEPT", message, { cause });
    });

  /** Undefined if no COPY begins with what has been read. */
  async function open({ bytes = HEADER_BYTES, hash: expected }: Position): Promise<Opened | undefined> {
    const kept = copy && (await (expected === undefined ? keep(copy) : copy.intact()));
    for (const chunks of kept ? [kept, fromServer()] : [fromServer()]) {
      latest = chunks;
      const hash = createHash("sha256");
      const head = await skip(chunks, bytes, (part) => hash.update(part));
      if (head && (expected === undefined || hash.copy().digest("hex") === expected)) return { chunks, head, hash };
      await chunks.return();
    }
    return undefined;
  }

  return {
    finite: true,
    async misfit(from) {
      if (from.basis !== undefined && from.basis !== basis)
        return { code: "SOURCE_CHANGED", what: `${id} has another table, query or key than when it was read.` };
      if (from.whole) return undefined;
      if (from.hash === undefined) {
        await database.transaction(async (c) => selectOf(await relationOf(c, input), schema, all), READING);
        return undefined;
      }
      await ready?.chunks.return();
      const opened = await open(from);
      ready = opened && { ...opened, at: from.hash };
      return opened ? undefined : changed;
    },
    async *read(from) {
      if (from.whole) notice("SNAPSHOT_READ", `${id} has been read whole. It has no key, so it is not read again.`);
      else {
        const opened = ready && ready.at === from.hash ? ready : await open(from);
        if (!opened) throw new OnceflowError("passing", changed.code, changed.what);
        let { rows, bytes = HEADER_BYTES } = from;
        for await (const { piece } of piecesOf(opened.head, opened.chunks, rows)) {
          rows += piece.detail.ends.length;
          bytes += piece.bytes.length;
          yield { piece, position: { rows, basis, bytes, hash: opened.hash.update(piece.bytes).copy().digest("hex") } };
        }
        yield { position: { rows, basis, whole: true } };
      }
      yield undefined;
    },
    async committed({ whole }) {
      if (whole) await copy?.forget();
    },
    close: async () => void (await latest?.return()),
  };
}
