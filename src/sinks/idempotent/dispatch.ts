import { setMaxListeners } from "node:events";
import type { Change, Plugin } from "./options.ts";

export interface Outgoing {
  readonly plugin: Plugin;
  readonly table: string;
  readonly change: Change<unknown>;
  readonly bytes: number;
  readonly write: number;
  readonly row: number;
}

/** Runs of rows for one target, within its limits. The same rows are always cut in the same way. */
function* cut(rows: Iterable<Outgoing>): Iterable<Outgoing[]> {
  let call: Outgoing[] = [];
  let bytes = 0;
  for (const row of rows) {
    const { plugin, table } = call[0] ?? row;
    const full = call.length === plugin.maxRows || bytes + row.bytes > plugin.maxBytes;
    const alone = row.change.op === "truncate" || call[0]?.change.op === "truncate";
    if (call.length > 0 && (full || alone || row.plugin !== plugin || row.table !== table)) {
      yield call;
      [call, bytes] = [[], 0];
    }
    call.push(row);
    bytes += row.bytes;
  }
  if (call.length > 0) yield call;
}

/**
 * Makes calls in the order of their rows. One waits while a call in flight has any of its keys, or is to another
 * target, and a truncate runs alone. The first failure ends them all.
 */
export async function dispatch(
  rows: Iterable<Outgoing>,
  session: AbortSignal,
  send: (call: readonly Outgoing[], signal: AbortSignal) => Promise<void>,
): Promise<void> {
  const failure = new AbortController();
  const { signal } = failure;
  setMaxListeners(0, signal);
  const giveUp = () => failure.abort(session.reason);
  session.throwIfAborted();
  session.addEventListener("abort", giveUp);
  const busy = new Set<string>();
  let flying = 0;
  let landed = () => {};
  const until = async (free: () => boolean) => {
    while (!free()) {
      await new Promise<void>((resolve) => {
        landed = resolve;
      });
    }
    signal.throwIfAborted();
  };
  try {
    let last: Outgoing | undefined;
    for (const call of cut(rows)) {
      const [first] = call;
      const ids = call.flatMap(({ change }) => change.id ?? []);
      const joins = last?.plugin === first.plugin && last.table === first.table;
      const room = joins && ![first, last].some((row) => row?.change.op === "truncate") ? first.plugin.concurrency : 1;
      await until(() => flying < room && !ids.some((id) => busy.has(id)));
      last = first;
      flying++;
      for (const id of ids) busy.add(id);
      void send(call, signal)
        .catch((error) => failure.abort(error))
        .then(() => {
          flying--;
          for (const id of ids) busy.delete(id);
          landed();
        });
    }
    await until(() => flying === 0);
  } finally {
    session.removeEventListener("abort", giveUp);
  }
}
