import { type Column, PRESENT } from "../data/batch.ts";
import { rowsWhere } from "../data/patch.ts";
import { takeColumn } from "../data/select.ts";
import type { Schema } from "../data/types.ts";
import { fieldOf, indexOf, misuse, namesOf, repeated } from "../plan/fields.ts";
import { allBut, type Step } from "../plan/step.ts";
import type { Operator, OperatorContext } from "./operator.ts";
import { assemble, slotsOf, unlessAll } from "./output.ts";

function unnest(record: string, fields: Schema, context: OperatorContext): Operator {
  const index = indexOf(context.input, record);
  const wanted = fields.filter(({ name }) => namesOf(context.outputs[0]).includes(name));
  const places = wanted.map((field) => fields.indexOf(field));
  const slots = slotsOf(context.outputs[0], context.input, wanted);
  return {
    push(batch) {
      const { gaps, children } = batch.columns[index] as Column & { children: Column[] };
      const present = gaps && rowsWhere(batch.length, (row) => gaps[row] === PRESENT);
      if (present?.length === 0) return undefined;
      const rows = present && unlessAll(batch, present, present.length);
      const made = places.map((place) => (rows ? takeColumn(children[place], rows) : children[place]));
      context.emit(assemble(slots, batch, rows, made));
      return undefined;
    },
  };
}

/** Puts a record's fields in its place, and drops the rows in which it is null or absent. */
export function unnestStep(schema: Schema, record: string): Step {
  const { type } = fieldOf(schema, record);
  const quoted = JSON.stringify(record);
  if (type.kind !== "record") throw misuse(`unnest takes a record, but ${quoted} is of type ${type.kind}.`);
  const opened = (input: Schema) => input.flatMap((field) => (field.name === record ? type.fields : field));
  const twice = repeated(namesOf(opened(schema)));
  if (twice !== undefined) {
    throw misuse(`unnest(${quoted}) would give two fields named ${JSON.stringify(twice)}. Rename or drop the row's.`);
  }
  return {
    kind: "unnest",
    reads: [record],
    outputs: (input) => [opened(input)],
    passes: allBut(namesOf(type.fields)),
    rowwise: true,
    narrows: true,
    create: (context) => unnest(record, type.fields, context),
  };
}
