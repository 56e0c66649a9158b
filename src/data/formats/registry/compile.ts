import { ABSENT } from "../../batch.ts";
import type { Match, RowReader } from "./value.ts";

/** Code that reads one member. It sees `wire`, `at`, `row` and each entry of `uses`, and returns -1 if it fails. */
export interface Step {
  /** `$name` stands for an entry of `uses`. Nothing from a schema enters the code but numbers. */
  readonly code: string;
  readonly uses: Readonly<Record<string, unknown>>;
}

/** V8 does not optimize a function that is too long. */
const STEPS_PER_FUNCTION = 32;
let compiled = 0;

function compilePart(steps: readonly Step[]): RowReader {
  const bindings = steps.flatMap(({ uses }, i) =>
    Object.keys(uses).map((name) => `const ${name}${i} = steps[${i}].uses.${name};`),
  );
  // V8 shares code among functions of equal source, and then cannot treat these bindings as constants.
  const source = `"use strict"; // ${compiled++}
    ${bindings.join("\n")}
    return function readRow(wire, at, row) {
      ${steps.map(({ code }, i) => `{ ${code.replace(/\$(\w+)/g, (_, name) => name + i)} }`).join("\n")}
      return at;
    };`;
  return new Function("steps", source)(steps);
}

/** Straight-line code for a record type, in which every call has one target that V8 can inline. */
export function compileRow(members: readonly Step[], { absent }: Match): RowReader {
  const steps = [...members, ...absent.map((writer) => ({ code: `$writer.gap(row, ${ABSENT});`, uses: { writer } }))];
  const parts: RowReader[] = [];
  for (let first = 0; first < steps.length; first += STEPS_PER_FUNCTION) {
    parts.push(compilePart(steps.slice(first, first + STEPS_PER_FUNCTION)));
  }
  if (parts.length === 1) return parts[0];
  return (wire, at, row) => {
    for (let i = 0; i < parts.length && at >= 0; i++) at = parts[i](wire, at, row);
    return at;
  };
}
