import { crc32 } from "node:zlib";
import { OnceflowError } from "../data/errors.ts";
import { FORMAT, requireFormat } from "../data/stored.ts";

const HEADER = 5;

/** Puts a CRC-32 (little-endian) and the format's version in front of bytes that will be stored. */
export function seal(...parts: Uint8Array[]): Uint8Array {
  const sealed = new Uint8Array(parts.reduce((sum, part) => sum + part.length, HEADER));
  sealed[4] = FORMAT;
  let at = HEADER;
  for (const part of parts) {
    sealed.set(part, at);
    at += part.length;
  }
  new DataView(sealed.buffer).setUint32(0, crc32(sealed.subarray(4)), true);
  return sealed;
}

/** What `seal` would put in front of these bytes, for those that are too many to copy. */
export function sealOf(bytes: Uint8Array): Uint8Array {
  const header = seal();
  new DataView(header.buffer).setUint32(0, crc32(bytes, checksumOf(header)), true);
  return header;
}

export function checksumOf(sealed: Uint8Array): number {
  return sealed.length < HEADER ? -1 : new DataView(sealed.buffer, sealed.byteOffset).getUint32(0, true);
}

export function damaged(what: string): OnceflowError {
  const advice = 'Restore the lead database from a backup, or start over with "onceflow reset".';
  return new OnceflowError("fatal", "STORED_DATA_DAMAGED", `${what} is damaged. ${advice}`);
}

/** `what` starts a sentence, such as "The outbox". */
export function unseal(sealed: Uint8Array, what: string): Uint8Array {
  if (checksumOf(sealed) !== crc32(sealed.subarray(4))) throw damaged(what);
  requireFormat(sealed[4], what);
  return sealed.subarray(HEADER);
}

export const sealJson = (value: object) => seal(Buffer.from(JSON.stringify(value)));

export function unsealJson<Value>(sealed: Uint8Array, what: string): Value {
  return JSON.parse(new TextDecoder().decode(unseal(sealed, what)));
}
