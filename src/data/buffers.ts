import { MessageChannel } from "node:worker_threads";

/*
 * V8 runs a full garbage collection whenever a thread's buffers have grown by about the size of its heap,
 * which at a million records a second is ten times a second. So large buffers are not left to it.
 */

const { port1: nowhere } = new MessageChannel();
nowhere.close();

/** Spare buffers have a multiple of this size, and smaller ones are not kept. */
const GRAIN = 128 * 1024;
const LARGEST = 16 * GRAIN;
const MOST_SPARE_BYTES = 72 * 1024 * 1024;

const WORTH_RELEASING = 32 * 1024;

const spares: ArrayBuffer[] = [];
let spareBytes = 0;

/** Bytes that are not cleared first, in a buffer of their own that can be transferred. */
export function allocate(size: number): Uint8Array<ArrayBuffer> {
  return new Uint8Array(Buffer.allocUnsafeSlow(size).buffer);
}

/** The same bytes, not copied. */
export const bufferOf = (array: ArrayBufferView): Buffer =>
  Buffer.from(array.buffer, array.byteOffset, array.byteLength);

export const viewOf = (array: ArrayBufferView): DataView =>
  new DataView(array.buffer, array.byteOffset, array.byteLength);

/** As `allocate`, for a piece. The buffer may be longer than the view, and one that `recycle` took back. */
export function allocatePiece(size: number): Uint8Array {
  if (size < GRAIN || size > LARGEST) return allocate(size);
  const rounded = Math.ceil(size / GRAIN) * GRAIN;
  const at = spares.findLastIndex(({ byteLength }) => byteLength === rounded || byteLength === rounded + GRAIN);
  // Sizes have shifted, so a new buffer takes the place of an old one.
  const [spare] = spares.splice(Math.max(0, at), 1);
  spareBytes -= spare?.byteLength ?? 0;
  if (at < 0 && spare) release([spare]);
  return new Uint8Array(at < 0 ? allocate(rounded).buffer : spare, 0, size);
}

/** Frees buffers now, by sending them to a closed port. No I/O may still be using them. */
export function release(buffers: readonly ArrayBuffer[]): void {
  nowhere.postMessage(null, buffers);
}

/** Frees a buffer that has been outgrown or copied, if it is large enough to be worth a message. */
export function discard({ buffer }: ArrayBufferView): void {
  if (buffer.byteLength >= WORTH_RELEASING) release([buffer as ArrayBuffer]);
}

/** Takes back the buffers of pieces that nothing refers to any more. */
export function recycle(buffers: readonly ArrayBuffer[]): void {
  const surplus: ArrayBuffer[] = [];
  for (const buffer of buffers) {
    const size = buffer.byteLength;
    if (size > 0 && size % GRAIN === 0 && size <= LARGEST && spareBytes + size <= MOST_SPARE_BYTES) {
      spares.push(buffer);
      spareBytes += size;
    } else surplus.push(buffer);
  }
  release(surplus);
}

export function releaseSpares(): void {
  release(spares.splice(0));
  spareBytes = 0;
}
