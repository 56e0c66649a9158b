import { contextOf, letterPiece, letterUnpacker } from "../checkpoint/letter-context.ts";
import { type Condition, duesOf } from "../checkpoint/owed.ts";
import { json } from "../data/formats/json/json.ts";
import { wholeDecoder } from "../data/formats/parts.ts";
import { t } from "../data/t.ts";
import type { Plan } from "../plan/plan.ts";
import { sinksAfter } from "../plan/reentry.ts";
import type { QueuedLetter } from "../sinks/letters.ts";
import type { Source } from "../sources/source.ts";

type Reader = Pick<Source, "format" | "metadata">;

/** Tells which targets lack the rows of letters that a rewind has left owing only some. */
export class Lacking {
  readonly #plan: Plan;
  readonly #decoders = new Map<string, ReturnType<typeof wholeDecoder>>();

  constructor(plan: Plan) {
    this.#plan = plan;
  }

  /** The ids of those `to` steps, or undefined for all. Null if that depends on a time which cannot be read. */
  async of(letter: QueuedLetter): Promise<string[] | undefined | null> {
    const dues = duesOf(letter);
    if (!dues) return undefined;
    const among = sinksAfter(this.#plan.declared ?? [], letter.step);
    const steps = new Set<string>();
    for (const { to, when } of dues) {
      if (!among.includes(to)) continue;
      const met: (boolean | undefined)[] = [];
      for (const condition of when) met.push(await this.#meets(letter, condition));
      if (met.includes(false)) continue;
      if (met.includes(undefined)) return null;
      steps.add(to);
    }
    return [...steps].sort();
  }

  async #meets(letter: QueuedLetter, { of, field, cut, early }: Condition): Promise<boolean | undefined> {
    if (field === undefined) return undefined;
    const { source, row } = contextOf(letter);
    const { payload, original = payload } = letter;
    // The payload of a record's row lacks the record's fields.
    const payloads =
      row !== undefined && source !== undefined ? [original] : of === "read" ? [original, payload] : [payload];
    for (const bytes of payloads) {
      const time = await this.#timeIn({ ...letter, payload: bytes }, source, field);
      if (time !== undefined) return time < cut === early;
    }
    return undefined;
  }

  /** `-Infinity` for a record with no time, whose rows no rewind deletes. Undefined if it cannot be decoded. */
  async #timeIn(letter: QueuedLetter, source: string | undefined, field: string): Promise<number | undefined> {
    const node = this.#plan.nodes.find((node) => node.kind === "source" && node.source.id === source);
    const reader: Reader =
      node?.kind === "source" ? node.source : { format: json([t.timestamp().nullable().field(field)]), metadata: [] };
    const key = JSON.stringify([source, field]);
    const decode = this.#decoders.get(key) ?? wholeDecoder(reader.format);
    this.#decoders.set(key, decode);
    const [records] = letterUnpacker(reader)(letterPiece([letter]));
    const { batch } = await decode(records);
    const fields = [...reader.format.schema, ...reader.metadata];
    const index = fields.findIndex(({ name, type }) => name === field && type.kind === "timestamp");
    if (batch.length === 0 || index < 0) return undefined;
    const { gaps, values } = [...batch.columns, ...(records.metadata ?? [])][index];
    return gaps?.[0] ? -Infinity : Number((values as BigInt64Array)[0]);
  }
}
