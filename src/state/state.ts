/** Keys hash to this many groups, and groups are dealt to workers. Stored state depends on it. */
export const KEY_GROUPS = 128;

export function workerOf(group: number, workers: number): number {
  return group % workers;
}

/** What changed in one key group since the last barrier or, if `full`, all that it holds. */
export interface Delta {
  readonly group: number;
  readonly full: boolean;
  /** Owns its buffer, which is transferred. The engine adds a version and a checksum. */
  readonly bytes: Uint8Array;
}

export interface StateOptions {
  /** A folder of this worker's own for what exceeds the budget. It need not exist, and is deleted at each start. */
  readonly spillFolder: string;
  /** For all steps of this worker together. */
  readonly memoryBytes: number;
  /** In shared memory, how many runs now divide `memoryBytes` between them. It changes as shards come and go. */
  readonly sharers?: Int32Array;
}

/** The runtime's view of one step's state in one worker. It awaits each call, and calls between batches only. */
export interface Checkpointed {
  /** Applies a stored delta, before any row. Each group's come oldest first. */
  restore(delta: Delta): Promise<void>;
  /** Called at each barrier. Empty if nothing changed. */
  snapshot(): Promise<Delta[]>;
}
