import type { Ledger, Segment } from "../ledger.ts";

/** `$1` is the pipeline, and `$2` the shard. */
export const OURS = "pipeline = $1 AND shard = $2";

/** What PostgreSQL and DuckDB read of a ledger in the same way. */
export abstract class SqlLedger {
  abstract readonly letters: { summary: Ledger["deadLetters"] };

  /** Reads a table's rows from one snapshot, about `PAGE_BYTES` at a time. */
  protected abstract pages<Row>(snapshot: string, table: string, columns: string, order: string): AsyncIterable<Row>;

  async *segments(snapshot: string): AsyncIterable<Segment> {
    const columns = `step, key_group AS "group", epoch, whole AS "full", bytes`;
    for await (const row of this.pages<Segment>(snapshot, "segments", columns, "epoch, step, key_group"))
      yield { ...row, epoch: Number(row.epoch), bytes: new Uint8Array(row.bytes) };
  }

  async *outbox(snapshot: string): AsyncIterable<Uint8Array> {
    for await (const { bytes } of this.pages<{ bytes: Uint8Array }>(snapshot, "outbox", "bytes", "part"))
      yield new Uint8Array(bytes);
  }

  deadLetters(): ReturnType<Ledger["deadLetters"]> {
    return this.letters.summary();
  }
}
