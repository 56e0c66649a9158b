import type { Field, Schema } from "../data/types.ts";
import { type JoinPlan, LEFT, RIGHT, SIDES } from "../operators/join-rows.ts";
import { durationText, eventTimeOf, keyText, micros, TIME } from "../operators/keyed.ts";
import { streamJoin } from "../operators/stream-join.ts";
import { tableJoin } from "../operators/table-join.ts";
import { WINDOW_FIELDS, type Windows, windowsText } from "../operators/windows.ts";
import { fieldOf, indexOf, isHidden, listed, misuse, namesOf, PATH, repeated, typeText } from "./fields.ts";
import type { Flat } from "./row.ts";
import { type Flow, only, type Step } from "./step.ts";

export type JoinKind = "inner" | "left";

export interface JoinOptions<Kind extends JoinKind = JoinKind> {
  /** With `left`, a row that has no match is kept, with nulls for the other side. Default: `inner`. */
  readonly kind?: Kind;
}

export interface IntervalOptions {
  /** How much earlier than the left row a match may be. Default: `"0s"`. */
  readonly before?: string;
  /** How much later it may be. Default: `"0s"`. */
  readonly after?: string;
}

/** The left's fields, then the right's without its key. */
export type Joined<Left, Right, RightKey extends keyof Right, Kind> = Flat<
  Left & { [K in keyof Right as Exclude<K, RightKey | symbol>]: Right[K] | (Kind extends "left" ? null : never) }
>;

interface Keyed {
  readonly flow: Flow;
  readonly keys: readonly string[];
}

/** What differs between joins. */
interface Manner {
  readonly text: string;
  /** The fields after those of both sides. */
  readonly added: Schema;
  /** The right side has no event time, and must not hold the left's back. */
  readonly timeless?: boolean;
  create(context: Parameters<Step["create"]>[0], plan: JoinPlan): ReturnType<Step["create"]>;
}

function recordOf(name: string, fields: Schema): Field {
  return { name, type: { kind: "record", fields }, nullable: false, optional: false };
}

/** Gives a side's key under the left's names, its event time, and its fields as one record. It copies nothing. */
function sideStep(
  { flow, keys }: Keyed,
  names: readonly string[],
  record: Field,
  fields: Schema,
  timeless: boolean,
): Step {
  const passed = new Map(names.map((name, i) => [name, keys[i]]));
  if (flow.time !== undefined && !timeless) passed.set(TIME.name, flow.time);
  return {
    kind: "side",
    detail: `${record.name.slice(1)} by ${keys.join(", ")}`,
    reads: [...new Set([...passed.values(), ...namesOf(fields)])],
    outputs: (input) => [[...[...passed].map(([name, from]) => ({ ...fieldOf(input, from), name })), record]],
    passes: (field) => passed.get(field),
    rowwise: true,
    create(context) {
      const own = [...passed.values()].map((name) => indexOf(context.input, name));
      const inner = fields.map(({ name }) => indexOf(context.input, name));
      return {
        push(batch) {
          const columns = [...own.map((i) => batch.columns[i]), { children: inner.map((i) => batch.columns[i]) }];
          context.emit({ ...batch, columns, watermarks: timeless ? undefined : batch.watermarks });
          return undefined;
        },
        watermark: timeless ? () => Infinity : undefined,
      };
    },
  };
}

