import { createHmac, type Hmac, randomUUID } from "node:crypto";
import { EventEmitter } from "node:events";
import { existsSync, readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { types } from "node:util";
import { GraphBuilder } from "../plan/builder.ts";
import { OWN_CODE } from "../runtime/own-code.ts";
import type { Hidden, Introspection, Scope } from "./introspection.ts";

const OWN_FOLDER = fileURLToPath(OWN_CODE);
const OWN_PACKAGE = fileURLToPath(new URL("..", OWN_CODE));
const PACKAGE = /^.*[\\/]node_modules[\\/](?:@[^\\/]+[\\/])?[^\\/]+[\\/]/;
const NAME = String.raw`[\p{ID_Start}$_][\p{ID_Continue}$]*`;
/** A name that is no property, and the properties that are read from it. */
const MENTION = new RegExp(String.raw`(?<![\p{ID_Continue}$#]|(?<!\.\.)\.)(${NAME})((?:\??\.${NAME})*)`, "gu");

const ARROW = new RegExp(String.raw`^(async\s*)?(\(|${NAME}\s*=>)`, "u");

/** What counts of `process`, which is an emitter. A compiled import has it as `default`. */
const SETTINGS = ["env", "argv", "default"];

const PASSWORD = /^(password|passphrase)$/;

/** Who logs in can decide what is read, but not with which password. */
function withoutPassword(text: string): string {
  if (!/^[a-z][\w+.-]*:\/\/\S*$/i.test(text)) return text;
  return text.replace(/^([^/]*\/\/[^:/?#]*):[^/?#]*@/, "$1@").replace(/([?&](?:ssl)?password=)[^&#]*/g, "$1");
}

const isObject = (value: unknown): value is object => Object(value) === value;

/** As `Object.entries`, but it calls no getter: one on a prototype throws unless it is given an instance. */
function listed(value: object): unknown[] {
  const all = Object.entries(Object.getOwnPropertyDescriptors(value));
  return all.flatMap(([name, { enumerable, get, value: part }]) => (enumerable ? [[name, get ?? part]] : []));
}

/** The package that a file belongs to, or undefined for the user's own code. */
function packageOf(script: string): string | undefined {
  const path = script.startsWith("file:") ? fileURLToPath(script) : script;
  if (path.startsWith("node:")) return "node";
  return PACKAGE.exec(path)?.[0] ?? (path.startsWith(OWN_FOLDER) ? OWN_PACKAGE : undefined);
}

/** Follows a mention as far as it picks a part of some data, so that the other parts do not count. */
function picked(root: unknown, path: readonly string[]): unknown {
  let value = root;
  for (const name of path) {
    if (!isObject(value) || typeof value === "function") break;
    if (value instanceof EventEmitter && !(SETTINGS.includes(name) && Reflect.get(value, "env") === process.env)) break;
    // A method may look at all of its object, unless that is a module or only a collection of functions.
    if (!Object.hasOwn(value, name) && name in value) break;
    try {
      const part = Reflect.get(value, name);
      if (typeof part === "function" && /\bthis\b/.test(String(part)) && !isModule(value)) break;
      value = part;
    } catch {
      // An import that is not initialised yet has no value to count.
      return undefined;
    }
  }
  return value;
}

/** Of the global variables, only `process` and those that a program has set can differ between two runs. */
function fromGlobal([name, ...path]: readonly string[]): unknown {
  if (name === "globalThis" || name === "global") return fromGlobal(path);
  if (name === "process") return picked(process, path);
  const { enumerable, value } = Object.getOwnPropertyDescriptor(globalThis, name) ?? {};
  return enumerable ? picked(value, path) : undefined;
}

function isModule(value: object): boolean {
  return Reflect.get(value, Symbol.toStringTag) === "Module" || Reflect.get(value, "__esModule") === true;
}

/**
 * Hashes values with all that they reach. A function counts with its text and the values of the variables that it
 * mentions. A package's function counts with the package's version, and with what the call that made it was given.
 */
export class Digester {
  readonly #introspection: Introspection;
  readonly #key: string;
  readonly #hidden = new Map<object, Hidden>();
  readonly #versions = new Map<string, string>();

  constructor(introspection: Introspection, key: string) {
    this.#key = key;
    this.#introspection = introspection;
  }

  /** Among a source's options, one that is named as a password is only for logging in, and does not count. */
  digest(root: unknown, isSource: boolean): string {
    const hash = createHmac("sha256", this.#key);
    const seen = new Map<object, number>();
    // A queue and not recursion, since a user's data can be nested to any depth.
    const queue = [root];
    for (const value of queue) {
      if (!isObject(value)) {
        const text = Object.is(value, -0) ? "-0" : withoutPassword(String(value));
        hash.update(`${typeof value} ${text.length} ${text}`, "utf16le");
      } else if (seen.has(value)) hash.update(`seen ${seen.get(value)};`);
      else {
        seen.set(value, seen.size);
        const parts = typeof value === "function" ? this.#ofFunction(value) : this.#ofObject(value, hash, isSource);
        hash.update(`parts ${parts.length};`);
        for (const part of parts) queue.push(part);
      }
    }
    return hash.digest("hex");
  }

  #look(value: object): Hidden {
    const hidden = this.#hidden.get(value) ?? this.#introspection.hidden(value);
    this.#hidden.set(value, hidden);
    return hidden;
  }

  #ofFunction(code: object): unknown[] {
    const text = Function.prototype.toString.call(code);
    const { values, script } = this.#look(code);
    const scopes = values.get("[[Scopes]]") as ArrayLike<Scope> | undefined;
    // It is built in, or bound.
    if (!scopes) return [text, ...values.values()];
    const library = script ? packageOf(script) : undefined;
    if (library === "node") return [text];
    const all = Array.from(scopes);
    // Beyond the outermost call lies the package's module, which its version stands for.
    const open = library
      ? all.slice(0, all.findLastIndex(({ description }) => /^Closure \(/.test(description)) + 1)
      : all;
    const parts: unknown[] = [text, library && this.#versionOf(library)];
    for (const mention of new Set(text.match(MENTION))) {
      const [name, ...path] = mention.split(/\??\./);
      const scope = open.find(({ description, object }) => description !== "Global" && Object.hasOwn(object, name));
      if (!scope && library) continue;
      const value = scope ? picked(scope.object[name], path) : fromGlobal([name, ...path]);
      parts.push(mention, !library && types.isPromise(value) ? this.#ofPromise(value) : value);
    }
    if (library) return parts;
    // Not even the inspector shows the `this` that an arrow function has captured, so it may be any.
    if (ARROW.test(text) && /\bthis(\??\.[\w$#]|\[)/.test(text)) parts.push(randomUUID());
    const statics = [...values].filter(([name]) => name.startsWith("#"));
    const isClass = text.startsWith("class");
    const methods = listed(Reflect.get(code, "prototype") ?? {});
    return [...parts, ...statics, ...listed(code), ...methods, isClass && Object.getPrototypeOf(code)];
  }

  /** One that has no value yet may get any. */
  #ofPromise(promise: object): unknown {
    const { values } = this.#look(promise);
    return values.get("[[PromiseState]]") === "fulfilled" ? values.get("[[PromiseResult]]") : randomUUID();
  }

  #ofObject(value: object, hash: Hmac, isSource: boolean): unknown[] {
    // The builder holds the later steps, and a connection's fields differ in every process.
    if (value instanceof GraphBuilder || value instanceof EventEmitter || types.isPromise(value)) return [];
    if (value === globalThis) return [];
    if (ArrayBuffer.isView(value) || types.isAnyArrayBuffer(value)) {
      hash.update(ArrayBuffer.isView(value) ? (value as Uint8Array) : new Uint8Array(value));
      return [value.constructor.name, value.byteLength];
    }
    if (Array.isArray(value)) return value;
    if (types.isDate(value)) return [value.getTime()];
    if (types.isRegExp(value) || value instanceof URL) return [String(value)];
    const own = Object.entries(Object.getOwnPropertyDescriptors(value)).flatMap(([name, { value: part, get }]) => {
      if (isSource && PASSWORD.test(name) && typeof part === "string") return [];
      // A step's `late` function declares later steps.
      if (name === "late" && typeof part === "function" && "onRow" in value) return [];
      return [name, get && isModule(value) ? picked(value, [name]) : (get ?? part)];
    });
    const prototype = Object.getPrototypeOf(value);
    if (prototype === null || prototype === Object.prototype) return own;
    const items = types.isMap(value) || types.isSet(value) ? [...value] : [];
    // Formats of `Intl` keep their settings where not even the inspector sees them.
    const settings = typeof prototype.resolvedOptions === "function" && prototype.resolvedOptions.call(value);
    const maker = Object.hasOwn(prototype, "constructor") ? prototype.constructor : undefined;
    const inherited = /^class/.test(String(maker)) ? maker : prototype;
    return [inherited, own, items, settings, ...this.#look(value).values];
  }

  #versionOf(library: string): string {
    const manifest = `${library}package.json`;
    const version =
      this.#versions.get(library) ?? (existsSync(manifest) ? JSON.parse(readFileSync(manifest, "utf8")).version : "");
    this.#versions.set(library, version);
    return version;
  }
}
