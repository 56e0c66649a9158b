import type { Batch } from "../../data/batch.ts";
import { invariant } from "../../data/errors.ts";
import type { Checkpoint } from "../ledger.ts";
import type { SinkContext, SinkInput, SinkSession, SinkTransaction, WriteRefusal } from "../sink.ts";
import { Caller } from "./caller.ts";
import { changeReader, stamper, uuidOf } from "./changes.ts";
import { dispatch, type Outgoing } from "./dispatch.ts";
import type { PluginTable } from "./options.ts";

interface Write {
  readonly input: number;
  readonly batch: Batch;
  readonly refused: Set<number>;
}

export function openSession(context: SinkContext): SinkSession<Batch> {
  const inputs = context.inputs as readonly SinkInput<PluginTable>[];
  const readers = inputs.map(changeReader);
  const callers = new Map(inputs.map(({ options: { plugin } }) => [plugin, new Caller(plugin, context)]));

  /** Each target's rows are counted by themselves, so taking one out of the pipeline changes no other's keys. */
  function* outgoing(writes: readonly Write[], { id }: Checkpoint, decidedAt: number): Iterable<Outgoing> {
    const counts = new Map<string, number>();
    for (const { input, batch, refused } of writes) {
      const { name } = inputs[input];
      counts.set(name, (counts.get(name) ?? 0) + batch.length - refused.size);
    }
    const stampers = new Map<string, ReturnType<typeof stamper>>();
    for (const [write, { input, batch, refused }] of writes.entries()) {
      const { name: table, options } = inputs[input];
      const uuid = uuidOf(context.pipeline, context.shard, id, options.plugin.kind, table);
      // The versions are the last microseconds up to the decision.
      const stamp = stampers.get(table) ?? stamper(uuid, decidedAt * 1000 - (counts.get(table) as number) + 1);
      stampers.set(table, stamp);
      const read = readers[input].read(batch);
      for (let row = 0; row < batch.length; row++) {
        if (refused.has(row)) continue;
        const [change, bytes] = read(row, stamp());
        yield { plugin: options.plugin, table, change, bytes, write, row };
      }
    }
  }

  function begin(checkpoint: Checkpoint): SinkTransaction<Batch> {
    const writes: Write[] = [];
    let decidedAt: number | undefined;
    return {
      write: async (input, batch) => void writes.push({ input, batch, refused: new Set() }),
      prepare: async () =>
        writes.flatMap(({ input, batch, refused }, write) =>
          readers[input].refusals(batch).map((refusal) => {
            refused.add(refusal.row);
            return { ...refusal, write };
          }),
        ),
      decided(at) {
        decidedAt = at;
      },
      async commit() {
        invariant(decidedAt !== undefined, "an idempotent sink was to send rows that are not decided");
        const refusals: WriteRefusal[] = [];
        await dispatch(outgoing(writes, checkpoint, decidedAt), context.signal, async (call, signal) => {
          const changes = call.map(({ change }) => change);
          const refused = await (callers.get(call[0].plugin) as Caller).send(call[0].table, changes, signal);
          for (const { row, reason } of refused) refusals.push({ write: call[row].write, row: call[row].row, reason });
        });
        return refusals.sort((a, b) => a.write - b.write || a.row - b.row);
      },
      abort: async () => undefined,
    };
  }

  return {
    idempotent: true,
    async inspect() {
      await Promise.all([...callers.values()].map((caller) => caller.reach()));
      return [];
    },
    open: async () => ({}),
    begin,
    close: async () => void (await Promise.all([...callers.values()].map((caller) => caller.close()))),
  };
}