function joined(name: string, left: Keyed, right: Keyed, { kind = "inner" }: JoinOptions, manner: Manner): Flow {
  if (kind !== "inner" && kind !== "left") throw misuse('The kind of a join is "inner" or "left".');
  const { keys } = left;
  const types = ({ flow, keys }: Keyed) => keys.map((key) => typeText(fieldOf(flow.schema, key).type)).join();
  if (types(left) !== types(right)) {
    const [a, b] = [left, right].map(({ flow, keys }) => keyText(flow.schema, keys));
    throw misuse(`The keys of a join must have the same types, but they are ${a} and ${b}. Convert one with derive.`);
  }
  const sides = [
    left.flow.schema.filter((field) => field.name !== TIME.name && !field.name.startsWith(PATH)),
    right.flow.schema.filter((field) => !isHidden(field.name) && !right.keys.includes(field.name)),
  ] as const;
  const outer = kind === "left";
  const output = [
    ...sides[LEFT],
    ...sides[RIGHT].map((field) => ({ ...field, nullable: field.nullable || outer })),
    ...manner.added,
  ];
  const twice = repeated(namesOf(output));
  if (twice !== undefined)
    throw misuse(`The join would have two fields named ${listed([twice])}. Rename or drop one first.`);

  const records = SIDES.map((side, i) => recordOf(side, sides[i]));
  const [first] = left.flow.append(sideStep(left, keys, records[LEFT], sides[LEFT], false));
  const [second] = right.flow.append(sideStep(right, keys, records[RIGHT], sides[RIGHT], !!manner.timeless));
  const timed = left.flow.time !== undefined;
  const stored = records.map(({ type }) => typeText(type)).join(" with ");
  const step: Step = {
    kind: "join",
    name,
    detail: keys.join(", "),
    reads: [...keys, ...(timed ? [TIME.name] : []), ...SIDES],
    outputs: () => [output],
    passes: only(keys),
    route: { kind: "key", fields: keys },
    merge: "pad",
    signature: `${kind} join of ${stored}, on ${keyText(left.flow.schema, keys)} = (${right.keys.join(", ")}), ${manner.text}`,
    time: timed ? TIME.name : null,
    create: (context) => manner.create(context, { keys, sides, outer, timed }),
  };
  return first.append(step, [second])[0];
}

function checked(right: Keyed): Keyed {
  if (right?.flow && Array.isArray(right.keys)) return right;
  throw misuse('A join takes a name, then the other stream with its key, as in payments.keyBy("order").');
}

export function intervalJoin(name: string, left: Keyed, right: Keyed, options: IntervalOptions & JoinOptions): Flow {
  for (const { flow } of [left, checked(right)]) eventTimeOf(flow, "Each side of a join");
  if (options?.before === undefined && options?.after === undefined) {
    throw misuse('join needs to know how far apart rows may be, as in { after: "1h" }. Or use joinTable, or a window.');
  }
  const [before, after] = [micros(options.before ?? "0s", "before", 0), micros(options.after ?? "0s", "after", 0)];
  return joined(name, left, right, options, {
    text: `from ${durationText(before)} before to ${durationText(after)} after`,
    added: [TIME],
    create: (context, plan) => streamJoin(context, plan, { kind: "interval", before, after }),
  });
}

export function windowJoin(name: string, left: Keyed, right: Keyed, windows: Windows, options: JoinOptions): Flow {
  for (const { flow } of [left, checked(right)]) eventTimeOf(flow, "Each side of a join");
  if (windows.kind === "session")
    throw misuse("A join takes tumbling or sliding windows. For rows near in time, use keyBy(…).join.");
  return joined(name, left, right, options, {
    text: `in ${windowsText(windows)}`,
    added: WINDOW_FIELDS,
    create: (context, plan) => streamJoin(context, plan, windows),
  });
}

export function tableJoined(name: string, left: Keyed, table: Keyed, options: JoinOptions): Flow {
  const timed = left.flow.time !== undefined;
  const versioned = checked(table).flow.time !== undefined && timed;
  const awaited = versioned ? [] : table.flow.sources.filter((source) => !left.flow.sources.includes(source));
  return joined(name, left, table, options, {
    text: versioned ? "as of each row's event time" : `with the table's newest row${timed ? ", in event time" : ""}`,
    added: timed ? [TIME] : [],
    timeless: !versioned,
    create: (context, plan) => tableJoin(context, { ...plan, versioned, awaited }),
  });
}
