import { Allowance } from "../../clients/postgres/allowance.ts";
import { Database } from "../../clients/postgres/database.ts";
import { invariant } from "../../data/errors.ts";
import type { Role, SinkContext, SinkSession } from "../sink.ts";
import { blockersOf } from "./blockers.ts";
import type { Chunk, Recipe } from "./encoder/recipe.ts";
import { Follower } from "./follower.ts";
import { PostgresLedger } from "./ledger.ts";
import { forgetTargets, lostTargets, occupiedTargets } from "./registry.ts";
import { BRIEF } from "./schema.ts";
import { Targets } from "./targets.ts";
import { Transaction } from "./transaction.ts";

const AMPLE_BYTES = 16 * 1024 * 1024;

/** For the shards of each process. Only their lead can be PostgreSQL, so each has one. */
const allowances = new WeakMap<object, Allowance>();

function allowanceOf({ shards }: SinkContext): Allowance | undefined {
  if (shards && !allowances.has(shards)) allowances.set(shards, new Allowance(shards.connections));
  return shards && allowances.get(shards);
}

export async function openSession(url: string | undefined, context: SinkContext): Promise<SinkSession<Chunk, Recipe>> {
  const database = new Database(url, { ...context, allowance: allowanceOf(context) });
  const { pooled, encoding } = await database.facts().catch((error) => {
    database.close();
    throw error;
  });
  const ledger = new PostgresLedger(database, context);
  const targets = new Targets(context, encoding);
  const follower = new Follower(database, ledger, context);
  let role: Role | undefined;
  let last: Transaction | undefined;
  const wake = () => last?.stopWaiting();
  context.signal.addEventListener("abort", wake);

  return {
    ledger,
    inspect: () => database.transaction(async (connection) => [...(await lostTargets(connection, context)).values()]),
    holds: () => follower.holds(),
    async accept(id) {
      await database.transaction(async (connection) =>
        forgetTargets(connection, context, [...(await lostTargets(connection, context)).keys()]),
      );
      await follower.accept(id);
    },
    blockers: () => blockersOf(database, context),
    occupied: () => database.transaction((connection) => occupiedTargets(connection, context)),
    async open(given) {
      if (given === "follower") await follower.open();
      await database.transaction((connection) => targets.open(connection), {
        setup: `${BRIEF}; ${ledger.enlist}`,
        long: true,
      });
      role = given;
      // The more rows are folded or sorted together, the less each costs.
      const plain = targets.layouts.every(({ keying, bare, sorting }) => !keying && !(bare && sorting));
      return { recipes: targets.layouts.map((layout) => layout.recipe), ample: plain ? AMPLE_BYTES : undefined };
    },
    due: (final) => targets.waiting.due(final),
    heldUp: () =>
      targets.layouts.flatMap(({ table }, input) => (table && targets.waiting.isHeldUp(table) ? input : [])),
    begin(checkpoint) {
      invariant(role, "a checkpoint began before the sink was opened");
      // Through a pooler a run holds one server connection at a time. Two could deadlock with another
      // run's two, and a frozen copy could leave none for the claimant that must evict it. The same
      // holds for shards, which share their connections.
      const after = (pooled || context.shards) && last?.checkpoint.id === checkpoint.parent ? last : undefined;
      last = new Transaction(checkpoint, {
        database,
        ledger,
        targets,
        pooled,
        after,
        follower: role === "follower" ? follower : undefined,
      });
      return last;
    },
    async close() {
      context.signal.removeEventListener("abort", wake);
      database.close();
      wake();
    },
  };
}
