import { type Column, PRESENT } from "../data/batch.ts";
import { rowRange, takeColumn } from "../data/select.ts";
import { t } from "../data/t.ts";
import type { Field, Schema } from "../data/types.ts";
import { fieldOf, indexOf, misuse, namesOf, PATH, repeated, withFields } from "../plan/fields.ts";
import type { Step } from "../plan/step.ts";
import { expand } from "./expand.ts";
import type { Operator, OperatorContext } from "./operator.ts";
import { assemble, pausing, slotsOf } from "./output.ts";

export interface ExplodeOptions<
  Keep extends string = string,
  As extends string = string,
  Index extends string = string,
> {
  /** Fields of the parent that each child gets a copy of. Default: none. */
  readonly keep?: readonly Keep[];
  /** Gives each item whole, in a field of this name. Default: a record's own fields, or else the list's name. */
  readonly as?: As;
  /** Adds an int32 field of this name, which holds the item's place in its list, from 0. */
  readonly index?: Index;
}

/** The hidden fields that lead a child back: its parent's number in the turn, and its own. */
export interface Path {
  readonly parent: Field;
  readonly place: Field;
}

export interface ExplodeStep extends Step {
  readonly list: string;
  /** The same step for `regroup`: its children carry their path, and output 1 gives the parents. */
  traced(path: Path): ExplodeStep;
}

interface Layout {
  readonly list: string;
  /** The items' columns are those of the record's fields. */
  readonly flat: boolean;
  /** The items' fields, then the index if it is asked for. */
  readonly made: Schema;
  readonly indexed: boolean;
  readonly path: Path | undefined;
}

function numbers(start: number, count: number): Column {
  return { values: new Int32Array(rowRange(start, start + count).buffer) };
}

function explode({ list, flat, made, indexed, path }: Layout, context: OperatorContext): Operator {
  const { input, outputs } = context;
  const listAt = indexOf(input, list);
  const childSlots = slotsOf(outputs[0], input, path ? [...made, path.parent, path.place] : made);
  const parentSlots = path && slotsOf(outputs[1], input, [input[listAt], path.parent]);
  let parentsSeen = 0;
  let childrenSeen = 0;
  const { push } = pausing(function* (batch) {
    const { gaps, offsets, children } = batch.columns[listAt] as Column & { offsets: Int32Array; children: Column[] };
    const total = offsets[batch.length];
    const rows = new Uint32Array(total);
    const items = new Uint32Array(total);
    let count = 0;
    for (let row = 0; row < batch.length; row++) {
      if (gaps && gaps[row] !== PRESENT) continue;
      for (let item = offsets[row]; item < offsets[row + 1]; item++) {
        rows[count] = row;
        items[count++] = item;
      }
    }
    const parents = rows.subarray(0, count);
    const item = count === total ? children[0] : takeColumn(children[0], items.subarray(0, count));
    const columns = flat ? [...(item.children ?? [])] : [item];
    if (indexed) columns.push({ values: new Int32Array(parents.map((row, at) => items[at] - offsets[row]).buffer) });
    if (parentSlots) {
      columns.push(
        { values: new Int32Array(parents.map((row) => parentsSeen + row).buffer) },
        numbers(childrenSeen, count),
      );
      const emptied = { gaps, values: new Uint8Array(batch.length) };
      context.emit(assemble(parentSlots, batch, undefined, [emptied, numbers(parentsSeen, batch.length)]), 1);
      parentsSeen += batch.length;
      childrenSeen += count;
    }
    yield* expand(context, childSlots, batch, parents, columns);
  });
  return {
    push,
    advance() {
      parentsSeen = childrenSeen = 0;
      return undefined;
    },
  };
}

export function explodeStep(schema: Schema, list: string, options: ExplodeOptions, path?: Path): ExplodeStep {
  const { keep = [], as, index } = options;
  const { type } = fieldOf(schema, list);
  if (type.kind !== "list") throw misuse(`explode takes a list, but ${JSON.stringify(list)} is of type ${type.kind}.`);
  for (const name of keep) fieldOf(schema, name);
  const { item } = type;
  const fields =
    as === undefined && !item.nullable && !item.optional && item.type.kind === "record" && item.type.fields;
  const made = [
    ...(fields || [{ ...item, name: as ?? list }]),
    ...(index === undefined ? [] : [t.int32().field(index)]),
  ];
  const twice = repeated([...keep, ...namesOf(made)]);
  if (twice !== undefined) {
    throw misuse(
      `The children of ${JSON.stringify(list)} would have two fields named ${JSON.stringify(twice)}. ` +
        "Rename the parent's first, or keep the items whole with the option as.",
    );
  }
  const own = path ? [path.parent, path.place] : [];
  const kept = (name: string) => keep.includes(name) || (name.startsWith(PATH) && !namesOf(own).includes(name));
  return {
    kind: "explode",
    list,
    reads: [list],
    outputs(input) {
      const children = [...input.filter((field) => kept(field.name)), ...made, ...own];
      // A parent needs only to remember whether its list was null or absent.
      const emptied: Field = { ...fieldOf(input, list), type: { kind: "bool" } };
      return path ? [children, withFields(input, [emptied, path.parent])] : [children];
    },
    passes(field, output) {
      const passes = output === 0 ? kept(field) : field !== list && field !== path?.parent.name;
      return passes ? field : undefined;
    },
    // All parents of a turn are numbered in one place, and the children are ranked there before they part.
    route: { kind: "owner" },
    narrows: true,
    traced: (given) => explodeStep(schema, list, options, given),
    create: (context) => explode({ list, flat: fields !== false, made, indexed: index !== undefined, path }, context),
  };
}
