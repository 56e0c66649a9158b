import type { Schema } from "../../data/types.ts";
import { fieldOf, misuse, namesOf, PATH, typeText } from "../../plan/fields.ts";
import { allBut, type Flow, type Step } from "../../plan/step.ts";
import { decodeAll } from "../../state/decode.ts";
import { fieldsEncoder } from "../../state/keys.ts";
import { Words } from "../../state/words.ts";
import { keyedOperator, keyText, Results } from "../keyed.ts";
import type { Operator, OperatorContext } from "../operator.ts";
import { compareRecords, type SortField, sortKeys } from "./key.ts";
import { type Head, Runs } from "./runs.ts";

/** A field to sort by, from low to high, or with `desc` from high to low. */
export type SortBy<Name extends string = string> = Name | { readonly desc: Name };

/** Rows are sorted in memory up to this size, or up to a barrier. */
const RUN_WORDS = 2 * 1024 * 1024;

function sort(context: OperatorContext, name: string, fields: readonly SortField[], output: Schema): Operator {
  const { input, state } = context;
  const keysOf = sortKeys(input, fields);
  const valuesOf = fieldsEncoder(input, namesOf(output), "exact");
  const results = new Results(output);
  const records = new Words();
  let starts: number[] = [];
  let stored: Runs | undefined;
  const runs = () => (stored ??= new Runs(state));
  /** The input's last watermark short of a drain. */
  let reached = -Infinity;
  let flushed = false;
  let drained = false;

  const store = () => {
    if (starts.length === 0) return;
    const { items } = records;
    runs().add(
      items,
      starts.sort((a, b) => compareRecords(items, a, items, b)),
    );
    records.cut();
    starts = [];
  };
  const give = ({ words, view, at }: Head) => {
    decodeAll(view, 4 * (at + 2 + words[at + 1]), results.writers, results.next());
    results.keep();
    return !results.full;
  };
  const { push } = keyedOperator(context, {
    rows(batch, from, end) {
      const [key, value] = [keysOf(batch), valuesOf(batch)];
      let row = from;
      for (; row < end && records.length < RUN_WORDS; row++) {
        const start = records.length;
        starts.push(start);
        key(records.push(0).push(0), row);
        records.items[start + 1] = records.length - start - 2;
        value(records, row);
        records.items[start] = records.length - start;
      }
      if (records.length >= RUN_WORDS) store();
      return row;
    },
  });
  return {
    push,
    advance(watermark) {
      if (state.busy) return { cursor: 0, until: state.busy };
      const { flush, barrier } = context.turn;
      if (watermark < Infinity) reached = Math.max(reached, watermark);
      runs();
      if (barrier !== undefined || flush === name) store();
      if (flush === name && !flushed) {
        if (runs().merge(give)) context.again();
        else {
          runs().finish(reached);
          drained = watermark === Infinity;
        }
        if (results.length > 0) context.emit(results.take());
        flushed = true;
      }
      const until = state.settle();
      if (until) return { cursor: 0, until };
      flushed = false;
      return undefined;
    },
    // The rows that it holds can have any time since it last gave them all.
    watermark: () => (drained ? Infinity : runs().watermark),
  };
}

export function sortStep(flow: Flow, name: string, by: readonly SortBy[]): Step {
  if (!Array.isArray(by) || by.length === 0) {
    throw misuse('sort takes a name and the fields to sort by, as in sort("by-size", [{ desc: "qty" }, "id"]).');
  }
  const fields = by.map((one): SortField => {
    const descending = typeof one !== "string";
    const { name: field, type } = fieldOf(flow.schema, descending ? one?.desc : one);
    if (!["json", "list", "record"].includes(type.kind)) return { name: field, descending };
    throw misuse(`sort needs values that have an order, but ${JSON.stringify(field)} is ${typeText(type)}.`);
  });
  // A child that has left its parent's turn cannot find its way back.
  const output = flow.schema.filter((field) => !field.name.startsWith(PATH));
  const detail = fields.map((field) => (field.descending ? `${field.name} descending` : field.name)).join(", ");
  const gapped = fields.filter((field) => output.some((f) => f.name === field.name && (f.nullable || f.optional)));
  const nulls = gapped.length > 0 ? `, with nulls in ${gapped.map((field) => field.name).join(", ")}` : "";
  return {
    kind: "sort",
    name,
    detail,
    reads: namesOf(output),
    outputs: () => [output],
    passes: allBut(),
    route: { kind: "key", fields: [] },
    signature: `sort of ${keyText(output, namesOf(output))} by ${detail}${nulls}`,
    time: flow.time ?? null,
    create: (context) => sort(context, name, fields, output),
  };
}
