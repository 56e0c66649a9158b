import { badOption } from "../../clients/kafka/options.ts";
import type { Field, ScalarKind } from "../../data/types.ts";

/** What each kind of metadata is in user functions. */
interface MetadataValues {
  /** The key as text. A record whose key is not UTF-8 is refused. */
  readonly key: string | null;
  readonly keyBytes: Uint8Array | null;
  readonly partition: number;
  readonly offset: bigint;
  /** The producer's time, or the broker's on a topic with log-append time. */
  readonly timestamp: bigint | null;
  /** JSON: `[{"key": "trace", "value": "a1"}, {"key": "id", "valueBase64": "/w=="}]`. */
  readonly headers: string;
}

export type MetadataKind = keyof MetadataValues;

/** The metadata to add to each record, and the name of its field. */
export type KafkaMetadata = { readonly [Kind in keyof MetadataValues]?: string };

export type MetadataRow<Names extends KafkaMetadata> = {
  [Kind in keyof Names & MetadataKind as Names[Kind] & string]: MetadataValues[Kind];
};

export interface MetadataField {
  readonly kind: MetadataKind;
  readonly field: Field;
}

const TYPES: Readonly<Record<MetadataKind, readonly [ScalarKind, nullable: boolean]>> = {
  key: ["string", true],
  keyBytes: ["bytes", true],
  partition: ["int32", false],
  offset: ["int64", false],
  timestamp: ["timestamp", true],
  headers: ["json", false],
};

/** In the order given. */
export function metadataFields(names: KafkaMetadata): MetadataField[] {
  return Object.entries(names).flatMap(([kind, name]) => {
    if (name === undefined) return [];
    if (!Object.hasOwn(TYPES, kind)) {
      throw badOption(`Kafka has no metadata "${kind}". Choose from ${Object.keys(TYPES).join(", ")}.`);
    }
    if (typeof name !== "string" || name === "") throw badOption(`Kafka's metadata "${kind}" needs a field name.`);
    const [type, nullable] = TYPES[kind as MetadataKind];
    return [{ kind: kind as MetadataKind, field: { name, type: { kind: type }, nullable, optional: false } }];
  });
}
