import type { RowOf, Shape } from "../data/t.ts";
import { type DeriveOptions, deriveStep } from "../operators/derive.ts";
import { type EventTimeOptions, eventTimeStep } from "../operators/event-time.ts";
import type { ExpiryOptions } from "../operators/expiry.ts";
import type { ExplodeOptions } from "../operators/explode.ts";
import { filterStep } from "../operators/filter.ts";
import { flatMapStep } from "../operators/flat-map.ts";
import { lookupStep } from "../operators/lookup.ts";
import { type BatchFunction, mapBatchStep } from "../operators/map-batch.ts";
import { dropStep, exchangeStep, renameStep, selectStep } from "../operators/project.ts";
import type { LookupOptions } from "../operators/service.ts";
import { type SortBy, sortStep } from "../operators/sort/sort.ts";
import { splitStep } from "../operators/split.ts";
import { unionStep } from "../operators/union.ts";
import { unnestStep } from "../operators/unnest.ts";
import type { StepOptions } from "../operators/user-code.ts";
import { withoutDeletesStep } from "../operators/without-deletes.ts";
import type { Target } from "../sinks/sink.ts";
import { misuse, namePairs } from "./fields.ts";
import { KeyedStream, type LateOptions } from "./keyed-stream.ts";
import { type Child, exploded, type ListName, type Regrouped, regrouped } from "./nested.ts";
import type { Alike, Flat, Name, NameOf, NoOthers, Renamed, Seen, United, With } from "./row.ts";
import type { Flow, Step } from "./step.ts";
import { type Binding, type Subflow, type Through, through } from "./subflow.ts";

/**
 * Rows on their way from sources to sinks. Each method declares a step and gives a new stream, so one stream can
 * feed any number of steps.
 *
 * A function sees only the fields that its step names. All others pass through untouched. If it throws, or returns
 * something that does not fit, that row becomes a dead letter and the others go on.
 */
export class Stream<Row> {
  /** For the authors of operators: where steps are appended. */
  readonly flow: Flow;
  /** Carries the row's type, as in `typeof orders.row`. Never set. */
  declare readonly row: Row;

  constructor(flow: Flow) {
    this.flow = flow;
  }

