import { type Batch, type Column, PRESENT } from "../data/batch.ts";
import { batchBytes, concatBatches, rowRange, takeColumn } from "../data/select.ts";
import type { Field, Schema } from "../data/types.ts";
import { fieldOf, indexOf, namesOf, PATH, withFields } from "../plan/fields.ts";
import { allBut, only, type Step } from "../plan/step.ts";
import type { Path } from "./explode.ts";
import type { Operator, OperatorContext } from "./operator.ts";
import { assemble, OUTPUT_BYTES, slotsOf, unlessAll } from "./output.ts";

/** Holds a child's fields as one, so that their names cannot meet the parent's. */
const ITEM = `${PATH}item`;

/** What a child becomes in its list: a record of `fields`, or the one field that is named. */
export function itemOf(fields: Schema, single: string | undefined): Field {
  const record: Field = { name: "item", type: { kind: "record", fields }, nullable: false, optional: false };
  return single === undefined ? record : { ...fieldOf(fields, single), name: "item" };
}

/** Makes a child ready to travel back: its path and its item. */
export function packStep(path: Path, fields: Schema, single: string | undefined): Step {
  const own = [path.parent, path.place];
  const reads = single === undefined ? namesOf(fields) : [single];
  const item = { ...itemOf(fields, single), name: ITEM };
  const output = [...own, item];
  return {
    kind: "pack",
    detail: reads.join(", "),
    reads: [...namesOf(own), ...reads],
    outputs: () => [output],
    passes: only(namesOf(own)),
    create(context) {
      const slots = slotsOf(output, context.input, [item]);
      const indexes = reads.map((name) => indexOf(context.input, name));
      return {
        push(batch) {
          const children = indexes.map((index) => batch.columns[index]);
          context.emit(assemble(slots, batch, undefined, [single === undefined ? { children } : children[0]]));
          return undefined;
        },
      };
    },
  };
}

/** Gives the lists of the parents numbered from `first` on. Call it with rising numbers. */
function lister(children: Batch): (first: number, count: number) => Column {
  const [parents, places] = children.columns.map((column) => column.values as Int32Array);
  // The sort is stable, so the rows that a flatMap made of one child stay in their order.
  const sorted = places.every((place, at) => at === 0 || at >= children.length || places[at - 1] <= place);
  const order = rowRange(0, children.length);
  if (!sorted) order.sort((a, b) => places[a] - places[b] || a - b);
  let next = 0;
  return (first, count) => {
    const start = next;
    const offsets = new Int32Array(count + 1);
    for (let row = 0; row < count; row++) {
      while (next < order.length && parents[order[next]] === first + row) next++;
      offsets[row + 1] = next - start;
    }
    return { offsets, children: [takeColumn(children.columns[2], order.subarray(start, next))] };
  };
}

/** Holds a turn's parents and children. When the turn ends, every child that will come has come. */
function regroup(list: Field, path: Path, context: OperatorContext): Operator {
  const { input } = context;
  const placeAt = indexOf(input, path.place.name);
  const childSlots = slotsOf([path.parent, path.place, fieldOf(input, ITEM)], input);
  const parentFields = withFields(context.outputs[0], [list]);
  const parentSlots = slotsOf(parentFields, input);
  const listAt = indexOf(parentFields, list.name);
  const outputSlots = slotsOf(context.outputs[0], parentFields, [list]);
  let parents: Batch[] = [];
  let children: Batch[] = [];
  let listsOf: ReturnType<typeof lister> | undefined;
  let sent = 0;
  let numbered = 0;
  return {
    push(batch) {
      const { gaps } = batch.columns[placeAt];
      const parentRows = new Uint32Array(batch.length);
      const childRows = new Uint32Array(batch.length);
      let count = 0;
      for (let row = 0; row < batch.length; row++) {
        if (gaps && gaps[row] !== PRESENT) parentRows[count++] = row;
        else childRows[row - count] = row;
      }
      if (count > 0) parents.push(assemble(parentSlots, batch, unlessAll(batch, parentRows, count)));
      // Also when there are none, so that there is an item column to make empty lists from.
      children.push(assemble(childSlots, batch, unlessAll(batch, childRows, batch.length - count)));
      return undefined;
    },
    advance() {
      for (let bytes = 0; sent < parents.length; sent++) {
        if (bytes >= OUTPUT_BYTES) return { cursor: sent };
        listsOf ??= lister(concatBatches(children));
        const batch = parents[sent];
        const lists = { ...listsOf(numbered, batch.length), gaps: batch.columns[listAt].gaps };
        const whole = assemble(outputSlots, batch, undefined, [lists]);
        numbered += batch.length;
        bytes += batchBytes(whole);
        context.emit(whole);
      }
      [parents, children, listsOf, sent, numbered] = [[], [], undefined, 0, 0];
      return undefined;
    },
  };
}

/** Takes the parents that `explode` gives out, and then the packed children. `declared` is the parents' schema. */
export function regroupStep(declared: Schema, time: string | undefined, name: string, item: Field, path: Path): Step {
  const list: Field = { ...fieldOf(declared, name), type: { kind: "list", item } };
  const own = [path.parent.name, path.place.name, ITEM];
  // Padding has made every field optional.
  const restored = (field: Field) =>
    declared.find((other) => other.name === field.name) ?? { ...field, optional: false };
  return {
    kind: "regroup",
    detail: name,
    reads: [...own, name],
    merge: "pad",
    outputs: (input) => [withFields(input.filter((field) => !own.includes(field.name)).map(restored), [list])],
    passes: allBut([name]),
    route: { kind: "owner" },
    time: time ?? null,
    narrows: true,
    create: (context) => regroup(list, path, context),
  };
}
