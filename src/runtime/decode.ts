import { letterUnpacker } from "../checkpoint/letter-context.ts";
import type { Decoded, Records } from "../data/formats/format.ts";
import { takeColumn } from "../data/select.ts";
import type { Schema } from "../data/types.ts";
import type { Operator, OperatorContext } from "../operators/operator.ts";
import type { Piece, Source } from "../sources/source.ts";
import type { Output } from "./messages.ts";

export interface DecodeHost {
  /** The current turn's piece, if it is for this node in this worker. */
  takePiece(): Piece | undefined;
  /** That piece holds dead letters. */
  replaying(): boolean;
  refuseRecord(record: number, reason: string): void;
  send(output: Output, transfer?: readonly ArrayBuffer[]): void;
}

interface Progress {
  readonly piece: Piece;
  readonly parts: Iterator<Records>;
  records: number;
  bytes: number;
}

/** A source's step in a worker: it unpacks and decodes a piece, a part at a time. */
export async function decodeOperator(
  source: Pick<Source, "format" | "metadata" | "unpacker">,
  output: Schema,
  context: Pick<OperatorContext, "emit">,
  host: DecodeHost,
): Promise<Operator> {
  const used = new Set(output.map((field) => field.name));
  const decode = source.format.decoder(
    source.format.schema.map((field) => field.name).filter((name) => used.has(name)),
  );
  const metadata = source.metadata.flatMap((field, index) => (used.has(field.name) ? index : []));
  const unpack = await source.unpacker();
  let progress: Progress | undefined;
  let outgrown = false;

  function pass({ batch, refused, found }: Decoded, part: Records, first: number): void {
    if (found) {
      outgrown = true;
      host.send({ kind: "found", schema: found });
    }
    // The rest of the piece is still looked at, so that one new plan covers it all.
    if (outgrown) return;
    for (const { row, reason } of refused) host.refuseRecord(first + row, reason);
    const rows = batch.origins.subarray(0, batch.length);
    const extra = metadata.map((index) => takeColumn((part.metadata ?? [])[index], rows));
    const origins = first === 0 ? batch.origins : rows.map((row) => first + row);
    context.emit({ length: batch.length, columns: [...batch.columns, ...extra], origins });
  }

  return {
    push: () => undefined,
    advance() {
      if (!progress) {
        const piece = host.takePiece();
        if (!piece) return undefined;
        const parts = host.replaying() ? letterUnpacker(source)(piece) : unpack(piece);
        progress = { piece, parts: parts[Symbol.iterator](), records: 0, bytes: 0 };
      }
      const { done, value: part } = progress.parts.next();
      if (done) {
        const { piece, records, bytes } = progress;
        progress = undefined;
        host.send({ kind: "decoded", piece, records, bytes }, [piece.bytes.buffer as ArrayBuffer]);
        return undefined;
      }
      const first = progress.records;
      progress.records += part.count;
      if (part.count > 0) progress.bytes += Math.max(0, part.ends[part.count - 1] - part.starts[0]);
      const decoded = decode(part);
      if (decoded instanceof Promise) return { cursor: 0, until: decoded.then((late) => pass(late, part, first)) };
      pass(decoded, part, first);
      return { cursor: 0 };
    },
  };
}
