import { allBut, type Flow, type Step } from "../plan/step.ts";
import { fieldsEncoder } from "../state/keys.ts";
import { EXPIRE, NONE } from "../state/table.ts";
import { Words } from "../state/words.ts";
import { type Expiry, type ExpiryOptions, expiryOf } from "./expiry.ts";
import { keyedOperator, keyText, LateRows, timeAt, timeColumn, wallClock, watermarkAt } from "./keyed.ts";
import type { Operator, OperatorContext } from "./operator.ts";
import { assemble, slotsOf, unlessAll } from "./output.ts";
import { timeText } from "./peek.ts";

function dedupe(context: OperatorContext, keys: readonly string[], { after, time }: Expiry): Operator {
  const { input, state } = context;
  const encoderOf = fieldsEncoder(input, keys, "key");
  const timesOf = timeColumn(input, time);
  const slots = slotsOf(context.outputs[0], input);
  const late = new LateRows(context, "its key may have expired, so nothing tells whether it is a repeat");
  const key = new Words();
  return keyedOperator(context, {
    rows(batch, start, end) {
      const encode = encoderOf(batch);
      const times = timesOf(batch);
      const clock = wallClock(context);
      const kept = new Uint32Array(end - start);
      let count = 0;
      for (let row = start; row < end; row++) {
        const now = time === undefined ? clock : watermarkAt(context, batch, row);
        const due = (time === undefined ? clock : timeAt(times, row)) + after;
        encode(key.cut(), row);
        const table = state.tableOf(key);
        const entry = table.find(key);
        if (entry !== NONE && table.dueOf(entry) > now) {
          if (due > table.dueOf(entry)) table.schedule(entry, EXPIRE, due);
        } else if (due <= now) late.add(batch, row);
        else {
          table.schedule(table.open(key, 0), EXPIRE, due);
          kept[count++] = row;
        }
      }
      context.emit(assemble(slots, batch, unlessAll(batch, kept, count)));
      late.flush(batch);
      return end;
    },
    peek(table, wanted) {
      const entry = table.find(wanted);
      return entry === NONE ? undefined : { seen: true, expires: timeText(table.dueOf(entry)) ?? "never" };
    },
    now: (watermark) => (time === undefined ? wallClock(context) : watermark),
  });
}

export function dedupeStep(
  flow: Flow,
  name: string,
  keys: readonly string[],
  options: ExpiryOptions,
  late: boolean,
): Step {
  const expiry = expiryOf(flow, options);
  return {
    kind: "dedupe",
    name,
    reads: expiry.time === undefined ? keys : [...new Set([...keys, expiry.time])],
    outputs: (input) => (late ? [input, input] : [input]),
    passes: allBut(),
    route: { kind: "key", fields: keys },
    signature: `dedupe by ${keyText(flow.schema, keys)}${expiry.text}`,
    create: (context) => dedupe(context, keys, expiry),
  };
}
