import type { Command } from "../../dashboard/page/view.ts";
import { usageError } from "../exit.ts";

export const HELP = [
  "pause, p                      stop before the next row",
  "step, s                       let the row through, and stop before this step's next",
  "continue, c                   go on",
  "wait                          wait until a row is held",
  "show                          the row that is held, and its key's state",
  "steps                         the steps and their fields",
  "break STEP [if FIELD = VALUE] also != < <= > >= contains, is null, is not null",
  "breakpoints                   list them",
  "clear [ID]                    remove one breakpoint, or all",
  "quit, q                       leave the debugger, and let the run go on",
];

const CONDITION = /^(.+?)(?:\s+(is null|is not null)$|\s*(==|!=|<=|>=|=|<|>|(?<=\s)contains(?=\s))\s*(.+)$)/;

const unquoted = (text: string) => /^(["'])(.*)\1$/.exec(text)?.[2] ?? text;

/** `STEP`, or `STEP if FIELD COMPARISON VALUE`. */
export function parseBreak(text: string): Extract<Command, { do: "break" }> {
  const [step, ...rest] = text.trim().split(/\s+if(?:\s+|$)/);
  if (step === "")
    throw usageError("Say where to break, as in: break per-minute if sku = rope. `steps` lists the steps.");
  if (rest.length === 0) return { do: "break", step: unquoted(step) };
  const [, field, test, sign, value] = CONDITION.exec(rest.join(" if ")) ?? [];
  if (!field) throw usageError(`A condition is a field, a comparison and a value, as in: ${step} if qty > 10.`);
  const comparison = test ?? (sign === "==" ? "=" : sign);
  return {
    do: "break",
    step: unquoted(step),
    when: { field: unquoted(field), comparison, value: value && unquoted(value) },
  };
}

const SHORT = new Map(
  Object.entries({ p: "pause", s: "step", c: "continue", resume: "continue", b: "break", q: "quit" }),
);

/** A line's verb in full, and what to ask of the debugger for it. */
export function parseLine(line: string): { readonly verb: string; readonly command: Command } {
  const [, word = "show", rest = ""] = /^\s*(\S+)\s*(.*)$/.exec(line) ?? [];
  const verb = SHORT.get(word) ?? word;
  if (verb === "break") return { verb, command: parseBreak(rest) };
  if (verb === "clear" && /^\d*$/.test(rest))
    return { verb, command: { do: "clear", id: rest ? Number(rest) : undefined } };
  if (rest === "") {
    if (verb === "pause" || verb === "step") return { verb, command: { do: verb } };
    if (verb === "continue") return { verb, command: { do: "resume" } };
    if (["show", "wait", "steps", "breakpoints", "help", "quit"].includes(verb))
      return { verb, command: { do: "show" } };
  }
  throw usageError(`${JSON.stringify(line.trim())} is no command of the debugger. \`help\` lists them.`);
}
