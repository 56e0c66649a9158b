import { createHash } from "node:crypto";
import { snappyCompress, snappyDecompress } from "@platformatic/wasm-utils";
import type { Database } from "../../clients/postgres/database.ts";
import { OnceflowError } from "../../data/errors.ts";
import type { SourceContext } from "../source.ts";
import { SnapshotCopy } from "./copy.ts";
import { type Chunks, copyOf, HEADER_BYTES, piecesOf, skip } from "./frames.ts";
import { READING, relationOf, relationToRead } from "./relation.ts";
import { selectOf } from "./select.ts";
import type { Extract, Move, Position, Reading } from "./session.ts";

/** In the memo: the copy that this run has made, and the one that it has found to be of no use. */
const MADE = "made";
const GONE = "gone";

/** Reads a COPY up to a position. Undefined if it does not begin with the bytes that have been read. */
async function reach(chunks: Chunks, { bytes = HEADER_BYTES, hash: expected }: Position) {
  const hash = createHash("sha256");
  const head = await skip(chunks, bytes, (part) => hash.update(part));
  return head && (expected === undefined || hash.copy().digest("hex") === expected) ? { head, hash } : undefined;
}

async function* expanded(parts: AsyncIterable<Uint8Array>): Chunks {
  for await (const part of parts) yield snappyDecompress(part as Buffer);
}

/**
 * Reads one snapshot. A snapshot dies with its connection, so a reading that broke off goes on only in a COPY that
 * begins with the very bytes that were committed: together the rows are then those of that COPY's snapshot.
 * Where a part of them would show, the whole COPY is first deposited with the ledger, so that there always is such a one.
 */
export function snapshotReading(extract: Extract, database: Database, context: SourceContext): Reading {
  const { id, input, schema, all } = extract;
  const { folder, deposited, memo, signal, notice } = context;
  const basis = createHash("sha256")
    .update(input.query ?? input.table ?? "")
    .digest("hex")
    .slice(0, 16);
  const copy = folder === undefined ? undefined : new SnapshotCopy(folder, id, signal);
  const changed = {
    code: "SNAPSHOT_LOST",
    what: `${id} has no key, its snapshot is gone with only a part of it read, and its rows have changed since.`,
  };
  let latest: Chunks | undefined;

  async function* fromServer(): Chunks {
    const connection = await database.begin(READING);
    try {
      yield* connection.copyOut(copyOf(selectOf(await relationToRead(connection, input), schema, all)));
    } finally {
      database.abandon(connection);
    }
  }

  /** The copy that a position lies in, unless that is known to be gone. */
  function copyAt({ hash, deposit }: Position): string | undefined {
    const name = deposit ?? (deposited ? undefined : (memo.get(MADE) as string | undefined));
    return hash === undefined || name === memo.get(GONE) ? undefined : name;
  }

  /** Has a copy in the folder to go on in: the one that was begun, or else a new one. */
  async function* copied(into: SnapshotCopy, from: Position): AsyncGenerator<Move, string> {
    const begun = copyAt(from);
    if (begun !== undefined) {
      if (await into.holds(begun)) return begun;
      if (deposited && (await into.keep(expanded(deposited()))) === begun) return begun;
      memo.set(GONE, begun);
      throw new OnceflowError("passing", changed.code, `The copy of the snapshot of ${id} is gone.`);
    }
    const name = await into.keep(fromServer());
    memo.delete(GONE);
    memo.set(MADE, name);
    if (!deposited) return name;
    // The new deposit takes the place of any that the position names.
    const { deposit: _, ...position } = from;
    let anew = true;
    for await (const chunk of into.read(name)) {
      yield { position, deposit: { anew, part: snappyCompress(chunk as Buffer) } };
      anew = false;
    }
    return name;
  }

  async function* rest(from: Position): AsyncGenerator<Move> {
    const name = copy && (yield* copied(copy, from));
    latest = copy && name ? copy.read(name) : fromServer();
    const reached = await reach(latest, from);
    if (!reached) {
      memo.set(GONE, name);
      throw new OnceflowError("passing", changed.code, changed.what);
    }
    const fixed = { basis, ...(deposited && { deposit: name }) };
    let { rows, bytes = HEADER_BYTES } = from;
    for await (const { piece } of piecesOf(reached.head, latest, rows)) {
      rows += piece.detail.ends.length;
      bytes += piece.bytes.length;
      yield { piece, position: { ...fixed, rows, bytes, hash: reached.hash.update(piece.bytes).copy().digest("hex") } };
    }
    yield { position: { rows, basis, whole: true }, ...(deposited && { deposit: { anew: true } }) };
  }

  return {
    finite: true,
    async misfit(from) {
      if (from.basis !== undefined && from.basis !== basis)
        return { code: "SOURCE_CHANGED", what: `${id} has another table, query or key than when it was read.` };
      if (from.whole || copyAt(from) !== undefined) return undefined;
      if (from.hash === undefined) {
        await database.transaction(async (c) => selectOf(await relationOf(c, input), schema, all), READING);
        return undefined;
      }
      const chunks = fromServer();
      return (await reach(chunks, from).finally(() => chunks.return())) ? undefined : changed;
    },
    async *read(from) {
      if (from.whole) notice("SNAPSHOT_READ", `${id} has been read whole. It has no key, so it is not read again.`);
      else yield* rest(from);
      yield undefined;
    },
    async committed({ whole }) {
      if (whole) await copy?.forget();
    },
    close: async () => void (await latest?.return()),
  };
}
