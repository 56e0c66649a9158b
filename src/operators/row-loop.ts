import type { Column } from "../data/batch.ts";
import { CHANGE, hasChanges, UPSERT } from "../data/change.ts";
import { OnceflowError } from "../data/errors.ts";
import { absentColumn, patched, rowsWhere } from "../data/patch.ts";
import type { Field, Schema } from "../data/types.ts";
import { valueReader } from "../data/values.ts";
import type { Step } from "../plan/step.ts";
import type { Halt } from "./halt.ts";
import type { Operator, OperatorContext } from "./operator.ts";
import { assemble, OUTPUT_BYTES, type Slot, unlessAll } from "./output.ts";
import { compile, objectCode, type RowFunction, resultWriter, returned, threw, valueCode } from "./user-code.ts";

/** What a step does with one row. A function sees the step's `reads` under `names`, which a moved filter keeps. */
export type RowStage =
  | { readonly kind: "project" }
  | { readonly kind: "filter"; readonly names: readonly string[]; readonly call: RowFunction }
  | { readonly kind: "derive"; readonly names: readonly string[]; readonly call: RowFunction; readonly writes: Schema };

/** One step of a loop. */
export interface Link {
  readonly step: Omit<Step, "create">;
  /** The id for its dead letters, if that is not the operator's own. */
  readonly blame?: string;
  readonly input: Schema;
  readonly outputs: readonly Schema[];
}

/** Follows the fields down a chain, to where each link's arguments and the chain's output come from. */
function trace(links: readonly Link[]): { reads: Slot[][]; made: Field[]; output: Slot[] } {
  const made: Field[] = [];
  let slots = new Map<string, Slot>(links[0].input.map((field, index) => [field.name, { from: "input", index }]));
  const reads = links.map(({ step, outputs }) => {
    const before = slots;
    const writes = step.stage?.kind === "derive" ? step.stage.writes : [];
    const slotOf = (field: Field): Slot => {
      const passed = step.passes(field.name, 0);
      if (passed !== undefined) return before.get(passed) ?? { from: "gap", field };
      return { from: "made", index: made.length + writes.findIndex(({ name }) => name === field.name) };
    };
    slots = new Map(outputs[0].map((field) => [field.name, slotOf(field)]));
    made.push(...writes);
    return step.stage?.kind === "project" ? [] : step.reads.map((name) => before.get(name) as Slot);
  });
  return { reads, made, output: [...slots.values()] };
}

function isMutable(field: Field): boolean {
  return ["bytes", "list", "record"].includes(field.type.kind);
}

/** A loop hands a derived value straight on, which is right only if its column would give back the very same. */
export function canShareLoop(links: readonly Link[]): boolean {
  const { reads, made } = trace(links);
  if (hasChanges(made)) return false;
  const changes = (field: Field) => isMutable(field) || field.type.kind === "float32";
  return !reads.flat().some((slot) => slot.from === "made" && changes(made[slot.index]));
}

/** Runs the rows from `start` on, notes the good ones in `kept`, and gives their count and the row that it stopped at. */
type Loop = (
  columns: readonly Column[],
  start: number,
  end: number,
  kept: Uint32Array,
  refuse: (link: number, row: number, reason: string) => void,
) => [count: number, next: number];

const changeIndex = (input: Schema) => input.findIndex(({ name }) => name === CHANGE.name);

/** Deletes and truncates pass with no call, so what the functions made is absent in them. */
function withGaps(columns: readonly Column[], made: Schema, changes: Int32Array, kept: Uint32Array): Column[] {
  const rows = rowsWhere(kept.length, (i) => changes[kept[i]] === UPSERT);
  if (rows.length === kept.length) return [...columns];
  return columns.map((column, i) => patched(absentColumn(made[i], kept.length), kept.length, column, rows));
}

/** The head of a loop that goes on while `more` holds, and looks at the flag before each row or each chunk of rows. */
function loopHead(more: string, halt: Halt | undefined): string {
  if (!halt) return `for (; row < end && ${more}; row++)`;
  const free = "(flag[0] === 0 || row === start)";
  if (halt.every === 1) return `for (; row < end && ${more} && ${free}; row++)`;
  return `while (row < end && ${more} && ${free})
    for (const stop = Math.min(end, row + ${halt.every}); row < stop && ${more}; row++)`;
}

