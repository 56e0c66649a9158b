export * from "./chaos/index.ts";
export * from "./conformance/index.ts";
export { type Answer, HttpReceiver, type Received } from "./http-receiver.ts";
export { runInMemory } from "./in-memory.ts";
export { type MemoryContents, MemorySink, type MemorySinkOptions } from "./memory-sink.ts";
export { MemorySource, type MemorySourceOptions } from "./memory-source.ts";
export { type SimulationOptions, type SimulationReport, simulate } from "./simulation/simulate.ts";
export type { Output } from "./stage.ts";
