export { type MemoryContents, MemorySink, type MemorySinkOptions } from "./memory-sink.ts";
export { MemorySource, type MemorySourceOptions } from "./memory-source.ts";
