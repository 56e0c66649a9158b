import { readFile, rename, rm, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { syncFolder } from "../data/durable.ts";
import { makeFolder } from "../data/folders.ts";
import { rethrowTooNew } from "../data/stored.ts";
import type { Checkpoint, Ledger } from "../sinks/ledger.ts";
import type { Held, WriteRefusal } from "../sinks/sink.ts";
import { FloodGuard } from "./flood.ts";
import { pipelineFolder } from "./folder.ts";
import { failure } from "./level-disk.ts";
import { sealJson, unsealJson } from "./seal.ts";

interface Note {
  readonly id: string;
  readonly decidedAt: number;
  /** Both are set once all rows were sent. The steps show whether this is still the sink that they were sent to. */
  readonly steps?: readonly string[];
  readonly refused?: readonly WriteRefusal[];
}

export interface ReceiptOptions {
  readonly state: string;
  readonly pipeline: string;
  readonly shard: number;
  readonly kind: string;
  /** Its place among the pipeline's idempotent sinks. */
  readonly index: number;
  /** The ids of its `to` steps. */
  readonly steps: readonly string[];
  readonly ledger: Ledger;
  readonly maxRejected: number;
}

/**
 * The state folder's note of the last checkpoint that an idempotent sink was sent. Decision times only rise, so a note
 * that is later than the ledger shows a lead that went back. One that is lost, damaged or stale only costs a replay.
 * It is a file of its own, since the local snapshot is wiped whenever it differs from the ledger.
 */
export class Receipt {
  readonly #options: ReceiptOptions;
  readonly #path: string;
  readonly #flood: FloodGuard;

  constructor(options: ReceiptOptions) {
    const { state, pipeline, shard, index, maxRejected } = options;
    this.#options = options;
    this.#path = join(pipelineFolder(state, pipeline), `sent-${shard}-${index}`);
    this.#flood = new FloodGuard(maxRejected);
  }

  /** What `holds` would say. */
  async held(): Promise<Held> {
    // In this order, since beside a running copy a later note would look like a ledger that went back.
    const note = await this.#read();
    const { checkpoint, decidedAt = 0 } = (await this.#options.ledger.read()) ?? {};
    if (note && note.decidedAt > decidedAt) return { id: note.id };
    const sent = note && note.id === checkpoint?.id && isDeepStrictEqual(note.steps, this.#options.steps);
    return sent ? note : { id: checkpoint?.parent };
  }

  /** `sizes` counts the rows of each write. A flood of refusals leaves the checkpoint in the outbox. */
  async record(
    { id }: Checkpoint,
    decidedAt: number,
    sizes: readonly number[],
    send: () => Promise<readonly WriteRefusal[]>,
  ): Promise<readonly WriteRefusal[]> {
    await this.#write({ id, decidedAt });
    const refused = await send();
    const byWrite = sizes.map((): [number, string][] => []);
    for (const { write, row, reason } of refused) byWrite[write].push([row, reason]);
    for (const [write, rows] of sizes.entries()) {
      const reasons = byWrite[write].sort(([a], [b]) => a - b);
      this.#flood.observe(`the ${this.#options.kind} sink`, rows, reasons);
    }
    await this.#write({ id, decidedAt, steps: this.#options.steps, refused });
    return refused;
  }

  /** Has the next start send the last checkpoint again, refused rows included. */
  async retract(): Promise<void> {
    const note = await this.#read();
    if (note) await this.#write({ id: note.id, decidedAt: note.decidedAt });
  }

  /** Accepts the ledger as it is. */
  forget(): Promise<void> {
    return rm(this.#path, { force: true }).catch(this.#fail);
  }

  async #read(): Promise<Note | undefined> {
    const sealed = await readFile(this.#path).catch((error) =>
      error.code === "ENOENT" ? undefined : this.#fail(error),
    );
    try {
      return sealed && unsealJson<Note>(sealed, `The note ${this.#path}`);
    } catch (error) {
      rethrowTooNew(error);
      return undefined;
    }
  }

  async #write(note: Note): Promise<void> {
    const folder = dirname(this.#path);
    const draft = `${this.#path}.new`;
    try {
      await makeFolder(folder, 0o700);
      await writeFile(draft, sealJson(note), { flush: true });
      await rename(draft, this.#path);
      await syncFolder(folder);
    } catch (error) {
      this.#fail(error);
    }
  }

  readonly #fail = (error: unknown): never => {
    throw failure(this.#options.state, error);
  };
}
