import type { Dice } from "../dice.ts";
import type { Inlet, Payload } from "./connectors/kinds.ts";
import type { RecordMaker } from "./options.ts";

/** A broker refuses a batch of over 1 MB by default. */
const BATCH_BYTES = 400_000;

export function malformedRecord(index: number): string {
  return `not a record, number ${index}`;
}

/** Produces one source's records, and remembers where each lies. */
export class Feed {
  readonly source: string;
  readonly inlet: Inlet;
  /** For each partition, the index of the record at each offset, including those being sent. */
  readonly log: number[][];
  /** The records that the input has confirmed. */
  count = 0;
  /** The payloads of the records that were made invalid. */
  readonly malformed: string[] = [];
  readonly #payloads: Payload[] = [];
  readonly #make: RecordMaker;
  readonly #malformedEvery: number;
  readonly #dice: Dice;
  #batches = 0;

  constructor(source: string, inlet: Inlet, make: RecordMaker, malformedEvery: number, dice: Dice) {
    this.source = source;
    this.inlet = inlet;
    this.log = Array.from({ length: inlet.partitions }, () => []);
    this.#make = make;
    this.#malformedEvery = malformedEvery;
    this.#dice = dice;
  }

  /** A batch goes to one partition, so that a producer's retry cannot repeat a part that was taken. */
  async send(count: number): Promise<void> {
    for (const end = this.count + count; this.count < end; this.count = this.#payloads.length) {
      const partition = this.#batches++ % this.log.length;
      const at = this.log[partition].length;
      for (let bytes = 0; this.#payloads.length < end && bytes < BATCH_BYTES; ) {
        this.log[partition].push(this.#payloads.length);
        const payload = this.#payload(this.#payloads.length);
        this.#payloads.push(payload);
        bytes += payload.length + 30;
      }
      await this.inlet.append(partition, at, this.#payloads.slice(this.count));
    }
  }

  *records(): Iterable<{ readonly origin: string; readonly text: string }> {
    for (const [partition, indexes] of this.log.entries()) {
      for (const [at, index] of indexes.entries()) {
        yield { origin: this.inlet.origin(partition, at), text: Buffer.from(this.#payloads[index]).toString() };
      }
    }
  }

  #payload(index: number): Payload {
    if ((index + 1) % this.#malformedEvery === 0) {
      this.malformed.push(malformedRecord(index));
      return this.malformed.at(-1) as string;
    }
    const made = this.#make(index, this.#dice.random, this.source);
    return typeof made === "string" || made instanceof Uint8Array ? made : JSON.stringify(made);
  }
}
