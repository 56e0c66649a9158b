import { decompress, init } from "@bokuweb/zstd-wasm";
import { messageOf } from "./errors.ts";

// It cannot start synchronously, so it cannot wait for the first bytes that need it. And it must start only once.
await init();

export { compress } from "@bokuweb/zstd-wasm";

/** The expanded size that a frame declares, if it is large. The library would allocate whatever it says. */
function declaredSize(frame: Buffer): number {
  const flags = frame.readUInt8(4);
  const at = (flags & 0x20 ? 5 : 6) + [0, 1, 2, 4][flags & 3];
  if (flags >> 6 === 2) return frame.readUInt32LE(at);
  return flags >> 6 === 3 ? Number(frame.readBigUInt64LE(at)) : 0;
}

/** The library passes zstd's error codes on in its messages only. This one is `dstSize_tooSmall`. */
const NO_ROOM = / -70$/;

/** Undefined if the result would be past the limit. */
export function expand(frame: Buffer, limit: number): Uint8Array | undefined {
  if (declaredSize(frame) > limit) return undefined;
  try {
    // Only the pages that get written are real memory.
    return decompress(frame, { defaultHeapSize: limit });
  } catch (error) {
    if (NO_ROOM.test(messageOf(error))) return undefined;
    throw error;
  }
}
