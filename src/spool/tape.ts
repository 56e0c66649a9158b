import { statSync } from "node:fs";
import { sealOf } from "../checkpoint/seal.ts";
import type { Json } from "../data/types.ts";
import type { Backlog, Positions, SourceEvent } from "../sources/source.ts";
import { type Segment, SegmentReader, type SegmentWriter } from "./segment-file.ts";

/** One of an author's turns. A piece has its bytes as its body. Only dead letters read those, so they are not worth compressing. */
export type Line =
  | { readonly kind: "piece"; readonly partition: string; readonly position: Json; readonly detail: unknown }
  | Exclude<SourceEvent, { kind: "piece" }>
  | { readonly kind: "end"; readonly drain: boolean }
  | { readonly kind: "flush" }
  | {
      readonly kind: "cut";
      /** How many records each piece since the last cut held. */
      readonly records: readonly number[];
      /** The size of the spool's file of rows, and what it had counted. */
      readonly spooled: Spooled;
      readonly last: boolean;
    };

export type Spooled = { readonly bytes: number; readonly rows: number; readonly refused: number };

/** A tape's first segment. */
export interface Label {
  readonly kind: "label";
  /** Where the source began. */
  readonly positions: Positions;
}

export type TapeWriter = SegmentWriter<Line | Label>;

/** What stands for a piece when a tape is played: its place on the tape. */
export interface Stub {
  readonly segment: Segment<Line>;
  readonly records: number;
}

export function writeEvent(tape: TapeWriter, event: SourceEvent): void {
  if (event.kind !== "piece") tape.append(event);
  else {
    const { piece, ...place } = event;
    tape.append({ ...place, detail: piece.detail }, sealOf(piece.bytes), piece.bytes);
  }
}

/** Reads a tape from cut to cut. */
export class Tape {
  readonly #reader: SegmentReader<Line>;
  readonly start: Positions;
  #ended = false;

  constructor(path: string, signal: AbortSignal) {
    this.#reader = new SegmentReader(path, signal);
    this.start = (this.#reader.demand().head as unknown as Label).positions;
  }

  /** The lines up to and with the next cut. Undefined after the last. */
  passage(): Segment<Line>[] | undefined {
    if (this.#ended) return undefined;
    for (const lines = [this.#reader.demand()]; ; lines.push(this.#reader.demand())) {
      const { head } = lines[lines.length - 1];
      if (head.kind !== "cut") continue;
      this.#ended = head.last;
      return lines;
    }
  }
}

/** What some lines of a tape come to. */
export class Recap {
  lines = 0;
  records = 0;
  readonly positions: Map<string, Json>;
  readonly backlogs = new Map<string, Backlog>();
  announced = false;
  end: (Line & { kind: "end" }) | undefined;

  constructor(start: Positions) {
    this.positions = new Map(Object.entries(start));
  }

  add(passage: readonly Segment<Line>[]): void {
    for (const { head } of passage) {
      this.lines++;
      if (head.kind === "end") this.end = head;
      else if (head.kind === "cut") this.records = head.records.reduce((sum, count) => sum + count, this.records);
      else if (head.kind === "backlog") {
        this.announced = true;
        for (const [partition, backlog] of Object.entries(head.partitions)) this.backlogs.set(partition, backlog);
      } else if (head.kind === "piece" || head.kind === "moved") {
        if (head.position === undefined) this.positions.delete(head.partition);
        else this.positions.set(head.partition, head.position);
      }
    }
  }
}

/** Where an unfinished recording of a source can go on. */
export interface Resumption {
  readonly recap: Recap;
  readonly tapeBytes: number;
  readonly spooled: Spooled;
}

/** The last cut before a tape breaks off, or before its source's end. */
export function resumptionOf(path: string, rows: string): Resumption | undefined {
  const closer = new AbortController();
  let found: Resumption | undefined;
  try {
    const rowBytes = statSync(rows).size;
    const tape = new Tape(path, closer.signal);
    const recap = new Recap(tape.start);
    for (let passage = tape.passage(); passage; passage = tape.passage()) {
      const { head, end } = passage[passage.length - 1] as Segment<Line & { kind: "cut" }>;
      if (head.last || head.spooled.bytes > rowBytes) break;
      recap.add(passage);
      found = { recap, tapeBytes: end, spooled: head.spooled };
    }
  } catch {
    // A kill leaves a tape without its end, and what came before holds.
  }
  closer.abort();
  return found;
}
