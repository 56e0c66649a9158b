import { fieldsOf, type RowOf, type Shape, type Type } from "../../data/t.ts";
import { fieldOf, misuse, namesOf, typeText } from "../../plan/fields.ts";
import { returned, rowMaker } from "../user-code.ts";
import { type Aggregate, callText } from "./aggregate.ts";
import { folding } from "./fold.ts";

export interface AggregatorOptions<Reads extends Shape, State, Result> {
  /** The fields that `add` sees, with their types. */
  readonly reads: Reads;
  readonly state: Type<State>;
  readonly result: Type<Result>;
  readonly initial: () => NoInfer<State>;
  /** Gives the new state. If it throws, the row is a dead letter and counts in no aggregate. */
  readonly add: (state: NoInfer<State>, row: RowOf<Reads>) => NoInfer<State>;
  /** Joins the states of two sessions, given in either order. Only session windows need it. */
  readonly merge?: (a: NoInfer<State>, b: NoInfer<State>) => NoInfer<State>;
  readonly finish: (state: NoInfer<State>) => NoInfer<Result>;
}

/**
 * An aggregate of your own.
 *
 * @example aggregator({ reads: { qty: t.int32() }, state: t.float64(), result: t.float64(),
 *   initial: () => 0, add: (squares, o) => squares + o.qty ** 2, finish: Math.sqrt })
 */
export function aggregator<Reads extends Shape, State, Result>(
  options: AggregatorOptions<Reads, State, Result>,
): Aggregate<keyof Reads & string, { is: Result }> {
  const { initial, add, merge, finish } = options;
  if ([initial, add, finish].some((code) => typeof code !== "function")) {
    throw misuse("aggregator takes the functions initial, add and finish.");
  }
  const wanted = fieldsOf(options.reads ?? {});
  const reads = namesOf(wanted);
  const [state, result] = fieldsOf({ state: options.state, result: options.result });
  if (state.optional) throw misuse("The state of an aggregator cannot be optional. Make it nullable.");
  const given = (value: State) => {
    if (value === undefined || value instanceof Promise) throw new TypeError(returned(value, "the new state"));
    return value;
  };
  const current = (value: State | undefined) => (value === undefined ? initial() : value);
  return {
    reads,
    bind(schema) {
      for (const { name, type, nullable, optional } of wanted) {
        const field = fieldOf(schema, name);
        if (typeText(field.type) === typeText(type) && nullable >= field.nullable && optional >= field.optional)
          continue;
        throw misuse(`An aggregator reads ${JSON.stringify(name)} with another type than the stream gives it.`);
      }
      return {
        text: `${callText("aggregator", schema, ...reads)} keeping ${typeText(state.type)}`,
        result,
        bytes: 4,
        fallible: true,
        cannotMerge: !merge,
        create(input, offset) {
          const make = rowMaker(input, reads);
          return folding<State>(
            {
              state,
              adder: (batch) => (value, row) => given(add(current(value), make(batch.columns, row))),
              merge: (a, b) => given(merge?.(a, b) as State),
              result: (value) => finish(current(value)),
            },
            offset,
          );
        },
      };
    },
  };
}
