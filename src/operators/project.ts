import { CHANGE } from "../data/change.ts";
import type { Schema } from "../data/types.ts";
import { fieldOf, isHidden, misuse, namesOf, repeated } from "../plan/fields.ts";
import type { Route } from "../plan/plan.ts";
import { allBut, type Step } from "../plan/step.ts";
import { loopStep } from "./row-loop.ts";

/** A step that only arranges columns, and so copies nothing. */
export function projection(
  kind: string,
  detail: string,
  output: (input: Schema) => Schema,
  more: Partial<Step> = {},
): Step {
  return loopStep({
    kind,
    detail,
    reads: [],
    outputs: (input) => [output(input)],
    passes: allBut(),
    stage: { kind: "project" },
    rowwise: true,
    total: true,
    narrows: true,
    ...more,
  });
}

/** Keeps these fields, in this order. Hidden ones and the kind of a change are not the user's to drop. */
export function selectStep(names: readonly string[]): Step {
  return projection("select", names.join(", "), (input) => [
    ...[...new Set(names)].map((name) => fieldOf(input, name)),
    ...input.filter(({ name }) => isHidden(name) || (name === CHANGE.name && !names.includes(name))),
  ]);
}

export function dropStep(names: readonly string[]): Step {
  return projection("drop", names.join(", "), (input) => {
    const dropped = names.map((name) => fieldOf(input, name));
    return input.filter((field) => !dropped.includes(field));
  });
}

/** `names` gives the new name of each old one. All change at once, so two fields can swap. */
export function renameStep(names: ReadonlyMap<string, string>, kind = "rename", detail?: string): Step {
  const old = new Map([...names].map(([from, to]) => [to, from]));
  const output = (input: Schema) => {
    for (const name of names.keys()) fieldOf(input, name);
    const schema = input.map((field) => ({ ...field, name: names.get(field.name) ?? field.name }));
    const twice = repeated(namesOf(schema));
    if (twice === undefined) return schema;
    throw misuse(`After ${kind} two fields would be named ${JSON.stringify(twice)}. Drop or rename the other first.`);
  };
  const text = detail ?? [...names].map(([from, to]) => `${from} -> ${to}`).join(", ");
  return projection(kind, text, output, { passes: (field) => old.get(field) ?? field });
}

/** Brings rows to the schema that the next step takes. A field that they lack is absent. */
export function fitStep(schema: Schema): Step {
  return projection("fit", "", () => schema);
}

/** Only moves rows between workers. Filters stay below it, since they may be the work that it shares out. */
export function exchangeStep(kind: string, route: Route): Step {
  const reads = route.kind === "key" ? route.fields : [];
  return projection(kind, reads.join(", "), (input) => input, { route, reads, total: false });
}
