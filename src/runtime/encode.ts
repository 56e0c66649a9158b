import { encoderOf, keptRows } from "../checkpoint/destination.ts";
import { batchBytes, takeRows } from "../data/select.ts";
import type { Operator, OperatorContext } from "../operators/operator.ts";
import type { SinkNode } from "../plan/plan.ts";
import type { Output, Setup } from "./messages.ts";
import type { Credit } from "./outlet.ts";

export interface EncodeHost {
  readonly index: number;
  readonly credit: Credit;
  send(output: Output, transfer: readonly ArrayBuffer[]): void;
}

/** A `to` step in a worker: it encodes batches for the main thread to write. */
export async function encodeOperator(
  { target, place }: SinkNode,
  { recipe, follows }: Setup["sinks"][number],
  context: OperatorContext,
  host: EncodeHost,
): Promise<Operator> {
  const encode = await encoderOf(
    target.sink,
    { name: target.name, options: target.options, schema: context.input },
    recipe,
  );
  return {
    push(batch) {
      const { chunk, buffers, overhead = 0, refused } = encode(batch);
      for (const { row, reason } of refused) context.refuse(batch, row, reason);
      const rows = batch.length - refused.length;
      if (rows === 0) return undefined;
      const wanted =
        follows || !batch.origins || place !== undefined
          ? batch
          : { length: batch.length, columns: [], origins: batch.origins };
      const kept = refused.length > 0 ? takeRows(wanted, keptRows(batch.length, refused)) : wanted;
      const whole = wanted === batch;
      const bytes = buffers.reduce(
        (sum, buffer) => sum + buffer.byteLength,
        overhead + (whole || chunk === batch ? batchBytes(batch) : 0),
      );
      // A view would take its whole buffer along.
      const origins = kept.origins?.slice(0, rows);
      host.credit.spend(bytes);
      host.send(
        { kind: "rows", node: host.index, chunk, rows, bytes, origins, batch: whole ? kept : undefined },
        buffers,
      );
      return undefined;
    },
  };
}