function compileLoop(links: readonly Link[], reads: readonly Slot[][], made: Schema, halt: Halt | undefined) {
  const { input } = links[0];
  const dropped = halt && links.length > 1 ? new Float64Array(links.length) : undefined;
  const scope: Record<string, unknown> = { returned, threw, dropped, flag: halt?.flag };
  const loaded = new Set<number>();
  const writers = new Map<string, ReturnType<typeof resultWriter>>();
  const madeCode: string[] = [];
  const lines: string[] = [];
  const value = (slot: Slot): string => {
    if (slot.from === "gap") return "undefined";
    const { index } = slot;
    if (slot.from === "made") {
      // An int32 column turns -0 into 0.
      return made[index].type.kind === "int32"
        ? `(${madeCode[index]} === 0 ? 0 : ${madeCode[index]})`
        : madeCode[index];
    }
    scope[`read${index}`] ??= valueReader(input[index]);
    const code = valueCode(input[index], `columns[${index}]`, `read${index}`);
    // Each function gets its own copy of what it could change.
    if (isMutable(input[index])) return code;
    if (!loaded.has(index)) lines.push(`const value${index} = ${code};`);
    loaded.add(index);
    return `value${index}`;
  };
  links.forEach(({ step: { stage } }, i) => {
    if (!stage || stage.kind === "project") return;
    scope[`call${i}`] = stage.call;
    const call = `call${i}(${objectCode(stage.names, reads[i].map(value))})`;
    lines.push(`link = ${i};`, `const result${i} = ${call};`);
    if (stage.kind === "filter") {
      lines.push(
        `if (result${i} !== true) { if (result${i} !== false) reason = returned(result${i}, "a boolean"); break stages; }`,
      );
      return;
    }
    writers.set(`writer${i}`, resultWriter(stage.writes));
    madeCode.push(...stage.writes.map((_, index) => `writer${i}.last[${index}]`));
    lines.push(`if ((reason = writer${i}.push(result${i})) !== undefined) break stages;`);
  });
  if (lines.length === 0) return undefined;
  const names = [...writers.keys()];
  const change = changeIndex(input);
  const passing = `if (columns[${change}].values[row] !== ${UPSERT}) { kept[count++] = row; continue; }`;
  const loop = compile<Loop>(
    { ...scope, ...Object.fromEntries(writers) },
    `return (columns, start, end, kept, refuse) => {
      let count = 0, written = 0, row = start;
      ${loopHead(`${[0, ...names.map((name) => `${name}.weight`)].join(" + ")} < ${OUTPUT_BYTES}`, halt)} {
        ${change < 0 ? "" : passing}
        let link = 0, reason;
        stages: try {
          ${lines.join("\n")}
          kept[count++] = row;
          written++;
          continue;
        } catch (error) {
          reason = threw(error);
        }
        ${names.map((name) => `${name}.truncate(written);`).join("\n")}
        ${dropped ? "dropped[link]++;" : ""}
        if (reason !== undefined) refuse(link, row, reason);
      }
      return [count, row];
    };`,
  );
  return { loop, dropped, writers: [...writers.values()] };
}

/** Runs a chain of filters, derives and projections as one generated loop. Columns that pass are copied once at most. */
export function rowLoop(links: readonly Link[], context: Pick<OperatorContext, "emit" | "refuse" | "halt">): Operator {
  const { reads, made, output } = trace(links);
  const compiled = compileLoop(links, reads, made, context.halt);
  if (!compiled) return { push: (batch) => void context.emit(assemble(output, batch, undefined)) };
  return {
    push(batch, cursor) {
      const kept = new Uint32Array(batch.length - cursor);
      const [count, next] = compiled.loop(batch.columns, cursor, batch.length, kept, (link, row, reason) => {
        const { step, blame } = links[link];
        if (step.total) {
          const what = step.name ?? `${step.kind}(${step.detail})`;
          const message = `Step ${what} is marked infallible, but failed on a row. Fix it, or remove the mark. ${reason}`;
          throw new OnceflowError("fatal", "INFALLIBLE_FAILED", message);
        }
        context.refuse(batch, row, reason, blame === undefined ? undefined : { step: blame });
      });
      let columns = compiled.writers.flatMap((writer) => writer.finish());
      const changes = batch.columns[changeIndex(links[0].input)]?.values as Int32Array | undefined;
      if (changes) columns = withGaps(columns, made, changes, kept.subarray(0, count));
      if (count > 0) context.emit(assemble(output, batch, unlessAll(batch, kept, count), columns));
      return next < batch.length ? { cursor: next, row: next } : undefined;
    },
    dropped: compiled.dropped,
  };
}

/** Completes the description of a step that has a stage. Alone, it is a loop of one link. */
export function loopStep(step: Omit<Step, "create">): Step {
  return { ...step, create: (context) => rowLoop([{ step, input: context.input, outputs: context.outputs }], context) };
}
