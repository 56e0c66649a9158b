import type { RowOf, Shape } from "../data/t.ts";
import { isHidden, misuse, namesOf } from "../plan/fields.ts";
import type { Flow, Step } from "../plan/step.ts";
import { type ExpiryOptions, expiryOf } from "./expiry.ts";
import { keyFields, keyText, TIME } from "./keyed.ts";
import { processOperator } from "./process.ts";
import type { StateDeclaration } from "./process-state.ts";
import { calling, writing } from "./user-code.ts";

export type StateDeclarations = { readonly [name: string]: StateDeclaration };

/** What the functions of `process` work with. It holds only until they return. Times are in microseconds. */
export interface ProcessContext<Key, State extends StateDeclarations, Writes extends Shape> {
  readonly key: Readonly<Key>;
  readonly state: { readonly [N in keyof State]: ReturnType<State[N]["open"]> };
  /** The row's event time or the timer's time. With no event time, a row's is the clock's. */
  readonly time: bigint;
  /** Gives a row of the key's fields and these. */
  emit(row: RowOf<Writes>): void;
  /** Has `onTimer` called once the watermark or, with no event time, the clock reaches `time`. A key has one timer for each time. */
  setTimer(time: bigint): void;
  clearTimer(time: bigint): void;
}

export interface ProcessOptions<Reads extends string, Seen, Key, State extends StateDeclarations, Writes extends Shape>
  extends ExpiryOptions {
  /** The fields that `onRow` sees. */
  readonly reads: readonly Reads[];
  /** The fields that the functions emit. */
  readonly writes: Writes;
  /** Made with `valueState`, `listState` and `mapState`. */
  readonly state?: State;
  /** If it throws, the row is a dead letter, and all that it did to state, timers and output is undone. */
  readonly onRow: (row: Seen, context: NoInfer<ProcessContext<Key, State, Writes>>) => void;
  /** If it throws, the key and the time are a dead letter, and all that it did is undone. */
  readonly onTimer?: (context: NoInfer<ProcessContext<Key, State, Writes>>) => void;
}

export function processStep(
  flow: Flow,
  name: string,
  keys: readonly string[],
  options: ProcessOptions<string, never, never, StateDeclarations, Shape>,
  late: boolean,
): Step {
  const { reads } = calling("process", options?.reads, options?.onRow, {});
  const { writes } = writing("process", reads, options.writes);
  const clash = namesOf(writes).find((field) => keys.includes(field) || isHidden(field));
  if (clash)
    throw misuse(`process gives its key ${JSON.stringify(clash)} with each row, so it cannot write that field.`);
  // In order of name, so that the order in which they are declared does not matter to what is stored.
  const state = Object.entries(options.state ?? {}).sort(([a], [b]) => (a < b ? -1 : 1));
  if (state.some(([, declaration]) => typeof declaration?.open !== "function")) {
    throw misuse("The state of process is declared with valueState, listState and mapState.");
  }
  const { after } = expiryOf(flow, options);
  const { time } = flow;
  const kept = state.map(([part, { text }]) => `${part} as ${text}`).join(", ") || "only timers";
  const clock = time === undefined ? "by the clock" : "in event time";
  const plan = { name, keys, reads, writes, state, time, after, onRow: options.onRow, onTimer: options.onTimer };
  return {
    kind: "process",
    name,
    reads: [...new Set([...keys, ...reads, ...(time === undefined ? [] : [time])])],
    outputs: (input) => [
      [...keyFields(input, keys), ...writes, ...(time === undefined ? [] : [TIME])],
      ...(late ? [input] : []),
    ],
    passes: (field, output) => (output === 1 || keys.includes(field) ? field : undefined),
    route: { kind: "key", fields: keys },
    signature: `process by ${keyText(flow.schema, keys)} ${clock}, keeping ${kept}${after < Infinity ? ", expiring" : ""}`,
    time: time === undefined ? null : TIME.name,
    repeats: true,
    create: (context) => processOperator(context, plan),
  };
}
