export const LOADS = ["append", "append-key", "upsert", "wide", "zstd", "avro"] as const;
export const QUERIES = ["q0", "q1", "q2", "q3", "q4", "q5", "q7", "q8"] as const;
export const RECOVERIES = ["recovery", "recovery-state"] as const;

/** The parts of the comparison with Flink, each of which can be run alone. */
export const PARTS = [...LOADS, ...QUERIES, ...RECOVERIES, "latency"] as const;
