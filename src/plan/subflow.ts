import { CHANGE, hasChanges } from "../data/change.ts";
import { fieldsOf, type RowOf, type Shape } from "../data/t.ts";
import type { Field, Schema } from "../data/types.ts";
import { renameStep } from "../operators/project.ts";
import { fieldOf, HIDDEN, listed, misuse, namesOf, repeated, typeText, visible } from "./fields.ts";
import type { Flat, Name, NameOf, Renamed } from "./row.ts";
import type { Flow } from "./step.ts";
import type { Stream } from "./stream.ts";

declare const rest: unique symbol;

/** Stands, in a sub-flow's rows, for the caller's other fields. They pass through, but cannot be named. */
export interface Rest {
  readonly [rest]: true;
}

/** Steps that can be used on any stream which has fields of the types that they need. Made by `subflow`. */
export interface Subflow<In, Out> {
  readonly fields: Schema;
  readonly declare: (stream: Stream<In & Rest>) => Stream<Out>;
}

/** The caller's name for each field that a sub-flow takes and, if it likes, for those that it adds. */
export type Binding<Row, In, Out> = { readonly [K in keyof In]-?: NameOf<Row, In[K]> } & {
  readonly [K in Exclude<Name<Out>, keyof In>]?: string;
};

/** A row after a sub-flow. */
export type Through<Row, In, Out, Names> = Flat<
  (Out extends Rest ? Omit<Row, Names[keyof In & keyof Names] & string> : unknown) &
    Renamed<Omit<Out, keyof Rest>, Names>
>;

/**
 * Makes a function from stream to stream reusable. It sees the `fields` that it declares, which each caller binds
 * to its own with `through`. The planner treats its steps like any others.
 *
 * @example
 * const large = subflow({ amount: t.int32() }, (s) => s.filter(["amount"], (r) => r.amount >= 100));
 * orders.through(large, { amount: "qty" });
 */
export function subflow<S extends Shape, Out>(
  fields: S,
  declare: (stream: Stream<RowOf<S> & Rest>) => Stream<Out>,
): Subflow<RowOf<S>, Out> {
  if (typeof declare !== "function")
    throw misuse("subflow takes the types of its fields, and a function from stream to stream.");
  return { fields: fieldsOf(fields), declare };
}

function fieldText({ type, nullable, optional }: Field): string {
  return `${typeText(type)}${nullable ? ", nullable" : ""}${optional ? ", optional" : ""}`;
}

/** The sub-flow's name for each of the caller's fields that is bound. */
function innerNames(schema: Schema, fields: Schema, binding: ReadonlyMap<string, string>): Map<string, string> {
  const pairs = fields.map((wanted): [string, string] => {
    const outer = binding.get(wanted.name);
    if (outer === undefined)
      throw misuse(`The sub-flow needs a field for ${JSON.stringify(wanted.name)}. Bind it in through.`);
    const given = fieldOf(schema, outer);
    const fits = (wanted.nullable || !given.nullable) && (wanted.optional || !given.optional || hasChanges(schema));
    if (fits && typeText(given.type) === typeText(wanted.type)) return [outer, wanted.name];
    throw misuse(
      `The sub-flow takes ${JSON.stringify(wanted.name)} as ${fieldText(wanted)}, but ${JSON.stringify(outer)} is ` +
        `${fieldText(given)}. Convert it with derive.`,
    );
  });
  const twice = repeated(pairs.map(([outer]) => outer));
  if (twice !== undefined)
    throw misuse(`${JSON.stringify(twice)} is bound to two fields of a sub-flow. Copy it with derive.`);
  return new Map(pairs);
}

/** Declares a sub-flow's steps between two renames, the first of which hides the fields that are not bound. */
export function through(
  flow: Flow,
  fields: Schema,
  declare: (inside: Flow) => Flow | undefined,
  binding: ReadonlyMap<string, string>,
  name: string | undefined,
): Flow {
  const { builder, schema } = flow;
  const inner = innerNames(schema, fields, binding);
  const others = namesOf(visible(schema)).filter((field) => !inner.has(field) && field !== CHANGE.name);
  const masks = new Map(others.map((field) => [field, `${HIDDEN}${builder.depth}:${field}`]));
  const text = [...inner].map(([outer, field]) => `${field} = ${outer}`).join(", ");
  return builder.scoped({ name, binding: text }, () => {
    const [inside] = flow.append(renameStep(new Map([...inner, ...masks]), "enter", text));
    const result = declare(inside);
    if (result?.builder !== builder) throw misuse("The function of a sub-flow must return a stream.");
    const present = namesOf(result.schema);
    const unknown = [...binding.keys()].filter((field) => !present.includes(field) && !namesOf(fields).includes(field));
    if (unknown.length > 0) throw misuse(`The sub-flow neither takes nor gives ${listed(unknown)}.`);
    const back = [...binding, ...[...masks].map(([field, mask]) => [mask, field] as const)];
    const names = new Map(back.filter(([field]) => present.includes(field)));
    const twice = repeated(present.map((field) => names.get(field) ?? field));
    if (twice !== undefined) {
      throw misuse(
        `The sub-flow gives a field ${JSON.stringify(twice)}, which the stream has already. Bind it to another name.`,
      );
    }
    return result.append(renameStep(names, "leave", text))[0];
  });
}
