import type {} from "./sink.ts";

declare module "./sink.ts" {
  interface Sink<Chunk, Recipe> {
    /**
     * The run's defaults, for a sink that does better with fewer, larger checkpoints. The largest of all sinks' counts,
     * and what the user sets comes first.
     */
    readonly prefers?: { readonly checkpointEvery?: number; readonly checkpointBytes?: number };
    /** Only its encoder refuses rows, so the records behind a chunk need not be kept until the checkpoint is decided. */
    readonly takesAllEncoded?: boolean;
  }
  interface Encoded<Chunk> {
    /** The bytes that the chunk costs beside its buffers, if they are worth counting towards the checkpoint's size. */
    readonly overhead?: number;
  }
}
