import { crc32c } from "@node-rs/crc32";
import { HEADER, Malformed } from "./batch.ts";

/** Checks the batch that lies from `start` up to `end`. */
export function verifyChecksum(bytes: Uint8Array, view: DataView, start: number, end: number): void {
  if (crc32c(bytes.subarray(start + HEADER.attributes, end)) !== view.getUint32(start + HEADER.crc)) {
    throw new Malformed("its checksum does not match");
  }
}
