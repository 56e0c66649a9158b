import type { RowOf, Shape } from "../data/t.ts";
import type { Aggregate } from "../operators/aggregates/aggregate.ts";
import type { Aggregates } from "../operators/aggregates/aggregation.ts";
import { dedupeStep } from "../operators/dedupe.ts";
import type { ExpiryOptions } from "../operators/expiry.ts";
import { type ProcessOptions, processStep, type StateDeclarations } from "../operators/process-step.ts";
import { runningAggregateStep } from "../operators/running-aggregate.ts";
import { windowAggregateStep } from "../operators/window-aggregate.ts";
import type { Windows } from "../operators/windows.ts";
import { fieldOf, misuse } from "./fields.ts";
import {
  type IntervalOptions,
  intervalJoin,
  type Joined,
  type JoinKind,
  type JoinOptions,
  tableJoined,
  windowJoin,
} from "./join.ts";
import type { Flat, Name, Seen } from "./row.ts";
import type { Flow, Step } from "./step.ts";
import { Stream } from "./stream.ts";

type Gap<Value> = [Extract<Value, null | undefined>] extends [never] ? never : null;
type Given<Row, F> = Row[F & keyof Row];

/** TypeScript cannot tell an int32 from a float, so their sum needs `as` to have one type. */
type ResultOf<Row, Result> = Result extends { is: infer Value }
  ? Value
  : Result extends { value: infer F }
    ? NonNullable<Given<Row, F>> | Gap<Given<Row, F>>
    : Result extends { over: infer F; gives: infer Value }
      ? Value | Gap<Given<Row, F>>
      : Result extends { sum: infer F }
        ?
            | (NonNullable<Given<Row, F>> extends number ? bigint | number : NonNullable<Given<Row, F>>)
            | Gap<Given<Row, F>>
        : Result extends { avg: infer F }
          ? (NonNullable<Given<Row, F>> extends number ? number : string) | Gap<Given<Row, F>>
          : Result extends { rows: infer F }
            ? Flat<Pick<Row, F & keyof Row>>[]
            : never;

/** The fields that these aggregates give for such rows. */
export type Aggregated<Row, A> = {
  -readonly [N in keyof A]: A[N] extends Aggregate<string, infer Result> ? ResultOf<Row, Result> : never;
};

/** A key as it comes out of state, where absent has become null. */
export type KeyOf<Row, Key extends keyof Row> = { [K in Key]-?: NonNullable<Row[K]> | Gap<Row[K]> };

export interface Bounds {
  window_start: bigint;
  window_end: bigint;
}

export interface LateOptions<Row> {
  /** Is given the stream of the rows that come too late, which are then no dead letters. */
  readonly late?: (rows: Stream<Row>) => void;
}

/** Appends a step whose second output, if there is a `late` to take it, has the late rows. */
function withLate<Row, Next>(flow: Flow, step: Step, { late }: LateOptions<Row>): Stream<Next> {
  const [results, rest] = flow.append(step);
  late?.(new Stream(rest));
  return new Stream(results);
}

/**
 * A stream whose next step keeps state for each key. A key's rows reach it in source order. The step needs a name,
 * under which its state is stored.
 */
export class KeyedStream<Row, Key extends Name<Row>> {
  readonly flow: Flow;
  readonly keys: readonly Key[];
  /** Carries the row's type. Never set. */
  declare readonly row: Row;

  constructor(flow: Flow, keys: readonly Key[]) {
    for (const key of keys) fieldOf(flow.schema, key);
    this.flow = flow;
    this.keys = [...new Set(keys)];
  }

  /**
   * Keeps the first row of each key.
   *
   * @example orders.keyBy("id").dedupe("first-seen", { expireAfter: "7d" })
   */
  dedupe(name: string, options: ExpiryOptions & LateOptions<Row> = {}): Stream<Row> {
    return withLate(this.flow, dedupeStep(this.flow, name, this.keys, options, !!options.late), options);
  }

  /**
   * Gives, for each row, its key and the aggregates of that key's rows so far.
   *
   * @example orders.keyBy("sku").aggregate("totals", { units: sum("qty") })
   */
  aggregate<A extends Aggregates<Name<Row>>>(
    name: string,
    aggregates: A,
    options: ExpiryOptions = {},
  ): Stream<Flat<Pick<Row, Key> & Aggregated<Row, A>>> {
    return new Stream(this.flow.append(runningAggregateStep(this.flow, name, this.keys, aggregates, options))[0]);
  }

