import type { Shape } from "../data/t.ts";
import type { Field, Schema } from "../data/types.ts";
import { namesOf, withFields } from "../plan/fields.ts";
import { allBut, type Step } from "../plan/step.ts";
import type { Halt } from "./halt.ts";
import type { Operator, OperatorContext } from "./operator.ts";
import { assemble, OUTPUT_BYTES, pausing, slotsOf, unlessAll } from "./output.ts";
import { type Answer, type Call, type LookupOptions, type Policy, policyOf, Service } from "./service.ts";
import { calling, resultWriter, rowMaker, threw, weightOf, writing } from "./user-code.ts";

/** When this many rows have failed and none has ever been answered, trying more would only delay the news. */
const MAX_DOUBTS = 64;

/** Runs `task` in lanes until it gives false. After a failure no lane starts another. */
async function inLanes(lanes: number, task: () => Promise<boolean>): Promise<void> {
  let failed = false;
  const lane = async () => {
    try {
      while (!failed && (await task()));
    } catch (error) {
      failed = true;
      throw error;
    }
  };
  await Promise.all(Array.from({ length: lanes }, lane));
}

/** Answers for the first of `count` rows, in their order: as many as make a batch. */
async function answersOf(
  service: Service,
  concurrency: number,
  count: number,
  rowAt: (index: number) => never,
  weigh: (value: unknown) => number,
  halt: Halt | undefined,
): Promise<Answer[]> {
  const answers: Answer[] = [];
  const doubts: { index: number; error: unknown }[] = [];
  let next = 0;
  let weight = 0;
  const note = (index: number, answer: Answer) => {
    answers[index] = answer;
    if (answer.kind === "doubt") doubts.push({ index, error: answer.error });
    if (answer.kind === "value") weight += weigh(answer.value);
  };
  await inLanes(Math.min(concurrency, count), async () => {
    const more = next < count && weight < OUTPUT_BYTES && !halt?.wanted(next);
    const doubt = service.proven || doubts.length >= MAX_DOUBTS ? doubts.shift() : undefined;
    if (doubt) note(doubt.index, await service.settle(() => rowAt(doubt.index), doubt.error));
    else if (more) {
      const index = next++;
      note(index, await service.ask(() => rowAt(index)));
    }
    return more || doubt !== undefined;
  });
  for (const { index, error } of doubts) answers[index] = await service.settle(() => rowAt(index), error);
  return answers;
}

function lookup(
  label: string,
  reads: readonly string[],
  writes: Schema,
  call: Call,
  policy: Policy,
  context: OperatorContext,
): Operator {
  const service = new Service(label, call, policy, context.signal);
  const rowAt = rowMaker(context.input, reads);
  const writer = resultWriter(writes);
  const slots = slotsOf(context.outputs[0], context.input, writes);
  const result: Field = { name: "", type: { kind: "record", fields: writes }, nullable: false, optional: false };
  const weigh = (value: unknown) => {
    try {
      return weightOf(result, value);
    } catch {
      // A getter that throws does so again when the row is written, and refuses it there.
      return 0;
    }
  };
  const write = (answer: Answer) => {
    try {
      return answer.kind === "value" ? writer.push(answer.value) : threw(answer.error);
    } catch (error) {
      writer.truncate(writer.length);
      return threw(error);
    }
  };
  return pausing(function* (batch) {
    for (let start = 0, answers: Answer[] = []; start < batch.length; start += answers.length) {
      const first = start;
      const asked = answersOf(
        service,
        policy.concurrency,
        batch.length - first,
        (i) => rowAt(batch.columns, first + i),
        weigh,
        context.halt,
      );
      yield asked.then((given) => {
        answers = given;
      });
      const kept = new Uint32Array(answers.length);
      for (const [index, answer] of answers.entries()) {
        const reason = write(answer);
        if (reason === undefined) kept[writer.length - 1] = first + index;
        else context.refuse(batch, first + index, reason);
      }
      const count = writer.length;
      const columns = writer.finish();
      if (count > 0) context.emit(assemble(slots, batch, unlessAll(batch, kept, count), columns));
      if (first + answers.length < batch.length) yield first + answers.length;
    }
  });
}

export function lookupStep(reads: readonly string[], shape: Shape, call: Call, options: LookupOptions): Step {
  const step = calling("lookup", reads, call, options);
  const { writes, detail } = writing("lookup", step.reads, shape);
  const policy = policyOf(options);
  return {
    ...step,
    detail,
    outputs: (input) => [withFields(input, writes)],
    passes: allBut(namesOf(writes)),
    create: (context) => lookup(step.name ?? `lookup(${detail})`, step.reads, writes, call, policy, context),
  };
}
