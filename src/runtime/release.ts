import { MessageChannel } from "node:worker_threads";

const { port1: nowhere } = new MessageChannel();
nowhere.close();

/**
 * Frees buffers now, by sending them to a closed port. Ones that lived through a checkpoint would
 * otherwise wait for a full garbage collection, and double the memory in use.
 */
export function release(buffers: readonly ArrayBuffer[]): void {
  nowhere.postMessage(null, buffers);
}
