import { join } from "node:path";
import { OnceflowError } from "../data/errors.ts";
import type { Segment } from "../sinks/ledger.ts";
import type { Piece } from "../sources/source.ts";
import { workerOf } from "../state/state.ts";
import type { Environment, WorkerHandle } from "./environment.ts";
import type { DealtTurn, FromWorker, Planning, Setup } from "./messages.ts";
import type { Program } from "./options.ts";
import type { FromObserver } from "./probes/orders.ts";

export type TurnMessage = Extract<FromWorker, { turn: number }>;

/** The workers take in this many bytes of state while as many more are read. */
const RESTORE_WINDOW = 4 << 20;

/** The main thread's side of the workers of one attempt. */
export class Pool {
  readonly handles: readonly WorkerHandle[];
  /** Called with what workers send during turns. */
  onMessage: (worker: number, message: TurnMessage) => void = () => undefined;
  onObserved: (worker: number, message: FromObserver) => void = () => undefined;
  #unanswered = 0;
  #waiter: { resolve(): void; reject(error: unknown): void } | undefined;
  #failure: OnceflowError | undefined;
  /** Until the state is restored, a failure is thrown to the caller, who may know a way round it. */
  #fail: ((error: OnceflowError) => void) | undefined;

  constructor(environment: Environment, program: Program, count: number) {
    this.handles = environment.spawn(program, count, (error) => this.#failed(error));
    for (const [worker, { port }] of this.handles.entries()) {
      port.on("message", (message) => {
        if (message.kind === "ready") {
          if (--this.#unanswered === 0) this.#waiter?.resolve();
        } else if (message.kind === "failed") {
          const { kind, code, message: text } = message.error;
          this.#failed(new OnceflowError(kind, code, text, { cause: message.cause }));
        } else if (message.kind === "observed") this.onObserved(worker, message.message);
        else this.onMessage(worker, message);
      });
    }
  }

  /** Comes first. If it fails, `setUp` does. */
  plan(planning: Planning): void {
    for (const { port } of this.handles) port.postMessage({ kind: "plan", ...planning });
  }

  /** `setup.state` is for all workers together, and each gets its share. */
  setUp(setup: Setup): Promise<void> {
    const memoryBytes = Math.ceil(setup.state.memoryBytes / this.handles.length);
    for (const [worker, { port }] of this.handles.entries()) {
      const state = { ...setup.state, memoryBytes, spillFolder: join(setup.state.spillFolder, String(worker)) };
      this.#unanswered++;
      port.postMessage({ kind: "setup", ...setup, state });
    }
    return this.#answered();
  }

  /** The steps in `whole` have all their key groups in one worker. */
  async restore(segments: AsyncIterable<Segment>, whole: readonly string[]): Promise<void> {
    let parcels = this.handles.map((): Segment[] => []);
    let bytes = 0;
    const send = async () => {
      await this.#answered();
      for (const [worker, { port }] of this.handles.entries()) {
        this.#unanswered++;
        const transfer = parcels[worker].map((segment) => segment.bytes.buffer as ArrayBuffer);
        port.postMessage({ kind: "restore", segments: parcels[worker] }, transfer);
      }
      [parcels, bytes] = [this.handles.map(() => []), 0];
    };
    for await (const segment of segments) {
      const worker = workerOf(whole.includes(segment.step) ? 0 : segment.group, this.handles.length);
      // A copy of its own, since the bytes may be a view of a buffer that is in use.
      parcels[worker].push({ ...segment, bytes: new Uint8Array(segment.bytes) });
      bytes += segment.bytes.length + 1024;
      if (bytes >= RESTORE_WINDOW) await send();
    }
    if (bytes > 0) await send();
    await this.#answered();
  }

  /** From now on failures go to `fail`. */
  watch(fail: (error: OnceflowError) => void): void {
    this.#fail = fail;
    if (this.#failure) fail(this.#failure);
  }

  deal(turn: DealtTurn, piece: Piece | undefined): void {
    for (const [worker, { port }] of this.handles.entries()) {
      if (piece && worker === turn.owner)
        port.postMessage({ kind: "turn", turn, piece }, [piece.bytes.buffer as ArrayBuffer]);
      else port.postMessage({ kind: "turn", turn });
    }
  }

  refund(worker: number, node: number, bytes: number): void {
    this.handles[worker].port.postMessage({ kind: "credit", node, bytes });
  }

  async close(): Promise<void> {
    await Promise.all(this.handles.map((handle) => handle.kill()));
  }

  #answered(): Promise<void> {
    return new Promise((resolve, reject) => {
      if (this.#failure) reject(this.#failure);
      else if (this.#unanswered === 0) resolve();
      else this.#waiter = { resolve, reject };
    });
  }

  #failed(error: OnceflowError): void {
    this.#failure ??= error;
    this.#waiter?.reject(this.#failure);
    this.#fail?.(this.#failure);
  }
}
