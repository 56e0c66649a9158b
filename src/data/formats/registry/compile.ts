import { ABSENT } from "../../batch.ts";
import type { ColumnWriter } from "../../writer.ts";
import { appendComma, appendLiteral, literalOf } from "./append.ts";
import type { Match } from "./value.ts";
import type { Wire } from "./wire.ts";

/** Code for one member. It sees the parameters of its function and each entry of `uses`, and returns -1 if it fails. */
export interface Step {
  /** `$name` stands for an entry of `uses`. Nothing from a schema enters the code but numbers. */
  readonly code: string;
  readonly uses: Readonly<Record<string, unknown>>;
}

type Compiled<Last> = (wire: Wire, at: number, third: number, last: Last) => number;

/** V8 does not optimize a function that is too long. */
const STEPS_PER_FUNCTION = 32;
let compiled = 0;

function compilePart<Last>(parameters: string, steps: readonly Step[]): Compiled<Last> {
  const bindings = steps.flatMap(({ uses }, i) =>
    Object.keys(uses).map((name) => `const ${name}${i} = steps[${i}].uses.${name};`),
  );
  // V8 shares code among functions of equal source, and then cannot treat these bindings as constants.
  const source = `"use strict"; // ${compiled++}
    ${bindings.join("\n")}
    return function members(wire, at, ${parameters}) {
      ${steps.map(({ code }, i) => `{ ${code.replace(/\$(\w+)/g, (_, name) => name + i)} }`).join("\n")}
      return at;
    };`;
  return new Function("steps", source)(steps);
}

/**
 * Straight-line code for a record type, in which every call has one target that V8 can inline. `parameters` names
 * those after `wire` and `at`. It gives `at` as the steps leave it.
 */
export function compile<Last = void>(parameters: string, steps: readonly Step[]): Compiled<Last> {
  const parts: Compiled<Last>[] = [];
  for (let first = 0; first < steps.length; first += STEPS_PER_FUNCTION) {
    parts.push(compilePart(parameters, steps.slice(first, first + STEPS_PER_FUNCTION)));
  }
  if (parts.length === 1) return parts[0];
  return (wire, at, third, last) => {
    for (let i = 0; i < parts.length && at >= 0; i++) at = parts[i](wire, at, third, last);
    return at;
  };
}

/** Code that fills `row` of the matched columns. */
export function compileRow(members: readonly Step[], { absent }: Match): Compiled<void> {
  const gaps = absent.map((writer) => ({ code: `$writer.gap(row, ${ABSENT});`, uses: { writer } }));
  return compile("row", [...members, ...gaps]);
}

/** Code that appends members to `row` of `writer`. */
export const compileJson = (members: readonly Step[]) => compile<ColumnWriter>("row, writer", members);

/** Appends a member's key, its value by `read`, which is an expression that is negative if it fails, and a comma. */
export function jsonStep(name: string, read: Step): Step {
  return {
    code: `$literal(writer, row, $key); if ((${read.code}) < 0 || !$comma(wire, writer, row)) return wire.within($name);`,
    uses: {
      ...read.uses,
      name,
      key: literalOf(`${JSON.stringify(name)}:`),
      literal: appendLiteral,
      comma: appendComma,
    },
  };
}