  #then<Next>(step: Step, others?: readonly Flow[]): Stream<Next> {
    return new Stream(this.flow.append(step, others)[0]);
  }

  /**
   * Keeps the rows for which `test` returns true.
   *
   * @example orders.filter(["qty"], (o) => o.qty > 0)
   */
  filter<K extends Name<Row>>(
    reads: readonly K[],
    test: (row: Seen<Row, K>) => boolean,
    options: StepOptions = {},
  ): Stream<Row> {
    return this.#then(filterStep(reads, test, options));
  }

  /**
   * Adds the fields in `writes`, or replaces those of the same names.
   *
   * @example orders.derive(["qty"], { bulk: t.bool() }, (o) => ({ bulk: o.qty >= 10 }))
   */
  derive<K extends Name<Row>, S extends Shape>(
    reads: readonly K[],
    writes: S,
    make: (row: Seen<Row, K>) => NoInfer<RowOf<S>>,
    options: DeriveOptions = {},
  ): Stream<With<Row, RowOf<S>>> {
    return this.#then(deriveStep(reads, writes, make, options));
  }

  /**
   * Keeps only these fields, in this order.
   *
   * @example orders.select("id", "qty")
   */
  select<K extends Name<Row>>(...fields: readonly K[]): Stream<Flat<Pick<Row, K | (keyof Row & symbol)>>> {
    return this.#then(selectStep(fields));
  }

  /**
   * Keeps all fields but these.
   *
   * @example orders.drop("email")
   */
  drop<K extends Name<Row>>(...fields: readonly K[]): Stream<Flat<Omit<Row, K>>> {
    return this.#then(dropStep(fields));
  }

  /**
   * Gives fields new names, all at once. They keep their places.
   *
   * @example orders.rename({ qty: "quantity" })
   */
  rename<const Names extends { readonly [K in Name<Row>]?: string }>(
    names: Names & NoOthers<Names, Name<Row>>,
  ): Stream<Renamed<Row, Names>> {
    return this.#then(renameStep(namePairs("rename", names)));
  }

  /**
   * Gives a row for each object that `make` returns, with the fields in `writes` beside a copy of the others. If
   * one of them fails, none is given. One row's objects may take 64 MiB in all.
   *
   * @example posts.flatMap(["text"], { word: t.string() }, (p) => p.text.split(" ").map((word) => ({ word })))
   */
  flatMap<K extends Name<Row>, S extends Shape>(
    reads: readonly K[],
    writes: S,
    make: (row: Seen<Row, K>) => Iterable<NoInfer<RowOf<S>>>,
    options: StepOptions = {},
  ): Stream<With<Row, RowOf<S>>> {
    return this.#then(flatMapStep(reads, writes, make, options));
  }

  /**
   * Sends each row down the one branch that `pick` names.
   *
   * @example const { small, large } = orders.split(["qty"], ["small", "large"], (o) => (o.qty < 10 ? "small" : "large"))
   */
  split<K extends Name<Row>, Branch extends string>(
    reads: readonly K[],
    branches: readonly Branch[],
    pick: (row: Seen<Row, K>) => NoInfer<Branch>,
    options: StepOptions = {},
  ): Record<Branch, Stream<Row>> {
    const flows = this.flow.append(splitStep(reads, branches, pick, options));
    const streams = branches.map((branch, output) => [branch, new Stream<Row>(flows[output])]);
    return Object.fromEntries(streams);
  }

  /**
   * The rows of this stream and the others, which have the same fields in any order. Rows of one source stay in
   * its order. A field is nullable or optional if it is so in any stream.
   *
   * @example web.union(shops, phone)
   */
  union<Others extends readonly unknown[]>(
    ...others: { readonly [I in keyof Others]: Stream<Others[I]> & Alike<Row, Others[I]> }
  ): Stream<United<Row, Others[number]>> {
    const flows = others.map((other) => other?.flow);
    return this.#then(unionStep([this.flow, ...flows]), flows);
  }

  /**
   * Like `derive`, for many rows at once: `map` gets the fields in `reads` as an Arrow table, and returns one with
   * the fields in `writes` and a row for each row. It must treat rows alone, since any may come together. If it
   * fails, it is called again on ever fewer rows, until those at fault are found.
   *
   * @example orders.mapBatch(["qty"], { twice: t.int32() }, (table) =>
   *   tableFromArrays({ twice: table.getChild("qty")?.toArray().map((qty: number) => 2 * qty) }))
   */
  mapBatch<K extends Name<Row>, S extends Shape>(
    reads: readonly K[],
    writes: S,
    map: BatchFunction,
    options: StepOptions = {},
  ): Stream<With<Row, RowOf<S>>> {
    return this.#then(mapBatchStep(reads, writes, map, options));
  }

  /**
   * Like `derive`, with an async function. Several calls are under way at once, and the rows keep their order.
   * A call may be made more than once, so it should only read. A row that keeps failing becomes a dead letter,
   * but while the service is down the run waits.
   *
   * @example orders.lookup(["sku"], { price: t.decimal() }, async (o, signal) => ({ price: await priceOf(o.sku, signal) }))
   */
  lookup<K extends Name<Row>, S extends Shape>(
    reads: readonly K[],
    writes: S,
    call: (row: Seen<Row, K>, signal: AbortSignal) => PromiseLike<NoInfer<RowOf<S>>>,
    options: LookupOptions = {},
  ): Stream<With<Row, RowOf<S>>> {
    return this.#then(lookupStep(reads, writes, call, options));
  }

  /**
   * Puts the fields of a record in its place. Rows in which it is null or absent are dropped.
   *
   * @example events.unnest("click")
   */
  unnest<K extends NameOf<Row, object | null | undefined>>(record: K): Stream<With<Omit<Row, K>, NonNullable<Row[K]>>> {
    return this.#then(unnestStep(this.flow.schema, record));
  }

  /**
   * Gives a row for each item of a list, and spreads these children over the workers. A child has its record's
   * fields or, if the items are not records or may be null, one field named as the list.
   *
   * @example orders.explode("lines", { keep: ["id"], index: "line" })
   */
  explode<
    List extends ListName<Row>,
    Keep extends Name<Row> = never,
    As extends string = never,
    Index extends string = never,
  >(list: List, options: ExplodeOptions<Keep, As, Index> = {}): Stream<NoInfer<Child<Row, List, Keep, As, Index>>> {
    return new Stream(exploded(this.flow, list, options));
  }

  /**
   * Gives this stream's rows with `list` made anew from `children`, which must stem from `explode(list)` on this
   * stream. They keep their order. One that was filtered or refused is left out, and every parent comes out.
   *
   * @example orders.regroup("lines", orders.explode("lines").filter(["qty"], (line) => line.qty > 0))
   */
  regroup<List extends ListName<Row>, Item>(
    list: List,
    children: Stream<Item>,
  ): Stream<Regrouped<Row, List, Flat<Pick<Item, Name<Item>>>>>;
  /** With `item`, the list holds the values of that field of the children, and not records. */
  regroup<List extends ListName<Row>, Item, K extends Name<Item>>(
    list: List,
    children: Stream<Item>,
    options: { readonly item: K },
  ): Stream<Regrouped<Row, List, Item[K]>>;
  regroup(list: string, children: { readonly flow: Flow }, options: { readonly item?: string } = {}): unknown {
    return new Stream(regrouped(this.flow, list, children?.flow, options.item));
  }

  /**
   * Says which field tells when a row happened. Windows, joins, timers and expiry after it go by that time.
   *
   * @example orders.eventTime("at", { lateness: "5s" })
   */
  eventTime(field: NameOf<Row, bigint | null | undefined>, options: EventTimeOptions = {}): Stream<Row> {
    return this.#then(eventTimeStep(this.flow, field, options));
  }

  /**
   * Leads to the steps that keep state for each key. With no fields, all rows share one key.
   *
   * @example orders.keyBy("id").dedupe("first-seen")
   */
  keyBy<K extends Name<Row> = never>(...fields: readonly K[]): KeyedStream<Row, NoInfer<K>> {
    return new KeyedStream(this.flow, fields);
  }

  /**
   * Keeps the first row of each key, also across restarts. Short for `keyBy(...key).dedupe(name, options)`.
   *
   * @example orders.dedupe("first-seen", ["id"], { expireAfter: "7d" })
   */
  dedupe(name: string, key: readonly Name<Row>[], options: ExpiryOptions & LateOptions<Row> = {}): Stream<Row> {
    if (Array.isArray(key) && key.length > 0) return this.keyBy<Name<Row>>(...key).dedupe(name, options);
    throw misuse('dedupe takes a name and the fields of its key, as in dedupe("first-seen", ["id"]).');
  }

  /**
   * Holds the rows until the input ends, and gives them in order. Equal rows keep their order, and null is the greatest
   * value. What does not fit in memory spills to the state folder.
   *
   * @example orders.sort("largest-first", [{ desc: "qty" }, "id"])
   */
  sort(name: string, by: readonly SortBy<Name<Row>>[]): Stream<Row> {
    return this.#then(sortStep(this.flow, name, by));
  }

  /**
   * Shares the rows out evenly among the workers. Batches are dealt to workers in turn anyway, so it pays only
   * before slow steps on few batches, or after a key that most rows share.
   */
  spread(): Stream<Row> {
    return this.#then(exchangeStep("spread", { kind: "spread" }));
  }

  /**
   * Applies a sub-flow. `binding` says which of this stream's fields each of its fields is, and may rename those
   * that it adds. `name` goes before the names of its steps, so that one with state can be used twice.
   *
   * @example orders.through(firstSeen, { key: "id" }, { name: "orders" })
   */
  through<In, Out, const Names extends Binding<Row, In, Out>>(
    { fields, declare }: Subflow<In, Out>,
    binding: Names & NoOthers<Names, keyof In | keyof Out>,
    options: { readonly name?: string } = {},
  ): Stream<Through<Row, In, Out, Names>> {
    const inside = (flow: Flow) => declare(new Stream(flow))?.flow;
    return new Stream(through(this.flow, fields, inside, namePairs("through", binding), options.name));
  }

  /**
   * Leaves the deletes and truncates out of a stream of changes, so that any step or target can take the rest.
   *
   * @example orders.withoutDeletes().to(db.table("order_history"))
   */
  withoutDeletes(): Stream<Row> {
    return this.#then(withoutDeletesStep());
  }

  /**
   * Writes the rows, each exactly once. All tables of one database commit together.
   *
   * @example orders.to(postgres(url).table("orders"))
   */
  to(target: Target): void {
    this.flow.builder.sink(this.flow, target);
  }
}
