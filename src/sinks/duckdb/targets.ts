import { isDeepStrictEqual } from "node:util";
import { hasChanges } from "../../data/change.ts";
import { OnceflowError } from "../../data/errors.ts";
import type { SinkContext, SinkInput } from "../sink.ts";
import { mixedModes } from "../sql/keying.ts";
import type { TableOptions } from "../sql/options.ts";
import { altered, definitions, findTable, type Table, type TableColumn } from "./catalog.ts";
import type { Connection } from "./connection.ts";
import type { Database } from "./database.ts";
import { fitTable, grow, outgrown } from "./fit.ts";
import { type Layout, layoutOf } from "./layout.ts";
import { lostTargets, registerTarget } from "./registry.ts";
import { alignShelf } from "./replace.ts";
import { sideTable } from "./schema.ts";
import { folded } from "./sql.ts";
import { type Extent, joinExtents } from "./types.ts";
import { alignSide, mirrorOf } from "./widen.ts";

type Input = SinkInput<TableOptions>;

/** Until its transaction ends, DuckDB holds a deleted row against the parent that it referred to. */
function requireFreeParents(inputs: readonly Input[], layouts: readonly Layout[]): void {
  const upserted = layouts.flatMap(({ table, keying }) => (table && keying ? folded(table.sql) : []));
  for (const [i, { table, keying }] of layouts.entries()) {
    const replaced = inputs[i].options.mode === "replace";
    const deletes = keying && !keying.softDelete && hasChanges(inputs[i].schema);
    const child = table?.children.find((link) => replaced || (deletes && upserted.includes(folded(link.table))));
    if (!table || !child) continue;
    const what = `${child.label} refers to ${table.label}, and DuckDB cannot delete a parent in the transaction that frees or restores it.`;
    const advice = replaced ? "Use --mode upsert" : "Use soft deletes for the parent";
    throw new OnceflowError("usage", "DUCKDB_REFERRED_TO", `${what} ${advice}, or do without the foreign key.`);
  }
}

/** The tables of one session, and how its inputs reach them. */
export class Targets {
  /** One for each input, from `open` on. */
  layouts: readonly Layout[] = [];
  /** The tables that have just refused a row, so that one plain INSERT is not worth trying. */
  readonly wary = new Set<string>();
  readonly inputs: readonly Input[];
  readonly context: SinkContext;
  readonly #database: Database;
  #definitions = "";

  constructor(database: Database, context: SinkContext) {
    this.#database = database;
    this.context = context;
    this.inputs = context.inputs as readonly Input[];
  }

  get reloads(): boolean {
    return this.inputs.some(({ options }) => options.mode === "replace");
  }

  /** Creates the missing tables, and adds and widens the columns of the others. */
  async open(connection: Connection): Promise<void> {
    // A table dropped since `inspect` must not be made again as if nothing had happened.
    for (const name of (await lostTargets(connection, this.context)).keys()) throw altered(name);
    for (const input of this.inputs) await fitTable(connection, input);
    await this.#read(connection);
    for (const [i, { table }] of this.layouts.entries())
      if (table) await registerTarget(connection, this.context, this.inputs[i].name, table);
  }

  /** Makes sure that the tables still suit the recipes, and that their decimals are wide enough for each input's. */
  async refit(connection: Connection, extents: readonly (readonly (Extent | undefined)[])[]): Promise<void> {
    if ((await definitions(connection)) !== this.#definitions) await this.#database.exclusive((own) => this.#read(own));
    for (const [input, needed] of extents.entries()) {
      const { table, placed } = this.layouts[input];
      const needs = new Map<string, Extent>();
      // Another input's numbers are not stored yet, and must fit too.
      for (const [other, layout] of this.layouts.entries()) {
        for (const [i, { column }] of layout.table === table ? layout.placed.entries() : []) {
          const extent = extents[other][i];
          if (extent) needs.set(column.name, joinExtents(extent, needs.get(column.name) ?? extent));
        }
      }
      if (!needed.some((extent, i) => extent && outgrown(placed[i].column, extent))) continue;
      await this.#database.exclusive(async (own) => {
        await grow(own, table as Table, needs);
        await this.#read(own);
      });
    }
  }

  /** The table in the schema `onceflow` that keeps the versions of a target's deleted keys, if it has versions. */
  deletedOf({ table, keying }: Layout): string | undefined {
    const names = keying?.version && [...keying.key, keying.version].map(({ name }) => name);
    return names && sideTable(this.context, "deleted", [table?.mark, names]);
  }

  async #read(connection: Connection): Promise<void> {
    const layouts: Layout[] = [];
    for (const [i, input] of this.inputs.entries()) {
      const found = await findTable(connection, input.name);
      const first = found && layouts.findIndex(({ table }) => table?.sql === found.sql);
      const twin = layouts[first ?? -1];
      const old = this.layouts[i];
      if (old && old.table?.mark !== found?.mark) throw altered(input.name);
      const layout = layoutOf(input, twin?.table ?? found);
      if (old && !isDeepStrictEqual([old.recipe, old.shadow], [layout.recipe, layout.shadow]))
        throw altered(input.name);
      const modes = [input, this.inputs[first ?? -1]].map((one) => one?.options.mode ?? "append");
      if (found && twin && !isDeepStrictEqual([modes[0], layout.keying], [modes[1], twin.keying]))
        throw mixedModes(found);
      layouts.push(layout);
    }
    requireFreeParents(this.inputs, layouts);
    for (const layout of layouts) {
      const { table, keying } = layout;
      if (table && this.reloads) await alignShelf(connection, this.context, table);
      if (!table || !keying?.version) continue;
      const mirror = (name: string, of: TableColumn) => ({ name, declared: of.declared, comment: mirrorOf(table, of) });
      await alignSide(connection, this.deletedOf(layout) as string, [
        ...keying.key.map((column, i) => mirror(`key_${i}`, column)),
        mirror("version", keying.version),
        { name: "at", declared: "TIMESTAMP WITH TIME ZONE" },
      ]);
    }
    this.layouts = layouts;
    this.#definitions = await definitions(connection);
  }
}
