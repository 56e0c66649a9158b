export type { DeadLetterRow } from "./checkpoint/letter-source.ts";
export {
  type AvroOptions,
  avro,
  jsonSchema,
  protobuf,
  type RegistryFormatOptions,
  type RegistryOptions,
} from "./clients/registry/formats.ts";
export type { StepExtension } from "./dashboard/extension.ts";
export type { Batch, Column } from "./data/batch.ts";
export { type Conflict, type ErrorKind, OnceflowError, type Refusal } from "./data/errors.ts";
export { type TombstoneOptions, withTombstones } from "./data/formats/changes/tombstones.ts";
export { connectJson } from "./data/formats/connect/connect.ts";
export { type CsvOptions, csv } from "./data/formats/csv/csv.ts";
export { type DebeziumOptions, debezium } from "./data/formats/debezium/debezium.ts";
export type { Decoded, Format, Records } from "./data/formats/format.ts";
export { json } from "./data/formats/json/json.ts";
export { parquet } from "./data/formats/parquet/parquet.ts";
export { bytes, type RawOptions, text } from "./data/formats/raw/raw.ts";
export { widen } from "./data/infer.ts";
export type { RowOf, Shape } from "./data/t.ts";
export { type Infer, type Type, t } from "./data/t.ts";
export { fromDate, fromIso, toDate, toIso } from "./data/time.ts";
export type { DataType, Field, Schema, ValueOptions } from "./data/types.ts";
export { dryRun, type Preview } from "./load/dry-run.ts";
export { load } from "./load/load.ts";
export type { LoadOptions, TableSettings } from "./load/options.ts";
export type { Aggregate } from "./operators/aggregates/aggregate.ts";
export { count, countDistinct } from "./operators/aggregates/count.ts";
export { type AggregatorOptions, aggregator } from "./operators/aggregates/custom.ts";
export { max, min } from "./operators/aggregates/extreme.ts";
export { first, last } from "./operators/aggregates/first-last.ts";
export { maxRows } from "./operators/aggregates/max-rows.ts";
export { avg, sum } from "./operators/aggregates/sum.ts";
export { top } from "./operators/aggregates/top.ts";
export type { DeriveOptions } from "./operators/derive.ts";
export type { EventTimeOptions } from "./operators/event-time.ts";
export type { ExplodeOptions } from "./operators/explode.ts";
export {
  type ListState,
  listState,
  type MapState,
  mapState,
  type ValueState,
  valueState,
} from "./operators/process-state.ts";
export type { ProcessContext } from "./operators/process-step.ts";
export type { LookupOptions } from "./operators/service.ts";
export type { SortBy } from "./operators/sort/sort.ts";
export type { StepOptions } from "./operators/user-code.ts";
export { session, sliding, tumbling, type Windows } from "./operators/windows.ts";
export { type ExplainOptions, explain } from "./plan/explain.ts";
export type { KeyedStream, WindowedStream } from "./plan/keyed-stream.ts";
export type { DeclaredPipeline, Sources } from "./plan/pipeline.ts";
export { pipeline } from "./plan/pipeline.ts";
export type { Pipeline } from "./plan/plan.ts";
export type { Stream } from "./plan/stream.ts";
export { type Rest, type Subflow, subflow } from "./plan/subflow.ts";
export * from "./plugins.ts";
export {
  type DeadLetterOptions,
  deadLetters,
  discardDeadLetters,
  exportDeadLetters,
  type Replay,
  type ReplayOptions,
  replayDeadLetters,
  type StoredDeadLetter,
} from "./runtime/dead-letters.ts";
export type { Outcome, Phase, RunEvent } from "./runtime/events.ts";
export { readDeadLetters } from "./runtime/letter-files.ts";
export type { Program, RunOptions } from "./runtime/options.ts";
export type { Condition } from "./runtime/probes/condition.ts";
export { Debugger } from "./runtime/probes/debugger.ts";
export type { Breakpoint, Passage, Stop } from "./runtime/probes/orders.ts";
export { type Rewind, type RewindOptions, rewind } from "./runtime/rewind.ts";
export { reset, reshard, resolve, run, type Status, status } from "./shards/front.ts";
export { type DuckDb, type DuckDbOptions, duckdb } from "./sinks/duckdb/duckdb.ts";
export { type Folder, folder } from "./sinks/files/files.ts";
export type { JsonlOptions, ParquetOptions } from "./sinks/files/options.ts";
export { http } from "./sinks/http/http.ts";
export type { HttpOptions, StatusKind } from "./sinks/http/options.ts";
export { type KafkaSink, type KafkaSinkOptions, kafkaSink, type TopicOptions } from "./sinks/kafka/kafka.ts";
export { describeTable } from "./sinks/postgres/describe.ts";
export { postgres } from "./sinks/postgres/postgres.ts";
export { file } from "./sources/file/file.ts";
export type { KafkaConnection, KafkaMetadata, KafkaOptions, KafkaPosition, KafkaSasl } from "./sources/kafka/kafka.ts";
export { kafka } from "./sources/kafka/kafka.ts";
export type { StartAt } from "./sources/kafka/start-at.ts";
export { type PostgresSourceOptions, postgresSource } from "./sources/postgres/postgres.ts";
export * from "./staged/api.ts";
export { type Observation, type ObserveOptions, observe } from "./telemetry/observe.ts";
export * from "./workflow/api.ts";
