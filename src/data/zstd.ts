import { init } from "@bokuweb/zstd-wasm";

// It cannot start synchronously, so it cannot wait for the first bytes that need it. And it must start only once.
await init();

export { compress, decompress } from "@bokuweb/zstd-wasm";
