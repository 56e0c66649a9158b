import protobuf from "protobufjs";
import type { Value } from "../registry/value.ts";
import { BUILT_IN } from "./built-in.ts";
import { enumDefault, scalarDefault } from "./defaults.ts";
import { DELIMITED, GROUP, VARINT } from "./layout.ts";
import { Message, type ProtoMember } from "./message.ts";
import { prepareSource } from "./source.ts";
import { enumValue, mapValue, repeatedValue, SCALARS } from "./values.ts";
import { WELL_KNOWN } from "./well-known.ts";

interface File {
  readonly proto3: boolean;
  readonly literals: readonly string[];
  /** Its messages, in the order in which message indexes count them. */
  readonly messages: readonly protobuf.Type[];
  readonly definitions: ReadonlyMap<string, protobuf.Type | protobuf.Enum>;
}

/** The messages that are declared right within a package or a message. */
export function messagesIn(parent: protobuf.NamespaceBase): protobuf.Type[] {
  return parent.nestedArray.filter(
    (nested): nested is protobuf.Type => nested instanceof protobuf.Type && !isGroup(nested),
  );
}

const isGroup = (type: protobuf.Type) => (type as { group?: boolean }).group === true;

function parseFile(source: string): File {
  const { text, literals } = prepareSource(source);
  const { root, package: name } = protobuf.parse(text, { keepCase: true });
  const definitions = new Map<string, protobuf.Type | protobuf.Enum>();
  const collect = (object: protobuf.ReflectionObject) => {
    if (object instanceof protobuf.Type || object instanceof protobuf.Enum) definitions.set(object.fullName, object);
    if (object instanceof protobuf.Namespace) object.nestedArray.forEach(collect);
  };
  collect(root);
  const messages = messagesIn(name ? root.define(name) : root);
  return { proto3: /^\s*syntax\s*=\s*["']proto3/.test(text), literals, messages, definitions };
}

/** A feature of editions, as the nearest enclosing declaration sets it. */
function featureOf(object: protobuf.ReflectionObject | null, name: string): unknown {
  if (!object) return undefined;
  return object.options?.[`features.${name}`] ?? object.options?.features?.[name] ?? featureOf(object.parent, name);
}

const builtIn = BUILT_IN.map(parseFile);

/** Turns a Protobuf file and those that it imports into values. */
export class ProtoTypes {
  readonly #files: readonly File[];
  readonly #strict: boolean;
  readonly #messages = new Map<protobuf.Type, Message>();
  /** The file's own messages. */
  readonly top: readonly protobuf.Type[];

  /** If `strict`, a record with a field number that its type lacks is refused. */
  constructor(text: string, references: readonly string[], strict: boolean) {
    const own = parseFile(text);
    this.#files = [...builtIn, own, ...references.map(parseFile)];
    this.#strict = strict;
    this.top = own.messages;
  }

  message(type: protobuf.Type): Message {
    const known = this.#messages.get(type);
    if (known) return known;
    const message = new Message();
    this.#messages.set(type, message);
    const file = this.#files.find(({ definitions }) => definitions.get(type.fullName) === type) as File;
    const fields = type.fieldsArray.filter((field) => !field.declaringField);
    message.define(
      fields.map((field) => this.#member(field, type, file)),
      this.#strict,
    );
    return message;
  }

  /** A name is looked for in the scope that uses it, and then in each scope around that. */
  #find(name: string, user: protobuf.Type): protobuf.Type | protobuf.Enum {
    const scopes = user.fullName.split(".").map((_, i, parts) => parts.slice(0, parts.length - i).join("."));
    for (const full of name.startsWith(".") ? [name] : scopes.map((scope) => `${scope}.${name}`)) {
      const found = this.#files.find(({ definitions }) => definitions.has(full))?.definitions.get(full);
      if (found) return found;
    }
    throw new Error(
      `the type ${name}, which ${user.fullName.slice(1)} uses, is not defined. Register its file as a reference`,
    );
  }

  /** One value of a type, with no regard to how many a field has. */
  #single(name: string, user: protobuf.Type): Single {
    const scalar = SCALARS.get(name);
    if (scalar) return { value: scalar[0], wireType: scalar[1], message: false };
    const type = this.#find(name, user);
    if (type instanceof protobuf.Enum) return { value: enumValue(type.values), wireType: VARINT, message: false, type };
    const message = this.message(type);
    return { value: WELL_KNOWN.get(type.fullName)?.(message) ?? message, wireType: DELIMITED, message: true, type };
  }

  #entry(key: string, value: string, user: protobuf.Type): Message {
    const entry = new Message();
    const member = (name: string, number: number, type: string): ProtoMember => ({
      ...this.#single(type, user),
      name,
      number,
      repeated: false,
      oneof: -1,
      unset: "zero",
    });
    entry.define([member("key", 1, key), member("value", 2, value)], this.#strict);
    return entry;
  }

  #member(field: protobuf.Field, owner: protobuf.Type, file: File): ProtoMember {
    const { name, id: number, partOf } = field;
    const many = { name, number, repeated: true, oneof: -1, unset: "zero" } as const;
    const map = (entry: Message) => ({ ...many, value: mapValue(entry), wireType: DELIMITED, message: true });
    if (field instanceof protobuf.MapField) return map(this.#entry(field.keyType, field.type, owner));
    const { value, type, message, wireType: usual } = this.#single(field.type, owner);
    // A registry prints a map in this way when the schema reached it as a descriptor.
    if (type instanceof protobuf.Type && type.options?.map_entry && field.repeated) {
      return map(this.#entry(type.fields.key.type, type.fields.value.type, type));
    }
    const grouped =
      type instanceof protobuf.Type && (isGroup(type) || featureOf(field, "message_encoding") === "DELIMITED");
    const wireType = grouped ? GROUP : usual;
    if (field.repeated) return { ...many, value: repeatedValue(value, message), wireType, message };
    const oneof = partOf && partOf.fieldsArray.length > 1 ? owner.oneofsArray.indexOf(partOf) : -1;
    const unset = unsetOf(field, file, { value, type, message, wireType });
    return { name, number, value, wireType, message, repeated: false, oneof, unset };
  }
}

interface Single {
  readonly value: Value;
  readonly wireType: number;
  readonly message: boolean;
  readonly type?: protobuf.Type | protobuf.Enum;
}

function unsetOf(field: protobuf.Field, file: File, { value, type, message }: Single): ProtoMember["unset"] {
  const presence = featureOf(field, "field_presence");
  if ((field as { rule?: string }).rule === "required" || presence === "LEGACY_REQUIRED") return "required";
  if (message || field.partOf) return "null";
  const literal = file.literals[field.options?.default];
  if (literal === undefined) return file.proto3 || presence === "IMPLICIT" ? "zero" : "null";
  return type instanceof protobuf.Enum ? enumDefault(type.values, literal) : scalarDefault(value, literal);
}
