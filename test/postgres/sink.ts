import { randomUUID } from "node:crypto";
import type { Schema } from "../../src/data/types.ts";
import { batchOf } from "../../src/data/values.ts";
import { blankEntry } from "../../src/recovery/claim.ts";
import type { Decision, LedgerEntry } from "../../src/sinks/ledger.ts";
import { postgres } from "../../src/sinks/postgres/postgres.ts";
import { releaseAfterTest } from "../support/scratch.ts";

const ID: Schema = [{ name: "id", type: { kind: "int32" }, nullable: false, optional: false }];

/** A session on the table `t`, driven by the contract alone. */
export async function connect(url: string, { schema = ID, pipeline = "p", shard = 0, table = "t", options = {} } = {}) {
  const { sink, name } = postgres(url).table(table, options);
  const input = { name, options, schema };
  const stopper = new AbortController();
  const session = await sink.connect({ pipeline, shard, inputs: [input], signal: stopper.signal, notice() {} });
  releaseAfterTest(() => session.close());
  const run = randomUUID();
  let entry: LedgerEntry;
  return {
    session,
    ledger: session.ledger,
    stopper,
    /** Claims the ledger, opens the sink and gives its encoder. */
    async claim() {
      entry = await session.ledger.amend((found) => {
        const claim = { run, generation: (found?.claim.generation ?? 0) + 1 };
        return { entry: { ...(found ?? blankEntry(claim)), claim } };
      });
      const encode = await sink.encoder(input, (await session.open("lead")).recipes[0]);
      return (rows: readonly object[]) => encode(batchOf(schema, rows));
    },
    /** Begins the child of the checkpoint begun last. */
    begin() {
      const checkpoint = { id: randomUUID(), parent: entry.checkpoint?.id, epoch: (entry.checkpoint?.epoch ?? 0) + 1 };
      const next = { ...entry, checkpoint, snapshot: checkpoint.id };
      entry = next;
      const transaction = session.begin(checkpoint);
      const commit = (decision: Partial<Decision> = {}) =>
        transaction.commit({ entry: next, segments: [], outbox: [], deadLetters: [], ...decision });
      return { transaction, entry: next, commit, finish: () => transaction.prepare().then(() => commit()) };
    },
  };
}

export async function all<T>(items: AsyncIterable<T>): Promise<T[]> {
  const list: T[] = [];
  for await (const item of items) list.push(item);
  return list;
}
