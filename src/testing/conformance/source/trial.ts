import { randomUUID } from "node:crypto";
import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Format } from "../../../data/formats/format.ts";
import { json } from "../../../data/formats/json/json.ts";
import { t } from "../../../data/t.ts";
import type { Json } from "../../../data/types.ts";
import { atMost, systemClock } from "../../../runtime/clock.ts";
import type {
  Backlog,
  Inspection,
  Piece,
  Positions,
  Source,
  SourceEvent,
  SourceSession,
} from "../../../sources/source.ts";
import { CLOSE_PATIENCE, type Course, demand, demandSame, givenUp, persist, type SuiteOptions } from "../rules.ts";

/** An empty input, such as a new topic, folder or mock server. */
export interface SourcePlace {
  /** Describes the source, with the format that `create` was given. It is called for each session. */
  source(): Source;
  /** Adds records, each a JSON object on one line. It may deal them to partitions in any way. */
  append(records: readonly string[]): unknown;
  /** For the rule `conflict`: changes the input so that stored positions no longer fit, as by re-creating a topic. */
  rewrite?(): unknown;
  close?(): unknown;
}

export interface SourceSuiteOptions extends SuiteOptions {
  /** Called once for each rule. */
  create(setting: { readonly format: Format<object> }): Promise<SourcePlace> | SourcePlace;
  /** The places have `rewrite`. */
  readonly rewrites?: boolean;
  /** The source reads its input once, as it is at first, and never follows it. */
  readonly once?: boolean;
}

export const FORMAT = json(t.record({ id: t.int32(), big: t.int64(), note: t.string() }));

export interface Taken {
  readonly text: string;
  readonly partition: string;
  readonly origin: string;
}

/** What a checkpoint would hold after a piece. */
export interface Stop {
  readonly positions: Positions;
  readonly count: number;
  readonly deposit: readonly Uint8Array[];
}

/** Positions go through the ledger. */
export function stored(positions: Positions): Positions {
  return JSON.parse(JSON.stringify(positions));
}

/** One session, with the engine's calls. */
export class Reader {
  readonly source: Source;
  session!: SourceSession;
  inspection!: Inspection;
  readonly taken: Taken[] = [];
  readonly stops: Stop[] = [];
  readonly pieces: Piece[] = [];
  readonly backlogs = new Map<string, Backlog>();
  /** The partitions that gave a piece before they were announced. */
  readonly unannounced: string[] = [];
  readonly #controller = new AbortController();
  #positions: Record<string, Json> = {};
  #events: AsyncIterator<SourceEvent> | undefined;
  #unpack!: Awaited<ReturnType<Source["unpacker"]>>;
  #closed = false;
  #deposit: readonly Uint8Array[];
  /** A new one for each session, as after the loss of a disk. */
  readonly #folder = join(tmpdir(), `onceflow-conformance-${randomUUID()}`);

  constructor(source: Source, deposit: readonly Uint8Array[]) {
    this.source = source;
    this.#deposit = deposit;
  }

