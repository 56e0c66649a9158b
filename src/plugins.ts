// What a connector that lives outside Onceflow is written with.
export { RetryLater } from "./clients/calls.ts";
export { retryAfter } from "./clients/http/retry-after.ts";
export { CHANGE, DELETE, TRUNCATE, UPSERT } from "./data/change.ts";
export { jsonItems, jsonText } from "./data/formats/json/items.ts";
export { batchJson, rowJson } from "./data/render.ts";
export type { Json } from "./data/types.ts";
export { batchOf, rowsOf } from "./data/values.ts";
export { type IdempotentSink, idempotentSink } from "./sinks/idempotent/idempotent.ts";
export type { Change, IdempotentSinkOptions, IdempotentTable, WriteContext } from "./sinks/idempotent/options.ts";
export * from "./sinks/ledger.ts";
export type * from "./sinks/sink.ts";
export type * from "./sinks/tables.ts";
export { type Page, type PollingOptions, pollingSource } from "./sources/polling.ts";
export { type Packed, packRecords, unpackRecords } from "./sources/records.ts";
export type * from "./sources/source.ts";
