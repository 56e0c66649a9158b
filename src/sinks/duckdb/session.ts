import { invariant } from "../../data/errors.ts";
import type { SinkContext, SinkSession } from "../sink.ts";
import { ChunkCopier } from "./append.ts";
import { placeOf } from "./catalog.ts";
import { Database } from "./database.ts";
import type { DuckDbOptions } from "./duckdb.ts";
import type { Chunk, Recipe } from "./encoder/recipe.ts";
import { heldBy, hold } from "./follower.ts";
import { DuckDbLedger } from "./ledger.ts";
import { forgetTargets, lostTargets, occupiedTargets } from "./registry.ts";
import { install, sidePrefix } from "./schema.ts";
import { Targets } from "./targets.ts";
import { Transaction } from "./transaction.ts";

export function openSession(
  path: string | undefined,
  settings: DuckDbOptions,
  context: SinkContext,
): SinkSession<Chunk, Recipe> {
  for (const { name } of context.inputs) placeOf(name);
  const database = new Database(path, settings, context);
  const ledger = new DuckDbLedger(database, context);
  const targets = new Targets(database, context);
  const copiers = context.inputs.map(() => new ChunkCopier());
  const holds = () => database.own({ id: undefined }, (connection) => heldBy(connection, context));
  let follows: boolean | undefined;

  return {
    ledger,
    holds,
    inspect: () => database.read([], async (connection) => [...(await lostTargets(connection, context)).values()]),
    async accept(id) {
      await database.own(undefined, async (connection) =>
        forgetTargets(connection, context, [...(await lostTargets(connection, context)).keys()]),
      );
      if ((await ledger.read()) || (await holds()).id === id) return;
      await database.exclusive(async (connection) => {
        await database.evict(sidePrefix(context));
        await install(connection);
        await hold(connection, context, id);
      });
    },
    occupied: () => database.read([], (connection) => occupiedTargets(connection, context)),
    async open(role) {
      follows = role === "follower";
      await database.exclusive(async (connection) => {
        await install(connection);
        if (follows) {
          await database.evict(sidePrefix(context));
          const { id, refused } = await heldBy(connection, context);
          await hold(connection, context, id, refused);
        }
        await targets.open(connection);
      });
      return { recipes: targets.layouts.map(({ recipe }) => recipe) };
    },
    begin(checkpoint) {
      invariant(follows !== undefined, "a checkpoint began before the sink was opened");
      return new Transaction(checkpoint, { database, ledger: follows ? undefined : ledger, targets, copiers });
    },
    close: () => database.close(),
  };
}
