/** LevelDB maps each open file, and mapped pages count as the process's memory. It takes no limit below 74. */
export const LEVEL_OPTIONS = { compression: false, maxOpenFiles: 74 };

export type Write =
  | { readonly type: "put"; readonly key: string; readonly value: Uint8Array }
  | { readonly type: "del"; readonly key: string };

/** An ordered key-value store with atomic batches. Its failures are passing errors. */
export interface Disk {
  /** A folder that only this store's holder uses. It does not exist at first. */
  readonly scratch: string;
  get(key: string): Promise<Uint8Array | undefined>;
  entries(prefix: string): AsyncIterable<readonly [string, Uint8Array]>;
  write(batch: Write[], sync: boolean): Promise<void>;
  /** Leaves it empty, whatever state its files were in. */
  wipe(): Promise<void>;
  close(): Promise<void>;
}
