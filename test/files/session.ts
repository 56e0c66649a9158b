import { batchOf } from "../../src/data/values.ts";
import type { Schema, Target } from "../../src/index.ts";
import type { Checkpoint } from "../../src/sinks/ledger.ts";

export const checkpointOf = (epoch: number): Checkpoint => ({
  id: `c${epoch}`,
  parent: epoch > 1 ? `c${epoch - 1}` : undefined,
  epoch,
});

export async function connect({ sink, name, options }: Target, schema: Schema, pipeline = "test") {
  const notices: string[] = [];
  const input = { name, options, schema };
  const { signal } = new AbortController();
  const session = await sink.connect({
    pipeline,
    shard: 0,
    inputs: [input],
    signal,
    notice: (code) => notices.push(code),
  });
  return { session, input, notices };
}

/** Drives a target as the engine does. `recipe` takes the place of the session's own. */
export async function open(target: Target, schema: Schema, { pipeline = "test", recipe = undefined as unknown } = {}) {
  const { session, input, notices } = await connect(target, schema, pipeline);
  await session.inspect?.();
  const { recipes = [] } = await session.open("follower");
  const encode = await (target.sink.encoder as NonNullable<Target["sink"]["encoder"]>)(input, recipe ?? recipes[0]);

  async function prepare(epoch: number, ...batches: (readonly object[])[]) {
    const transaction = session.begin(checkpointOf(epoch));
    const refused = [];
    for (const rows of batches) {
      const encoded = encode(batchOf(schema, rows));
      refused.push(...encoded.refused);
      await transaction.write(0, structuredClone(encoded.chunk, { transfer: [...encoded.buffers] }));
    }
    await transaction.prepare();
    return { transaction, refused };
  }

  /** Gives the refusals. */
  async function commit(epoch: number, ...batches: (readonly object[])[]) {
    const { transaction, refused } = await prepare(epoch, ...batches);
    await transaction.commit();
    return refused;
  }

  return { session, notices, prepare, commit };
}
