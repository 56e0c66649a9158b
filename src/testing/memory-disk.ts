import type { Disk, Write } from "../checkpoint/disk.ts";

/** A state folder in memory. */
export class MemoryDisk implements Disk {
  readonly scratch: string;
  /** What a process sees. */
  files = new Map<string, Uint8Array>();
  /** What would be left after a power cut. */
  synced = this.files;

  constructor(scratch: string) {
    this.scratch = scratch;
  }

  async get(key: string): Promise<Uint8Array | undefined> {
    return this.files.get(key);
  }

  async *entries(prefix: string): AsyncIterable<readonly [string, Uint8Array]> {
    const { files } = this;
    const keys = [...files.keys()].filter((key) => key.startsWith(prefix));
    for (const key of keys.sort()) yield [key, files.get(key) as Uint8Array];
  }

  /** Makes a new map, so that an old `files` is a backup. */
  async write(batch: Write[], sync: boolean): Promise<void> {
    this.files = new Map(this.files);
    for (const write of batch) {
      if (write.type === "put") this.files.set(write.key, write.value);
      else this.files.delete(write.key);
    }
    if (sync) this.synced = this.files;
  }

  async wipe(): Promise<void> {
    this.files = this.synced = new Map();
  }

  async close(): Promise<void> {}
}
