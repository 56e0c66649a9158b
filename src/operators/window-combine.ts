import type { Batch, Column } from "../data/batch.ts";
import { viewOf } from "../data/buffers.ts";
import { t } from "../data/t.ts";
import type { Schema } from "../data/types.ts";
import { fieldOf, HIDDEN, indexOf } from "../plan/fields.ts";
import { only, type Step } from "../plan/step.ts";
import { fieldsEncoder } from "../state/keys.ts";
import { Table } from "../state/table.ts";
import { copyWords } from "../state/words.ts";
import { Cell } from "./aggregates/aggregate.ts";
import { Accumulators } from "./aggregates/aggregation.ts";
import { addToWindows, closingWindows, lateForWindows, rowsAtOnce, windowsAt } from "./fixed-window.ts";
import { keyedOperator, timeAt, timeColumn, watermarkAt } from "./keyed.ts";
import type { Operator, OperatorContext } from "./operator.ts";
import { assemble, slotsOf } from "./output.ts";
import { type WindowPlan, WindowResults } from "./window-results.ts";
import { type FixedWindows, WindowSpan } from "./windows.ts";

/**
 * The start of the first window and the number of windows, a cell for some rows that count in just those, then each
 * row's origin. Only the final half knows which windows an earlier run drained, and it needs the origins to make a dead
 * letter of each row.
 */
const PARTIAL = t.bytes().field(`${HIDDEN}partial`);
const [COUNT, CELL] = [8, 12];

function combine(context: OperatorContext, plan: WindowPlan, windows: FixedWindows): Operator {
  const { input } = context;
  const { bytes } = plan.aggregation;
  const encoderOf = fieldsEncoder(input, plan.keys, "key");
  const timesOf = timeColumn(input, plan.time);
  const accumulators = new Accumulators(plan.aggregation, input);
  const late = lateForWindows(context, windows);
  const slots = slotsOf(context.outputs[0], input, [PARTIAL]);
  const cell = new Cell();
  const span = new WindowSpan(windows);

  /** `partials` holds each row's partial, counted from 1, or 0 if the row is late. */
  const pack = (batch: Batch, partials: Int32Array, cells: readonly number[]): Column => {
    const offsets = new Int32Array(cells.length + 1);
    for (let row = 0; row < partials.length; row++) if (partials[row]) offsets[partials[row]] += 4;
    for (let i = 0; i < cells.length; i++) offsets[i + 1] += offsets[i] + CELL + bytes;
    const view = new DataView(new ArrayBuffer(offsets[cells.length]));
    const next = new Int32Array(offsets.length);
    for (let i = 0; i < cells.length; i++) {
      // The windows end the key, so they lie just before the cell.
      copyWords(cell.view, cells[i] - CELL, view, offsets[i], CELL + bytes);
      next[i + 1] = offsets[i] + CELL + bytes;
    }
    for (let row = 0; batch.origins && row < partials.length; row++) {
      if (!partials[row]) continue;
      view.setUint32(next[partials[row]], batch.origins[row], true);
      next[partials[row]] += 4;
    }
    return { offsets, values: new Uint8Array(view.buffer) };
  };

  return {
    push(batch) {
      const table = new Table([], 0);
      const encode = encoderOf(batch);
      const times = timesOf(batch);
      const add = accumulators.adder(batch);
      const partials = new Int32Array(batch.length);
      const firsts = new Uint32Array(batch.length);
      const cells: number[] = [];
      cell.table = table;
      for (let row = 0; row < batch.length; row++) {
        span.seek(timeAt(times, row), watermarkAt(context, batch, row));
        if (span.late) late.add(batch, row);
        if (span.count === 0) continue;
        encode(cell.key.cut(), row);
        cell.at = table.valueAt(table.open(cell.key.pushFloat(span.first).push(span.count), bytes + 4));
        if (table.view.getInt32(cell.at + bytes, true) === 0) {
          firsts[cells.length] = row;
          table.view.setInt32(cell.at + bytes, cells.push(cell.at), true);
        }
        if (!span.late) partials[row] = table.view.getInt32(cell.at + bytes, true);
        add(cell, row);
      }
      context.emit(assemble(slots, batch, firsts.subarray(0, cells.length), [pack(batch, partials, cells)]));
      return undefined;
    },
  };
}

function final(context: OperatorContext, plan: WindowPlan, windows: FixedWindows): Operator {
  const { input, state } = context;
  const { bytes } = plan.aggregation;
  const encoderOf = fieldsEncoder(input, plan.keys, "key");
  const results = new WindowResults(context, plan, plan.schema);
  const late = lateForWindows(context, windows);
  const [cell, partial] = [new Cell(), new Cell()];
  const merge = () => results.accumulators.merge(cell, partial);
  return keyedOperator(context, {
    ...closingWindows(results, windows),
    rows(batch, from, to) {
      const end = Math.min(to, from + rowsAtOnce(windows));
      const encode = encoderOf(batch);
      const { values, offsets } = batch.columns[indexOf(input, PARTIAL.name)] as Required<Column>;
      const view = viewOf(values);
      partial.outside = view;
      for (let row = from; row < end; row++) {
        encode(cell.key.cut(), row);
        cell.table = state.tableOf(cell.key);
        partial.at = offsets[row] + CELL;
        const first = view.getFloat64(offsets[row], true);
        const count = view.getInt32(offsets[row] + COUNT, true);
        if (addToWindows(cell, bytes, windows, first, count, merge, row)) continue;
        for (let at = partial.at + bytes; at < offsets[row + 1]; at += 4) {
          if (batch.origins) late.add({ length: 1, columns: [], origins: Uint32Array.of(view.getUint32(at, true)) }, 0);
          else late.add(batch, row);
        }
      }
      return end;
    },
    peek(table, key, batch, row) {
      const { values, offsets } = batch.columns[indexOf(input, PARTIAL.name)] as Required<Column>;
      const view = viewOf(values);
      const last =
        view.getFloat64(offsets[row], true) + (view.getInt32(offsets[row] + COUNT, true) - 1) * windows.slide;
      return windowsAt(results.accumulators, plan, windows, table, key, last);
    },
  });
}

/** An aggregate in two halves, so that a batch sends each key between workers, and to its windows, only once. */
export function windowHalves(whole: Step, plan: WindowPlan, windows: FixedWindows): NonNullable<Step["split"]> {
  const { keys } = plan;
  return {
    savesWork: windows.size > windows.slide,
    combine: {
      kind: "combine",
      reads: whole.reads,
      outputs: (input: Schema) => [[...keys.map((key) => fieldOf(input, key)), PARTIAL]],
      passes: only(keys),
      time: null,
      create: (context) => combine(context, plan, windows),
    },
    final: { ...whole, reads: [...keys, PARTIAL.name], create: (context) => final(context, plan, windows) },
  };
}
