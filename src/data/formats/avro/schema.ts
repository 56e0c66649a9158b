import { boolValue, bytesValue, DOUBLE, FLOAT, integerValue, namedValue } from "../registry/scalars.ts";
import { NULL_VALUE, type Value } from "../registry/value.ts";
import { run, type Scan, zigzag, zigzag32 } from "../registry/wire.ts";
import { type Attributes, annotated, annotatedFixed, annotatedRecord } from "./logical.ts";
import { placeholdersOf } from "./placeholders.ts";
import { AvroRecord } from "./record.ts";
import { arrayValue, mapValue, STRING, scanBool, scanBytes, scanChoice, unionValue } from "./values.ts";

const PRIMITIVES = new Map<unknown, Value>([
  ["null", NULL_VALUE],
  ["boolean", boolValue(scanBool)],
  ["int", integerValue("int32", zigzag32)],
  ["long", integerValue("int64", zigzag)],
  ["float", FLOAT],
  ["double", DOUBLE],
  ["bytes", bytesValue(scanBytes)],
  ["string", STRING],
]);

function must(holds: unknown, fault: string): asserts holds {
  if (!holds) throw new Error(fault);
}

const isName = (name: unknown): name is string => typeof name === "string" && !/\p{Surrogate}/u.test(name);

/**
 * Turns Avro schemas into values. A record holds every field of the schema that wrote it, so defaults and
 * aliases play no part, and are not checked: registries accept schemas whose defaults are wrong.
 */
export class AvroTypes {
  readonly #named = new Map<string, Value>();
  /** The names of the values that are objects in JSON. */
  readonly #labels = new Map<Value, string>();
  readonly #unavailable: string | undefined;

  constructor(unavailable: string | undefined) {
    this.#unavailable = unavailable;
  }

  /** The named types in it can be used by the schemas that are parsed after it. */
  parse(schema: unknown, namespace = ""): Value {
    if (typeof schema === "string") {
      const value = PRIMITIVES.get(schema) ?? this.#named.get(`${namespace}.${schema}`) ?? this.#named.get(schema);
      must(value, `the type ${JSON.stringify(schema)} is not defined`);
      return value;
    }
    if (Array.isArray(schema)) return this.#union(schema.map((branch) => this.parse(branch, namespace)));
    must(typeof schema === "object" && schema !== null, "a type is missing");
    const attributes = schema as Attributes;
    const { type } = attributes;
    if (type === "array") return arrayValue(this.parse(attributes.items, namespace));
    if (type === "map") {
      const map = mapValue(this.parse(attributes.values, namespace));
      this.#labels.set(map, "map");
      return map;
    }
    if (type === "record" || type === "error" || type === "enum" || type === "fixed") {
      return this.#define(attributes, namespace);
    }
    return (PRIMITIVES.has(type) && annotated(type as string, attributes)) || this.parse(type, namespace);
  }

  #union(branches: readonly Value[]): Value {
    const labels = branches.map((branch) => this.#labels.get(branch));
    return unionValue(branches, labels.filter(Boolean).length > 1 ? labels : []);
  }

  #define(attributes: Attributes, outer: string): Value {
    const { type, name: given, namespace = outer, symbols, size, fields } = attributes;
    must(isName(given), `a ${type} has no name`);
    const name = given.includes(".") || !namespace ? given : `${namespace}.${given}`;
    const named = (value: Value) => this.#named.set(name, value).get(name) as Value;
    if (type === "enum") {
      must(Array.isArray(symbols) && symbols.every(isName), `the enum ${name} has no symbols`);
      const scan: Scan = (wire, at) => scanChoice(wire, at, symbols.length);
      return named(namedValue(scan, [...symbols.entries()]));
    }
    if (type === "fixed") {
      must(Number.isInteger(size) && (size as number) >= 0, `the fixed type ${name} has no size`);
      const scan: Scan = (wire, at) => run(wire, at, size as number);
      return named(annotatedFixed(scan, attributes) ?? bytesValue(scan));
    }
    must(Array.isArray(fields), `the record ${name} has no fields`);
    const special = annotatedRecord(String(attributes["connect.name"] ?? name), attributes);
    if (special) return named(special);
    const record = new AvroRecord();
    named(record);
    this.#labels.set(record, name);
    const inner = name.slice(0, Math.max(name.lastIndexOf("."), 0));
    for (const field of fields as Attributes[]) {
      must(isName(field?.name), `a field of ${name} has no name`);
      const value = this.parse(field.type, inner);
      const placeholders = this.#unavailable === undefined ? [] : placeholdersOf(field.type, this.#unavailable);
      record.members.push({ name: field.name, value, placeholders });
    }
    return record;
  }
}