  get positions(): Positions {
    return stored(this.#positions);
  }

  async open(pipeline: string, until: "end" | "follow", from: Positions | undefined): Promise<this> {
    const { signal } = this.#controller;
    const committed = this.#deposit;
    async function* deposited() {
      yield* committed;
    }
    this.session = await this.source.connect({
      pipeline,
      until,
      folder: this.#folder,
      deposited,
      memo: new Map(),
      signal,
      notice() {},
    });
    this.inspection = await this.session.inspect(from);
    this.#positions = { ...stored(from ?? this.inspection.positions) };
    this.#unpack = await this.source.unpacker();
    return this;
  }

  /** Takes one event. False at the end. */
  async step(): Promise<boolean> {
    this.#events ??= this.session.read(this.positions)[Symbol.asyncIterator]();
    const { done, value: event } = await this.#events.next();
    if (done) return false;
    if (event.kind === "backlog") {
      for (const [partition, backlog] of Object.entries(event.partitions)) this.backlogs.set(partition, backlog);
      return true;
    }
    const { partition, position } = event;
    if (position === undefined) delete this.#positions[partition];
    else this.#positions[partition] = position;
    if (event.kind === "moved" && event.deposit) {
      const { anew, part } = event.deposit;
      this.#deposit = [...(anew ? [] : this.#deposit), ...(part ? [part] : [])];
    }
    if (event.kind === "piece") {
      if (!this.backlogs.has(partition)) this.unannounced.push(partition);
      const { buffer } = event.piece.bytes;
      // A piece goes to another thread.
      const piece = structuredClone(event.piece, { transfer: [buffer as ArrayBuffer] });
      demand(buffer.byteLength === 0, "A piece lies in Node's shared pool, and not in a buffer of its own.");
      this.pieces.push(piece);
      for (const record of this.unpack(piece, partition)) this.taken.push(record);
    }
    this.stops.push({ positions: this.positions, count: this.taken.length, deposit: this.#deposit });
    return true;
  }

  async until(reached: () => boolean): Promise<void> {
    while (!reached()) demand(await this.step(), "It ended, though the run follows.");
  }

  async toEnd(): Promise<this> {
    demand(this.session.finite, 'It is not finite, though until is "end".');
    while (await this.step());
    return this;
  }

  *unpack(piece: Piece, partition = ""): Iterable<Taken> {
    for (const { count, bytes, starts, ends, positions, refused } of this.#unpack(piece)) {
      demand(!refused?.length, `It refused a record: ${refused?.[0]?.reason}`);
      for (let i = 0; i < count; i++) {
        const text = new TextDecoder().decode(bytes.subarray(starts[i], ends[i])).trim();
        yield { text, partition, origin: this.source.origin(partition, positions[i]) };
      }
    }
  }

  giveUp(): void {
    this.#controller.abort(givenUp());
  }

  async crash(): Promise<void> {
    this.giveUp();
    if (this.#closed || !this.session) return;
    this.#closed = true;
    await atMost(systemClock, CLOSE_PATIENCE, this.session.close());
    await rm(this.#folder, { recursive: true, force: true });
  }
}

/** One rule's try on one place. */
export class Trial {
  readonly course: Course;
  readonly place: SourcePlace;
  /** All that was appended. */
  readonly records: string[] = [];
  readonly #pipeline = `conformance-${randomUUID()}`;

  constructor(course: Course, place: SourcePlace) {
    this.course = course;
    this.place = place;
  }

  at(doing: string): void {
    this.course.doing = doing;
  }

  async append(count: number, padding = 0): Promise<string[]> {
    const note = JSON.stringify(`é 😀 "\\\n${"x".repeat(padding)}`);
    const first = this.records.length;
    const added = Array.from({ length: count }, (_, i) => `{"id":${first + i},"big":9007199254740993,"note":${note}}`);
    this.records.push(...added);
    await this.place.append(added);
    return added;
  }

  open(until: "end" | "follow", from?: Positions, deposit: Stop["deposit"] = []): Promise<Reader> {
    return persist(this.course, () => {
      this.course.signal.throwIfAborted();
      const reader = new Reader(this.place.source() as Source, deposit);
      this.course.defer(() => reader.crash());
      return reader.open(this.#pipeline, until, from);
    });
  }

  /** Reads to the end in a new session, which must find no conflict. */
  async read(from?: Positions, deposit?: Stop["deposit"]): Promise<Reader> {
    const reader = await this.open("end", from, deposit);
    const [conflict] = reader.inspection.conflicts;
    demand(!conflict, `inspect found a conflict: ${conflict?.what}`);
    await reader.toEnd();
    await reader.crash();
    return reader;
  }

  expect(taken: readonly Taken[], records: readonly string[] = this.records): void {
    demandSame(
      "The records read",
      taken.map(({ text }) => text),
      records,
    );
  }
}
