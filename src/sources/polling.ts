import { setTimeout as sleep } from "node:timers/promises";
import { isDeepStrictEqual } from "node:util";
import { checkLimits, pluginError, Retrier, within } from "../clients/calls.ts";
import { badOption, type Conflict, OnceflowError } from "../data/errors.ts";
import type { Format } from "../data/formats/format.ts";
import type { Json } from "../data/types.ts";
import { type Packed, packRecords, unpackRecords } from "./records.ts";
import type { Backlog, Source, SourceContext, SourceEvent, SourceSession } from "./source.ts";

export interface Page<Cursor> {
  /** Undecoded, such as JSON texts. */
  readonly records: readonly (string | Uint8Array)[];
  /** Where the records after these begin, also on the last page. It is stored in the ledger, so it holds no secret. */
  readonly cursor: Cursor | undefined;
  /** More records are there already. */
  readonly more: boolean;
  /** The given cursor is no longer good. The run stops, and goes on from this page's once the user accepts that. */
  readonly conflict?: Conflict;
}

export interface PollingOptions<Row, Cursor> {
  /** Names the input in the ledger, such as `api:orders`. Holds no host and no secret. */
  readonly id: string;
  readonly format: Format<Row>;
  /** Gives the records after the cursor, or the first ones. It changes nothing, and may be asked for a cursor again. */
  poll(cursor: Cursor | undefined, signal: AbortSignal): Promise<Page<Cursor>>;
  /** By default an `OnceflowError` has its own kind, a failure of the network is passing, and all else is fatal. */
  classify?(error: unknown): "passing" | "fatal" | undefined;
  /** The pause after the last page when the run follows, in milliseconds. Default: 1,000. */
  readonly every?: number;
  /** How long a call may take, in milliseconds, before it counts as a passing error. Default: 30,000. */
  readonly timeout?: number;
}

/** `count` numbers the records for their origins. */
type Place<Cursor> = { readonly cursor?: Cursor; readonly count: number };

const PARTITION = "0";

function openSession<Cursor extends Json>(
  options: PollingOptions<unknown, Cursor>,
  context: SourceContext,
): SourceSession<Place<Cursor>, Packed> {
  const { id, every = 1000, timeout = 30_000 } = options;
  const { signal } = context;
  const who = `The source ${id}`;
  const finite = context.until !== "follow";
  const retrier = new Retrier(context);
  let done = 0;

  async function poll({ cursor }: Place<Cursor>): Promise<Page<Cursor>> {
    const call = (limited: AbortSignal) => options.poll(structuredClone(cursor), limited);
    const page = await within(who, timeout, signal, call).catch((error) => {
      signal.throwIfAborted();
      throw pluginError(who, error, Object(error).code === "NO_ANSWER" ? undefined : options.classify?.(error));
    });
    const fault = faultOf(page, cursor);
    if (fault) throw new OnceflowError("fatal", "PLUGIN_FAILED", `${who} gave a page ${fault}.`);
    return page;
  }

  async function* read(place: Place<Cursor>): AsyncIterable<SourceEvent<Place<Cursor>, Packed>> {
    let backlog: Backlog = "behind";
    yield { kind: "backlog", partitions: { [PARTITION]: backlog } };
    for (;;) {
      const { records, cursor = place.cursor, more, conflict } = await retrier.persist(() => poll(place));
      if (conflict) throw new OnceflowError("passing", conflict.code, conflict.what);
      const position = { cursor, count: place.count + records.length };
      const moved = { partition: PARTITION, position };
      done += records.length;
      if (records.length > 0) yield { kind: "piece", ...moved, piece: packRecords(records, place.count + 1) };
      else if (!isDeepStrictEqual(cursor, place.cursor)) yield { kind: "moved", ...moved };
      place = position;
      if (more !== (backlog === "behind")) {
        backlog = more ? "behind" : "caught-up";
        yield { kind: "backlog", partitions: { [PARTITION]: backlog } };
      }
      if (more) continue;
      if (finite) return;
      await sleep(every, undefined, { signal }).catch(() => signal.throwIfAborted());
    }
  }

  return {
    finite,
    async inspect(stored) {
      const place = stored?.[PARTITION] ?? { count: 0 };
      const { records, cursor, conflict } = await poll(place);
      return {
        conflicts: conflict ? [conflict] : [],
        positions: { [PARTITION]: conflict ? { ...place, cursor } : place },
        lag: { unit: "records", partitions: { [PARTITION]: records.length } },
      };
    },
    read: (from) => read(from[PARTITION] ?? { count: 0 }),
    progress: () => ({ unit: "records", done, left: 0 }),
    close: async () => undefined,
  };
}

function survivesJson(value: unknown): boolean {
  try {
    return value === undefined || isDeepStrictEqual(JSON.parse(JSON.stringify(value)), value);
  } catch {
    return false;
  }
}

function faultOf(page: Page<unknown> | undefined, asked: unknown): string | undefined {
  if (!Array.isArray(page?.records) || typeof page.more !== "boolean") return "that is not { records, cursor, more }";
  const { records, cursor, more, conflict } = page;
  if (!records.every((record) => typeof record === "string" || record instanceof Uint8Array))
    return "with a record that is neither text nor bytes. Take the records' texts from the answer with jsonItems";
  if (!survivesJson(cursor)) return "whose cursor is not plain JSON. Make a bigint or a date a string";
  if (cursor === null) return "whose cursor is null. The last page too must say where later records begin";
  const stays = cursor === undefined || isDeepStrictEqual(cursor, asked);
  if (stays && !conflict && (more || records.length > 0)) return "with no new cursor, so it would be read again";
}

/** A source made from one function, for an input that is read in pages, by a cursor. It ends unless the run follows. */
export function pollingSource<Row, Cursor extends Json = string>(options: PollingOptions<Row, Cursor>): Source<Row> {
  const { id, format, poll, every, timeout } = options;
  if (!id || typeof format?.decoder !== "function" || typeof poll !== "function") {
    throw badOption("pollingSource needs an id, a format and a function poll.");
  }
  checkLimits(`The source ${id}`, { every, timeout });
  const source: Source<Row, Place<Cursor>, Packed> = {
    id,
    format,
    metadata: [],
    floodScope: "source",
    connect: async (context) => openSession(options, context),
    unpacker: async () => unpackRecords,
    origin: (_partition, position) => `${id}@${position}`,
  };
  return source as Source<Row>;
}
