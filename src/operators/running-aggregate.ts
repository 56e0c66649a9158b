import { fieldOf, indexOf } from "../plan/fields.ts";
import type { Flow, Step } from "../plan/step.ts";
import { fieldsEncoder } from "../state/keys.ts";
import { EXPIRE, NONE, type Table } from "../state/table.ts";
import { Cell } from "./aggregates/aggregate.ts";
import { Accumulators, type Aggregates, Aggregation } from "./aggregates/aggregation.ts";
import { type Expiry, type ExpiryOptions, expiryOf } from "./expiry.ts";
import { keyedOperator, keyText, Results, TIME, timeAt, timeColumn, wallClock, watermarkAt } from "./keyed.ts";
import type { Operator, OperatorContext } from "./operator.ts";
import { assemble, type Slot, unlessAll } from "./output.ts";
import { aggregatesAt } from "./peek.ts";

function running(
  context: OperatorContext,
  keys: readonly string[],
  aggregation: Aggregation,
  { after, time }: Expiry,
  slots: readonly Slot[],
): Operator {
  const { input, state, halt } = context;
  const encoderOf = fieldsEncoder(input, keys, "key");
  const timesOf = timeColumn(input, time);
  const accumulators = new Accumulators(aggregation, input);
  const results = new Results(aggregation.fields);
  const cell = new Cell();
  const expire = (table: Table, entry: number) => {
    cell.table = table;
    table.keyOf(entry, cell.key);
    accumulators.drop(cell);
    table.remove(entry);
    return true;
  };
  return keyedOperator(context, {
    rows(batch, start, end) {
      const encode = encoderOf(batch);
      const times = timesOf(batch);
      const add = accumulators.adder(batch);
      const clock = wallClock(context);
      const update = (row: number) => {
        const { table, key } = cell;
        const now = time === undefined ? clock : watermarkAt(context, batch, row);
        const old = after === Infinity ? NONE : table.find(key);
        const held = old === NONE ? -Infinity : table.dueOf(old);
        if (old !== NONE && held <= now) expire(table, old);
        const entry = table.open(key, aggregation.bytes);
        const newest = time === undefined ? now : Math.max(now, timeAt(times, row));
        if (after < Infinity) table.schedule(entry, EXPIRE, Math.max(held, newest + after));
        cell.at = table.valueAt(entry);
        add(cell, row);
        accumulators.write(cell, results.writers, results.next());
      };
      const kept = new Uint32Array(end - start);
      let row = start;
      for (; row < end && !results.full && !halt?.due(row - start); row++) {
        encode(cell.key.cut(), row);
        cell.table = state.tableOf(cell.key);
        const reason = accumulators.attempt(cell.table, row, update);
        if (reason) context.refuse(batch, row, reason);
        else {
          kept[results.length] = row;
          results.keep();
        }
      }
      const { length, columns } = results.take();
      context.emit(assemble(slots, batch, unlessAll(batch, kept, length), columns));
      return row;
    },
    expire,
    peek: (table, key) => aggregatesAt(accumulators, aggregation.fields, table, key),
    now: (watermark) => (time === undefined ? wallClock(context) : watermark),
  });
}

/** For each row, its key and the aggregates of all that key's rows so far. */
export function runningAggregateStep(
  flow: Flow,
  name: string,
  keys: readonly string[],
  aggregates: Aggregates,
  options: ExpiryOptions,
): Step {
  const aggregation = new Aggregation(aggregates, flow.schema, keys);
  const expiry = expiryOf(flow, options);
  const time = flow.time === undefined ? [] : [flow.time];
  return {
    kind: "aggregate",
    name,
    reads: [...new Set([...keys, ...aggregation.reads, ...time])],
    outputs: (input) => [[...keys.map((key) => fieldOf(input, key)), ...aggregation.fields, ...time.map(() => TIME)]],
    passes: (field) => (keys.includes(field) ? field : undefined),
    route: { kind: "key", fields: keys },
    signature: `running ${aggregation.text} by ${keyText(flow.schema, keys)}${expiry.text}`,
    time: flow.time === undefined ? null : TIME.name,
    create(context) {
      const passed = (field: string): Slot => ({ from: "input", index: indexOf(context.input, field) });
      const made = aggregation.fields.map((_, index): Slot => ({ from: "made", index }));
      return running(context, keys, aggregation, expiry, [...keys.map(passed), ...made, ...time.map(passed)]);
    },
  };
}
