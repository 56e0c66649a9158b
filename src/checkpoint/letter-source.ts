import { OnceflowError } from "../data/errors.ts";
import { json } from "../data/formats/json/json.ts";
import { type Infer, t } from "../data/t.ts";
import type { LetterStore, StoredLetter } from "../sinks/letters.ts";
import type { Positions, Source, SourceEvent, SourceSession } from "../sources/source.ts";
import { contextOf, recordsOf } from "./letter-context.ts";

const Letter = t.record({
  id: t.int64(),
  step: t.string(),
  origin: t.string(),
  reason: t.string(),
  payload: t.bytes(),
  key: t.bytes().nullable(),
  at: t.timestamp(),
});

export type DeadLetterRow = Infer<typeof Letter>;

type Detail = Record<"starts" | "ends", Uint32Array> & { readonly positions: Float64Array };

const ID = "dead letters";
const PARTITION = "stored";
const PAGE = 5000;

/** Waits for a count of letters other than `seen`. Gives undefined once the run will make no more. */
type More = (seen: number | undefined) => Promise<number | undefined>;

function recordOf({ id, step, origin, reason, payload, key, at }: StoredLetter): Uint8Array {
  const base64 = (bytes: Uint8Array) => Buffer.from(bytes).toString("base64");
  const rest = JSON.stringify({ step, origin, reason, payload: base64(payload), key: key ? base64(key) : null, at });
  return Buffer.from(`{"id":${id},${rest.slice(1)}`);
}

/** Reads the lead's letters by rising id. That position commits with the rows, like any other source's. */
export class LetterSession implements SourceSession<string, Detail> {
  static readonly source = ID;
  /** It ends when the other sources have. */
  readonly finite = true;
  #watched: { readonly store: LetterStore; readonly more: More } | undefined;

  /** The run calls this before `read`. */
  watch(store: LetterStore | undefined, more: More): void {
    if (!store) throw noLetters();
    this.#watched = { store, more };
  }

  async inspect(positions: Positions<string> = {}) {
    return { conflicts: [], positions, lag: { unit: "records" as const, partitions: {} } };
  }

  async *read(from: Positions<string>): AsyncIterable<SourceEvent<string, Detail>> {
    const { store, more } = this.#watched as { store: LetterStore; more: More };
    let after = from[PARTITION];
    for (let seen = await more(undefined); seen !== undefined; seen = await more(seen)) {
      yield { kind: "backlog", partitions: { [PARTITION]: "behind" } };
      for (let page = await store.page({ after }, PAGE); page.length > 0; page = await store.page({ after }, PAGE)) {
        after = page[page.length - 1].id;
        // A letter about a letter would go round for ever, and one from before a reset is made again.
        const letters = page.filter((letter) => letter.context !== undefined && contextOf(letter).source !== ID);
        const { bytes, starts, ends } = recordsOf(letters.map(recordOf));
        const piece = {
          bytes,
          detail: { starts, ends, positions: Float64Array.from(letters, ({ id }) => Number(id)) },
        };
        const at = { partition: PARTITION, position: after };
        yield letters.length > 0 ? { kind: "piece", ...at, piece } : { kind: "moved", ...at };
      }
      yield { kind: "backlog", partitions: { [PARTITION]: "caught-up" } };
    }
  }

  progress() {
    return { unit: "records" as const, done: 0, left: 0 };
  }

  async close(): Promise<void> {}
}

export function noLetters(): OnceflowError {
  return new OnceflowError("usage", "NO_DEAD_LETTERS", "The pipeline's lead cannot give its dead letters back.");
}

/** What `p.deadLetters()` reads. */
export const letterSource: Source<DeadLetterRow, string, Detail> = {
  id: ID,
  format: json(Letter),
  metadata: [],
  floodScope: "source",
  drains: true,
  joins: true,
  connect: async () => new LetterSession(),
  unpacker:
    async () =>
    ({ bytes, detail }) => [{ count: detail.ends.length, bytes, ...detail }],
  origin: (_, id) => `dead letter ${id}`,
};
