import { ABSENT } from "../../batch.ts";
import { rowsWhere } from "../../patch.ts";
import type { Reader } from "../../read/input.ts";
import { ObjectReader } from "../../read/object.ts";
import type { Slot } from "../../read/slot.ts";
import type { Schema } from "../../types.ts";
import type { Decoded, Records } from "../format.ts";
import { json } from "../json/json.ts";
import { type JsonOptions, ORDINARY } from "../json/options.ts";
import { blank, type Decoder, decodeRows, merged, type Spans, wholeDecoder } from "../parts.ts";
import { BinaryDecoder, type WriterSchema } from "../registry/decoder.ts";
import { HEADER_BYTES } from "../registry/frames.ts";
import { bind, type Member, type RowType } from "../registry/value.ts";
import type { SentSchema } from "./scanner.ts";
import { type ConnectType, structFields, structMembers } from "./schema.ts";

export interface ConnectOptions extends JsonOptions {
  /** Reads a value that stands for none, and gives `ORDINARY` for any other. */
  readonly placeholder?: Reader;
}

function slotsOf(members: readonly Member[], targets: RowTargets, options: ConnectOptions): Slot[] {
  const { placeholder } = options;
  return members.flatMap(({ value }, i): Slot[] => {
    const writer = targets[i];
    if (!writer) return [];
    // The decoder's input is a wire.
    const read = bind(value, writer, options) as Reader;
    if (!placeholder || !["string", "bytes", "json"].includes(value.kind)) return [{ writer, read }];
    const guarded: Reader = (input, at, _, row) => {
      const end = placeholder(input, at, writer, row);
      return end === ORDINARY ? read(input, at, writer, row) : end;
    };
    return [{ writer, read: guarded }];
  });
}

type RowTargets = Parameters<RowType["reader"]>[0]["targets"];

function writerSchema(sent: SentSchema, member: string | undefined, options: ConnectOptions): WriterSchema {
  const whole: ConnectType = JSON.parse(Buffer.from(sent.text).toString());
  const members = structMembers(member ? structFields(whole)?.find(({ field }) => field === member) : whole);
  if (!members) return { choose: (wire) => wire.fail("has a schema that does not describe its row") };
  const type: RowType = {
    members,
    reader({ targets, absent }) {
      const unknown = targets.every(Boolean) ? "is not in the message's own schema" : undefined;
      const object = new ObjectReader(slotsOf(members, targets, options), unknown);
      return (wire, at, row) => {
        for (let i = 0; i < absent.length; i++) absent[i].gap(row, ABSENT);
        return object.read(wire, at, row);
      };
    },
  };
  return {
    choose(wire, at) {
      wire.start = at;
      return type;
    },
  };
}

/** Reads valid JSON objects from Kafka Connect's converter, each by the schema that came with it, if one did. */
export class ConnectRows {
  readonly #schema: Schema;
  readonly #options: ConnectOptions;
  readonly #member: string | undefined;
  readonly #plain: Decoder;
  readonly #typed: BinaryDecoder;
  readonly #compiled = new WeakMap<SentSchema, WriterSchema>();

  /** `member` is the field of a message's schema that describes these objects, if the whole does not. */
  constructor(schema: Schema, options: ConnectOptions, member: string | undefined) {
    this.#schema = schema;
    this.#options = options;
    this.#member = member;
    this.#plain = wholeDecoder(json(schema, options));
    this.#typed = new BinaryDecoder(schema, new Set(schema.map(({ name }) => name)), options);
  }

  async read(
    records: Records,
    rows: Uint32Array,
    spans: Spans,
    schemas: readonly (SentSchema | undefined)[],
  ): Promise<Decoded> {
    if (rows.length === 0) return blank(this.#schema, rows);
    const those = (typed: boolean) => rowsWhere(rows.length, (i) => !!schemas[rows[i]] === typed).map((i) => rows[i]);
    const [plain, typed] = [those(false), those(true)];
    const parts: Decoded[] = [];
    if (plain.length > 0) parts.push(await decodeRows(this.#plain, records, plain, spans));
    if (typed.length > 0) {
      const decode: Decoder = (part) => this.#decodeTyped(part, (i) => schemas[typed[i]] as SentSchema);
      parts.push(await decodeRows(decode, records, typed, spans));
    }
    return merged(parts, records.count);
  }

  /** Presents the objects as a registry's records, whose schemas have ids and whose values follow a header. */
  #decodeTyped(records: Records, schemaOf: (row: number) => SentSchema): Decoded {
    const ids = new Int32Array(records.count);
    const numbers = new Map<SentSchema, number>();
    const schemas = new Map<number, WriterSchema>();
    for (let row = 0; row < records.count; row++) {
      const sent = schemaOf(row);
      if (!numbers.has(sent)) {
        if (!this.#compiled.has(sent)) this.#compiled.set(sent, writerSchema(sent, this.#member, this.#options));
        schemas.set(numbers.size, this.#compiled.get(sent) as WriterSchema);
        numbers.set(sent, numbers.size);
      }
      ids[row] = numbers.get(sent) as number;
    }
    const starts = records.starts.map((start) => start - HEADER_BYTES);
    return this.#typed.decode({ ...records, starts, refused: [], ids, schemas });
  }
}