  /**
   * Calls a function for each row, with state and timers for the row's key.
   *
   * @example orders.keyBy("sku").process("changes", { reads: ["qty"], writes: { by: t.int32() },
   *   state: { last: valueState(t.int32()) },
   *   onRow(o, { state, emit }) { emit({ by: o.qty - (state.last.get() ?? 0) }); state.last.set(o.qty); } })
   */
  process<Writes extends Shape, K extends Name<Row> = never, State extends StateDeclarations = Record<never, never>>(
    name: string,
    options: ProcessOptions<K, Seen<Row, K>, Flat<KeyOf<Row, Key>>, State, Writes> & LateOptions<Row>,
  ): Stream<Flat<KeyOf<Row, Key> & RowOf<Writes>>> {
    return withLate(this.flow, processStep(this.flow, name, this.keys, options as never, !!options?.late), options);
  }

  /**
   * Pairs each row with those of `right` that have its key and are near it in event time.
   *
   * @example orders.keyBy("id").join("paid", payments.keyBy("order"), { after: "1h", kind: "left" })
   */
  join<Right, RightKey extends Name<Right>, Kind extends JoinKind = "inner">(
    name: string,
    right: KeyedStream<Right, RightKey>,
    options: IntervalOptions & JoinOptions<Kind>,
  ): Stream<NoInfer<Joined<Row, Right, RightKey, Kind>>> {
    return new Stream(intervalJoin(name, this, right, options));
  }

  /**
   * Adds to each row the fields that `table` has for its key. A table's row replaces the last with the same key.
   *
   * @example orders.keyBy("sku").joinTable("priced", products.keyBy("sku"), { kind: "left" })
   */
  joinTable<Right, RightKey extends Name<Right>, Kind extends JoinKind = "inner">(
    name: string,
    table: KeyedStream<Right, RightKey>,
    options: JoinOptions<Kind> = {},
  ): Stream<NoInfer<Joined<Row, Right, RightKey, Kind>>> {
    return new Stream(tableJoined(name, this, table, options));
  }

  /**
   * Groups each key's rows by event time.
   *
   * @example orders.keyBy("sku").window(tumbling("1m"))
   */
  window(windows: Windows): WindowedStream<Row, Key> {
    if (windows?.kind === "fixed" || windows?.kind === "session") return new WindowedStream(this, windows);
    throw misuse('window takes windows such as tumbling("1m"), sliding("1h", "5m") or session("30m").');
  }
}

/** A keyed stream in windows. */
export class WindowedStream<Row, Key extends Name<Row>> {
  readonly #keyed: KeyedStream<Row, Key>;
  readonly #windows: Windows;

  constructor(keyed: KeyedStream<Row, Key>, windows: Windows) {
    this.#keyed = keyed;
    this.#windows = windows;
  }

  /**
   * Gives one row for each key and window, once the watermark has reached the window's end.
   *
   * @example orders.keyBy("sku").window(tumbling("1m")).aggregate("per-minute", { orders: count() })
   */
  aggregate<A extends Aggregates<Name<Row>>>(
    name: string,
    aggregates: A,
    options: LateOptions<Row> = {},
  ): Stream<Flat<KeyOf<Row, Key> & Bounds & Aggregated<Row, A>>> {
    const { flow, keys } = this.#keyed;
    return withLate(flow, windowAggregateStep(flow, name, keys, this.#windows, aggregates, !!options.late), options);
  }

  /**
   * Pairs each row with those of `right` that have its key and are in its window.
   *
   * @example views.keyBy("user").window(tumbling("1h")).join("same-hour", clicks.keyBy("user"))
   */
  join<Right, RightKey extends Name<Right>, Kind extends JoinKind = "inner">(
    name: string,
    right: KeyedStream<Right, RightKey>,
    options: JoinOptions<Kind> = {},
  ): Stream<NoInfer<Flat<Joined<Row, Right, RightKey, Kind> & Bounds>>> {
    return new Stream(windowJoin(name, this.#keyed, right, this.#windows, options));
  }
}
