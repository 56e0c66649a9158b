import { statSync } from "node:fs";
import { unseal } from "../checkpoint/seal.ts";
import type { Piece, Source } from "../sources/source.ts";
import { SegmentReader } from "./segment-file.ts";
import { type Stub, Tape } from "./tape.ts";

/** The spool source. It has the original's name, positions and origins, and connects to nothing. */
export function spoolSource(original: Source, path: string, progress: { done: number }): Source {
  // A spread alone would lose what a source that is a class has on its prototype.
  const { id, format, metadata, floodScope, drains, joins, log } = original;
  return {
    ...original,
    id,
    format,
    metadata,
    floodScope,
    drains,
    joins,
    log,
    origin: (partition, position) => original.origin(partition, position),
    async connect({ signal }) {
      const { start } = new Tape(path, signal);
      const { size } = statSync(path);
      return {
        finite: true,
        inspect: async (positions = start) => ({ conflicts: [], positions, lag: { unit: "bytes", partitions: {} } }),
        // Its script deals its turns.
        async *read() {},
        progress: () => ({ unit: "bytes", done: progress.done, left: size - progress.done }),
        async close() {},
      };
    },
    async unpacker() {
      const unpack = await original.unpacker();
      return (stub) => {
        const { segment } = (stub as Piece<Stub>).detail;
        const reader = new SegmentReader(path, undefined);
        try {
          return unpack({
            bytes: reader.body(segment, (body) => new Uint8Array(unseal(body, "A piece"))),
            detail: (segment.head as { detail: unknown }).detail,
          });
        } finally {
          reader.close();
        }
      };
    },
  };
}
