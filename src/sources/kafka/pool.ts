import { Cluster } from "../../clients/kafka/cluster.ts";
import type { KafkaConnection } from "../../clients/kafka/options.ts";
import { ReadAhead } from "./read-ahead.ts";

/** The connections and the read-ahead of one topic, or of many that share them. */
export interface Pool {
  readonly cluster: Cluster;
  readonly readAhead: ReadAhead;
  topics: number;
  /** One notice serves all its topics. */
  saidResumed?: boolean;
}

/** By the signal of the start that opened them, and then by name. */
const pools = new WeakMap<AbortSignal, Map<string, Pool>>();

/** Joins the pool of this name, or with no name makes a new one. The last to leave closes it. */
export function joinPool(connection: KafkaConnection, name: string | undefined, signal: AbortSignal) {
  const named = pools.get(signal) ?? new Map<string, Pool>();
  pools.set(signal, named);
  const key = name === undefined ? undefined : JSON.stringify([name, connection.brokers]);
  const pool: Pool = (key && named.get(key)) || {
    cluster: new Cluster(connection),
    readAhead: new ReadAhead(),
    topics: 0,
  };
  if (key) named.set(key, pool);
  pool.topics++;
  let left = false;
  const leave = () => {
    if (left) return;
    left = true;
    signal.removeEventListener("abort", leave);
    if (--pool.topics > 0) return;
    if (key) named.delete(key);
    pool.cluster.close();
  };
  signal.addEventListener("abort", leave);
  return { pool, leave };
}
