import { isDeepStrictEqual } from "node:util";
import type { Connection } from "../../clients/postgres/connection.ts";
import type { SinkContext, SinkInput } from "../sink.ts";
import { mixedModes } from "../sql/keying.ts";
import type { TableOptions } from "../sql/options.ts";
import { altered, findTable, type Table } from "./catalog.ts";
import { ensureTable, fitTable, foresee } from "./fit.ts";
import { Hunch } from "./hunch.ts";
import { type Layout, layoutOf } from "./layout.ts";
import { lostTargets, registerTarget } from "./registry.ts";
import { requireNoCascade } from "./replace.ts";
import { lockKey, sidePrefix, sideTable } from "./schema.ts";
import { Shelves } from "./shelves.ts";
import { requireNoRacingCascade } from "./upsert/cascade.ts";
import { readTraits, type Traits } from "./upsert/traits.ts";
import { Waiting } from "./upsert/waiting.ts";

/** What earlier checkpoints have shown of a table that is upserted. */
export interface Habits {
  /** That all keys are new, so that a plain INSERT will do. */
  readonly allNew: Hunch;
  /** That the table refuses none of the changes that thinning leaves. */
  readonly thinnable: Hunch;
  /** It took all of the last ones. A session starts without this, and so gets past whatever ended the one before. */
  proven: boolean;
  traits: Traits | undefined;
}

function requireOneWay(layouts: readonly Layout[]): void {
  const wayOf = ({ options, keying }: Layout) => [options.mode ?? "append", options.waitForParents || false, keying];
  for (const layout of layouts) {
    const first = layouts.find(({ table }) => table?.oid === layout.table?.oid) as Layout;
    if (!layout.table || isDeepStrictEqual(wayOf(first), wayOf(layout))) continue;
    throw mixedModes(layout.table);
  }
}

/** The tables of one session, and how its inputs reach them. */
export class Targets {
  /** One for each input, from `open` on. They count on columns that the first `alter` has yet to add or widen. */
  layouts: readonly Layout[] = [];
  readonly shelves: Shelves;
  readonly waiting: Waiting;
  /** That the database refuses no row of an append. */
  readonly clean = new Hunch();
  /** Takes the lock by which shards apply their changes one after another. Undefined with one shard. */
  readonly turn: string | undefined;
  /** Of the tables that all shards share. */
  readonly #prefix: string;
  readonly #context: SinkContext;
  readonly #inputs: readonly SinkInput<TableOptions>[];
  readonly #encoding: string;
  readonly #habits = new Map<number, Habits>();
  #unfit: readonly SinkInput<TableOptions>[] = [];

  constructor(context: SinkContext, encoding: string) {
    this.#context = context;
    this.#inputs = context.inputs as readonly SinkInput<TableOptions>[];
    this.#encoding = encoding;
    this.turn = context.shards && `SELECT pg_advisory_xact_lock(${lockKey("changes", context.pipeline)})`;
    this.#prefix = sidePrefix({ ...context, shard: 0 });
    this.shelves = new Shelves(sidePrefix(context));
    this.waiting = new Waiting(context.notice);
  }

  /** Creates the missing tables, and foresees the changes that the others need. */
  async open(connection: Connection): Promise<void> {
    // A table dropped since `inspect` must not be made again as if nothing had happened.
    for (const name of (await lostTargets(connection, this.#context)).keys()) throw altered(name);
    const foreseen = new Map<number, Table>();
    const oids: (number | undefined)[] = [];
    for (const input of this.#inputs) {
      const found = await ensureTable(connection, input);
      oids.push(found?.oid);
      if (!found) continue;
      await registerTarget(connection, this.#context, input.name, found);
      const before = foreseen.get(found.oid) ?? found;
      const { table } = await foresee(connection, before, input);
      foreseen.set(found.oid, table);
      if (table !== before) this.#unfit = [...this.#unfit, input];
    }
    const layouts = this.#inputs.map((input, i) => layoutOf(i, input, foreseen.get(oids[i] ?? 0), this.#encoding));
    requireOneWay(layouts);
    for (const { table, keying } of layouts) {
      if (table && keying) this.habitsOf(table).traits = await readTraits(connection, table, keying);
    }
    if (layouts.some(({ options }) => options.mode === "replace")) await requireNoCascade(connection, layouts);
    await requireNoRacingCascade(connection, layouts);
    const held = await this.shelves.open(connection, layouts);
    this.waiting.resume(
      held.map(({ layout, rows, deletes }) => ({ table: layout.table as Table, count: rows + deletes })),
    );
    this.layouts = layouts;
  }

  /** Adds and widens the foreseen columns, in the transaction of the first rows that were encoded for them. */
  async alter(connection: Connection): Promise<void> {
    if (this.#unfit.length === 0) return;
    for (const input of this.#unfit) {
      const { table } = this.layouts[this.#inputs.indexOf(input)];
      if ((await findTable(connection, input.name))?.oid !== table?.oid) throw altered(input.name);
      await fitTable(connection, input);
    }
    await connection.query("SET LOCAL lock_timeout = 0");
    const layouts: Layout[] = [];
    for (const [i, old] of this.layouts.entries()) {
      const input = this.#inputs[i];
      const table = old.table && (await findTable(connection, input.name));
      const layout = layoutOf(i, input, table, this.#encoding);
      if (table?.oid !== old.table?.oid || !isDeepStrictEqual(layout.recipe, old.recipe)) throw altered(input.name);
      layouts.push(layout);
    }
    this.layouts = layouts;
  }

  /** The transaction of an `alter` has committed. That of a follower may be aborted and begun again. */
  altered(): void {
    this.#unfit = [];
  }

  nameOf(layout: Layout): string {
    return layout.table?.label ?? this.#inputs[this.layouts.indexOf(layout)].name;
  }

  habitsOf({ oid }: Table): Habits {
    const habits = this.#habits.get(oid) ?? {
      allNew: new Hunch(),
      thinnable: new Hunch(),
      proven: false,
      traits: undefined,
    };
    this.#habits.set(oid, habits);
    return habits;
  }

  sideTable(purpose: string, ...parts: readonly unknown[]): string {
    return sideTable(this.#prefix, purpose, parts);
  }
}
