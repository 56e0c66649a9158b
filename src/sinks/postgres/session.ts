import type { Connection } from "../../clients/postgres/connection.ts";
import { Database } from "../../clients/postgres/database.ts";
import { invariant } from "../../data/errors.ts";
import type { SinkContext, SinkInput, SinkSession } from "../sink.ts";
import { altered, findTable } from "./catalog.ts";
import type { Chunk, Recipe } from "./encoder/recipe.ts";
import { fitTable } from "./fit.ts";
import { type Layout, layoutOf } from "./layout.ts";
import { PostgresLedger } from "./ledger.ts";
import type { TableOptions } from "./postgres.ts";
import { forgetTargets, lostTargets, occupiedTargets, registerTarget } from "./registry.ts";
import { BRIEF } from "./schema.ts";
import { Transaction } from "./transaction.ts";

export async function openSession(url: string | undefined, context: SinkContext): Promise<SinkSession<Chunk, Recipe>> {
  const database = new Database(url, context);
  const { pooled, encoding } = await database.facts().catch((error) => {
    database.close();
    throw error;
  });
  const ledger = new PostgresLedger(database, context);
  const inputs = context.inputs as readonly SinkInput<TableOptions>[];
  let layouts: readonly Layout[] | undefined;
  let last: Transaction | undefined;
  const wake = () => last?.stopWaiting();
  context.signal.addEventListener("abort", wake);

  async function makeReady(connection: Connection): Promise<Layout[]> {
    // A table dropped since `inspect` must not be made again as if nothing had happened.
    for (const name of (await lostTargets(connection, context)).keys()) throw altered(name);
    for (const input of inputs) await fitTable(connection, input);
    const made: Layout[] = [];
    for (const [index, input] of inputs.entries()) {
      const table = await findTable(connection, input.name);
      if (table) await registerTarget(connection, context, input.name, table);
      made.push(layoutOf(index, input, table, encoding));
    }
    return made;
  }

  return {
    ledger,
    inspect: () => database.transaction(async (connection) => [...(await lostTargets(connection, context)).values()]),
    accept: () =>
      database.transaction(async (connection) =>
        forgetTargets(connection, context, [...(await lostTargets(connection, context)).keys()]),
      ),
    occupied: () => database.transaction((connection) => occupiedTargets(connection, context)),
    async open() {
      layouts = await database.transaction(makeReady, { setup: `${BRIEF}; ${ledger.enlist}` });
      return { recipes: layouts.map((layout) => layout.recipe) };
    },
    begin(checkpoint) {
      invariant(layouts, "a checkpoint began before the sink was opened");
      // Through a pooler a run holds one server connection at a time. Two could deadlock with another
      // run's two, and a frozen copy could leave none for the claimant that must evict it.
      const after = pooled && last?.id === checkpoint.parent ? last : undefined;
      last = new Transaction(checkpoint.id, { database, ledger, layouts, pooled, after });
      return last;
    },
    async close() {
      context.signal.removeEventListener("abort", wake);
      database.close();
      wake();
    },
  };
}
