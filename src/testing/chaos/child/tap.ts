import { writeSync } from "node:fs";
import type { Batch } from "../../../data/batch.ts";
import type { Checkpoint, LedgerEntry } from "../../../sinks/ledger.ts";
import type { Sink, SinkInput, SinkTransaction } from "../../../sinks/sink.ts";
import { MESSAGES, type Message } from "./messages.ts";

interface Counted {
  readonly chunk: unknown;
  readonly rows: number;
}

/** Synchronous, so that a SIGKILL on the next line loses nothing. */
export function tell(message: Message): void {
  writeSync(MESSAGES, `${JSON.stringify(message)}\n`);
}

/** The object with some members of its own. The others stay bound to it, since it may be of a class. */
function withOwn<T extends object>(object: T, own: Partial<T>): T {
  return new Proxy(object, {
    get(_, name) {
      const value = Reflect.get(name in own ? own : object, name);
      return typeof value === "function" ? value.bind(object) : value;
    },
  });
}

/** The same sink, which tells the harness what each commit would add. A reader may see those states and no other. */
export function tapped(sink: Sink, id: string): Sink {
  const { encoder } = sink;
  const opened = (chunk: unknown): Counted => (encoder ? (chunk as Counted) : { chunk, rows: (chunk as Batch).length });

  let opening: LedgerEntry["totals"] | undefined;

  function tap(inner: SinkTransaction, checkpoint: Checkpoint, inputs: readonly SinkInput[]): SinkTransaction {
    const added = Object.fromEntries(inputs.map(({ name }) => [name, 0]));
    const targets: string[] = [];
    return {
      write(input, counted) {
        const { chunk, rows } = opened(counted);
        targets.push(inputs[input].name);
        added[inputs[input].name] += rows;
        return inner.write(input, chunk);
      },
      vouch: inner.vouch?.bind(inner),
      overdue: inner.overdue?.bind(inner),
      decided: inner.decided?.bind(inner),
      async prepare(closing) {
        const refused = await inner.prepare(closing);
        for (const { write } of refused) added[targets[write]]--;
        return refused;
      },
      commit(decided) {
        const decision = decided && {
          totals: decided.entry.totals,
          positions: decided.entry.positions,
          reloaded: !!decided.reloaded,
        };
        tell({ kind: "proposal", sink: id, id: checkpoint.id, parent: checkpoint.parent, added, decision, opening });
        return inner.commit(decided);
      },
      abort: () => inner.abort(),
    };
  }

  return withOwn(sink, {
    async connect(context) {
      const session = await sink.connect(context);
      return withOwn(session, {
        async open(role) {
          opening = (await session.ledger?.read())?.totals;
          return session.open(role);
        },
        begin: (checkpoint) => tap(session.begin(checkpoint), checkpoint, context.inputs),
      });
    },
    encoder:
      encoder &&
      (async (input, recipe) => {
        const encode = await encoder.call(sink, input, recipe);
        return (batch) => {
          const encoded = encode(batch);
          return { ...encoded, chunk: { chunk: encoded.chunk, rows: batch.length - encoded.refused.length } };
        };
      }),
  });
}
