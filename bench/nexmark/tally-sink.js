// The discarding sink. Like Flink's, it sees every value and keeps no row. It leads, so that rows need no outbox, and
// forgets the state that it is given: the state folder then holds the one durable copy, as Flink's checkpoint folder does.
import { writeFileSync } from "node:fs";
import { BLANK_BOOKS, decide, memoryLedger } from "../../dist/testing/memory-ledger.js";
import { mix, Tally } from "./digest.js";

/** Mixes each row's value into its hash: a number's low 32 bits, a time's milliseconds, and text or just its length. */
function mixColumn(hashes, kind, { values, offsets }, whole) {
  const { length } = hashes;
  if (kind === "string") {
    for (let row = 0; row < length; row++) {
      if (!whole) hashes[row] = mix(hashes[row], offsets[row + 1] - offsets[row]);
      else for (let at = offsets[row]; at < offsets[row + 1]; at++) hashes[row] = mix(hashes[row], values[at]);
    }
  } else if (values instanceof BigInt64Array) {
    const words = new Uint32Array(values.buffer, values.byteOffset, 2 * length);
    for (let row = 0; row < length; row++) {
      const low = words[2 * row];
      hashes[row] = mix(hashes[row], kind === "timestamp" ? (words[2 * row + 1] * 2 ** 32 + low) / 1000 : low);
    }
  } else for (let row = 0; row < length; row++) hashes[row] = mix(hashes[row], values[row]);
}

/** Writes its digest to `path` when it is closed. With `latest`, a row replaces the last with its first value. */
export function tallySink({ path, latest, whole }) {
  let books = BLANK_BOOKS;
  const tally = new Tally();
  return {
    kind: "tally",
    key: "",
    takesAllEncoded: true,
    encoder:
      async ({ schema }) =>
      ({ length, columns }) => {
        const hashes = new Int32Array(length).fill(1);
        for (const [index, { type }] of schema.entries()) mixColumn(hashes, type.kind, columns[index], whole);
        const keys = latest ? columns[0].values.slice(0, length) : undefined;
        return { chunk: { hashes, keys }, buffers: [hashes.buffer], refused: [] };
      },
    connect: async () => ({
      ledger: memoryLedger(
        () => books,
        (amended) => {
          books = amended;
        },
      ),
      open: async () => ({}),
      begin: () => ({
        write: async (_input, { hashes, keys }) => tally.add(hashes, keys),
        prepare: async () => [],
        async commit(decision) {
          books = decide(books, { ...decision, segments: [] });
          return [];
        },
        async abort() {},
      }),
      close: async () => writeFileSync(path, `${tally}`),
    }),
  };
}
