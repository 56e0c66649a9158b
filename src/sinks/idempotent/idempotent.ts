import { checkLimits } from "../../clients/calls.ts";
import { badOption } from "../../data/errors.ts";
import type { Sink, Target } from "../sink.ts";
import type { LoadTable } from "../tables.ts";
import { receiverAt } from "./address.ts";
import type { IdempotentSinkOptions, IdempotentTable, Plugin, PluginTable } from "./options.ts";

/** A target for `to` and for `load`. */
export interface IdempotentSink extends Target {
  /** Another target of the same sink. `write` is told its name. */
  table(name: string, options?: IdempotentTable | LoadTable): Target;
}

function faultOf({ key, mode, version, softDelete, waitForParents }: Partial<LoadTable>): string | undefined {
  if (mode === "replace") return "it cannot replace its contents, since it is sent rows one checkpoint at a time";
  if (mode === "upsert" && key === undefined) return "an upsert needs a key";
  if (key !== undefined && !(Array.isArray(key) && key.length > 0 && key.every((name) => typeof name === "string")))
    return "key must be a list of field names";
  if (version !== undefined) return "it cannot compare a version column with what the receiver holds";
  if (softDelete !== undefined) return "it passes deletes on, and cannot turn them into a column";
  if (typeof waitForParents === "number") return "it has no foreign keys to wait for";
}

/**
 * A sink made from one function, for a system that can ignore what it has seen.
 *
 * @example
 * orders.to(idempotentSink({
 *   async write(changes) {
 *     for (const { key, json } of changes) await store.putIfAbsent(key, json);
 *   },
 * }));
 */
export function idempotentSink<Row = Record<string, unknown>, Client = undefined>(
  options: IdempotentSinkOptions<Row, Client>,
): IdempotentSink {
  if (typeof options?.write !== "function") {
    throw badOption("idempotentSink needs a function: idempotentSink({ write }).");
  }
  const { kind = "plugin", maxRows = 500, maxBytes = 1 << 20, timeout = 30_000, concurrency = 1 } = options;
  const limits = { maxRows, maxBytes, timeout, concurrency };
  checkLimits(`The ${kind} sink`, limits);
  const plugin = { ...options, ...limits, kind } as Plugin;
  // Functions cannot be compared, so all sinks of a kind share a session, which numbers their rows together.
  const sink = {
    kind,
    key: "",
    shardable: true,
    connect: async (context) => (await import("./session.ts")).openSession(context),
  } as Sink;
  const receiver = options.address ? { receiver: receiverAt(String(options.address)) } : {};
  const table: IdempotentSink["table"] = (name, given = {}) => {
    const fault = faultOf(given);
    if (fault) throw badOption(`Cannot write to ${kind}:${name}: ${fault}.`);
    const { key } = given;
    return { sink, name, options: { plugin } satisfies PluginTable, ...receiver, ...(key && { changes: { key } }) };
  };
  return { ...table(options.name ?? "rows", { key: options.key }), table };
}
