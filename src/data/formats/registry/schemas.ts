import { messageOf } from "../../errors.ts";

export type SchemaType = "AVRO" | "PROTOBUF" | "JSON";

/** A schema as a registry holds it. */
export interface RegisteredSchema {
  readonly type: string;
  readonly text: string;
  readonly references: readonly Reference[];
}

/** What the formats need of a registry. A call that cannot get an answer throws, and that refuses no record. */
export interface Registry {
  /** Undefined if the registry says that it has no such schema. */
  schema(id: number): Promise<RegisteredSchema | undefined>;
  /** The texts of all schemas that these lead to, each once and after those that it needs. */
  resolve(references: readonly Reference[]): Promise<readonly string[] | { readonly missing: Reference }>;
}

export interface Reference {
  readonly subject: string;
  readonly version: number;
}

/** Makes what records are read with. It throws if the schema makes no sense. */
export type Compile<T> = (text: string, references: readonly string[]) => T;

/** A compiled schema, or the reason to refuse the records that name it. */
export type Entry<T> = T | string;

const FLAGS: Readonly<Record<string, string>> = { AVRO: "avro", PROTOBUF: "protobuf", JSON: "json-schema" };
const MAX_KEPT = 256;
const MAX_KEPT_TEXT = 8 * 1024 * 1024;
const PARALLEL = 4;

/** The schemas that a decoder has met, by id. Those that were used longest ago make room. */
export class Schemas<T extends object> {
  readonly #registry: Registry;
  readonly #type: SchemaType;
  readonly #compile: Compile<T>;
  readonly #kept = new Map<number, { readonly entry: Entry<T>; readonly size: number }>();
  #size = 0;

  constructor(registry: Registry, type: SchemaType, compile: Compile<T>) {
    this.#registry = registry;
    this.#type = type;
    this.#compile = compile;
  }

  /** An entry for each id. It is a promise only if some must be fetched. */
  of(ids: Iterable<number>): Map<number, Entry<T>> | Promise<Map<number, Entry<T>>> {
    const entries = new Map<number, Entry<T>>();
    const lacking: number[] = [];
    for (const id of ids) {
      const kept = this.#kept.get(id);
      if (kept) {
        this.#kept.delete(id);
        this.#kept.set(id, kept);
        entries.set(id, kept.entry);
      } else lacking.push(id);
    }
    if (lacking.length === 0) return entries;
    const work = async () => {
      try {
        for (let id = lacking.pop(); id !== undefined; id = lacking.pop()) entries.set(id, await this.#fetch(id));
      } finally {
        lacking.length = 0;
      }
    };
    return Promise.all(Array.from({ length: PARALLEL }, work)).then(() => entries);
  }

  /** What the registry lacks is not kept: it may be registered a moment later. */
  async #fetch(id: number): Promise<Entry<T>> {
    const [type, registry] = [this.#type, this.#registry];
    const schema = await registry.schema(id);
    if (!schema) return `The record names schema ${id}, which the registry does not have. Check --registry.`;
    if (schema.type !== type) {
      const fix = Object.hasOwn(FLAGS, schema.type) ? ` Pass --format ${FLAGS[schema.type]}.` : "";
      return this.#keep(id, `The record names schema ${id}, whose type is ${schema.type} and not ${type}.${fix}`, 0);
    }
    const references = type === "JSON" ? [] : await registry.resolve(schema.references);
    if ("missing" in references) {
      const { subject, version } = references.missing;
      return `The record names schema ${id}, which needs version ${version} of the subject ${JSON.stringify(subject)}. The registry does not have that.`;
    }
    const size = references.reduce((sum, text) => sum + text.length, schema.text.length);
    try {
      return this.#keep(id, this.#compile(schema.text, references), size);
    } catch (error) {
      return this.#keep(id, `The record names schema ${id}, which cannot be read: ${messageOf(error)}.`, 0);
    }
  }

  #keep(id: number, entry: Entry<T>, size: number): Entry<T> {
    for (const [oldest, kept] of this.#kept) {
      if (this.#kept.size < MAX_KEPT && this.#size + size <= MAX_KEPT_TEXT) break;
      this.#kept.delete(oldest);
      this.#size -= kept.size;
    }
    this.#kept.set(id, { entry, size });
    this.#size += size;
    return entry;
  }
}
