import { inspect } from "node:util";
import type { Column } from "../data/batch.ts";
import { fieldsOf, type Shape } from "../data/t.ts";
import type { Field, Schema } from "../data/types.ts";
import { columnBuilder, valueReader } from "../data/values.ts";
import { indexOf, isHidden, misuse, namesOf } from "../plan/fields.ts";

/** A user's function as an operator sees it: it may give or throw anything. */
export type RowFunction = (row: never) => unknown;

/** What every step with a function takes. */
export interface StepOptions {
  /** Names the step in dead letters and in `explain`. Default: made from its kind, its fields and its function. */
  readonly name?: string;
}

/** Checks what a caller without types could get wrong, and gives the part of a `Step` that follows from it. */
export function calling(kind: string, reads: readonly string[], code: unknown, options: StepOptions) {
  if (!Array.isArray(reads) || typeof code !== "function") {
    throw misuse(`${kind} takes the names of the fields that it reads, as in ["qty"], and ends with a function.`);
  }
  return {
    kind,
    name: options.name,
    reads: [...new Set<string>(reads)],
    code: code as RowFunction,
    rowwise: true,
    narrows: true,
  };
}

/** The fields that a function declares, and the step's detail. */
export function writing(kind: string, reads: readonly string[], shape: Shape): { writes: Schema; detail: string } {
  if (typeof shape !== "object" || shape === null) {
    throw misuse(`${kind} takes the types of the fields that it writes, as in { bulk: t.bool() }.`);
  }
  const writes = fieldsOf(shape);
  if (namesOf(writes).some(isHidden)) throw misuse(`A field name of ${kind} starts with U+FDD0, which is reserved.`);
  return { writes, detail: `${reads.join(", ")} -> ${namesOf(writes).join(", ")}`.trim() };
}

export function thrownText(error: unknown): string {
  if (error instanceof Error) return `${error.name}: ${error.message}`;
  return typeof error === "string" ? error : inspect(error, { depth: 0 });
}

/** The reason of a dead letter for an exception. */
export function threw(error: unknown): string {
  return `The function threw ${thrownText(error)}`;
}

/** The reason of a dead letter for a result of the wrong kind. */
export function returned(value: unknown, expected: string): string {
  if (!(value instanceof Promise)) {
    const kind = value === null ? "null" : Array.isArray(value) ? "array" : typeof value;
    return `The function must return ${expected}; the ${kind} given is not.`;
  }
  // Nobody else will wait for it, and its rejection would end the thread.
  value.catch(() => {});
  return `The function must return ${expected}, not a promise. Use lookup for async calls.`;
}

/** Compiles the body of a function, which sees `scope`'s values by their names. */
export function compile<Result>(scope: Record<string, unknown>, body: string): Result {
  return new Function(...Object.keys(scope), `"use strict";\n${body}`)(...Object.values(scope));
}

const STORED_AS_SEEN = new Set(["int32", "int64", "float32", "float64", "time", "timestamp", "localTimestamp"]);

/** Code for a field's value in `row`. `reader` names its `valueReader`. */
export function valueCode(field: Field, column: string, reader: string): string {
  const direct = STORED_AS_SEEN.has(field.type.kind) && !field.nullable && !field.optional;
  return direct ? `${column}.values[row]` : `${reader}(${column}, row)`;
}

/** Code for an object. Names go in as string literals, which lets V8 make each object from one template. */
export function objectCode(names: readonly string[], values: readonly string[]): string {
  const key = (name: string) => (name === "__proto__" ? '["__proto__"]' : JSON.stringify(name));
  return `{ ${names.map((name, i) => `${key(name)}: ${values[i]}`).join(", ")} }`;
}

/** Makes what a function sees of a row: the fields that it names, and no others. */
export function rowMaker(input: Schema, reads: readonly string[]): (columns: readonly Column[], row: number) => never {
  const indexes = reads.map((name) => indexOf(input, name));
  const scope = Object.fromEntries(indexes.map((index) => [`read${index}`, valueReader(input[index])]));
  const values = indexes.map((index) => valueCode(input[index], `columns[${index}]`, `read${index}`));
  return compile(scope, `return (columns, row) => (${objectCode(reads, values)});`);
}

/** Roughly the bytes that a value takes in a column, without following what its field does not declare. */
export function weightOf(field: Field, value: unknown): number {
  if (typeof value === "string" || value instanceof Uint8Array) return 8 + value.length;
  const { type } = field;
  let weight = 8;
  if (type.kind === "list" && Array.isArray(value)) for (const item of value) weight += weightOf(type.item, item);
  if (type.kind === "record" && value) {
    for (const inner of type.fields) weight += weightOf(inner, (value as Record<string, unknown>)[inner.name]);
  }
  return weight;
}

/** Turns the objects that a function returns into columns. */
export interface ResultWriter {
  readonly length: number;
  /** Roughly the bytes pushed since the last `finish`. */
  readonly weight: number;
  /** The values of the last result. */
  readonly last: readonly unknown[];
  /** Adds a row or, if the result does not fit, nothing, and gives the reason. A getter of the result may throw. */
  push(result: unknown): string | undefined;
  truncate(length: number): void;
  /** Gives the columns, and starts empty ones. */
  finish(): Column[];
}

export function resultWriter(writes: Schema): ResultWriter {
  const builders = writes.map(columnBuilder);
  const each = (code: (i: number, name: string) => string) =>
    writes.map((field, i) => code(i, JSON.stringify(field.name))).join("\n");
  const inherited = (i: number) => writes[i].name in Object.prototype;
  const fixed = (i: number) => STORED_AS_SEEN.has(writes[i].type.kind) || writes[i].type.kind === "bool";
  return compile(
    { builders, writes, weightOf, returned },
    `${each((i) => `const builder${i} = builders[${i}];`)}
    return {
      length: 0,
      weight: 0,
      last: writes.map(() => undefined),
      push(result) {
        if (typeof result !== "object" || result === null || Array.isArray(result) || result instanceof Promise) {
          return returned(result, "an object");
        }
        let reason;
        ${each(
          (i, name) => `
          const value${i} = ${inherited(i) ? `!Object.hasOwn(result, ${name}) ? undefined : ` : ""}result[${name}];
          if ((reason = builder${i}.push(value${i})) !== undefined) return this.truncate(this.length), reason;
          this.last[${i}] = value${i};
          ${fixed(i) ? "" : `this.weight += weightOf(writes[${i}], value${i});`}`,
        )}
        this.weight += ${8 * Math.max(1, writes.filter((_, i) => fixed(i)).length)};
        this.length++;
      },
      truncate(length) {
        this.length = length;
        ${each((i) => `builder${i}.truncate(length);`)}
      },
      finish() {
        this.length = this.weight = 0;
        return builders.map((builder) => builder.finish());
      },
    };`,
  );
}
