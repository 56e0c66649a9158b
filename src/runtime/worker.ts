import { classify, OnceflowError } from "../data/errors.ts";
import type { Pipeline, Plan } from "../plan/plan.ts";
import type { Clock } from "./clock.ts";
import { Graph } from "./graph.ts";
import type { FromWorker, Planning, Port, Seat, Setup, ToWorker } from "./messages.ts";
import { planOf } from "./program.ts";
import { outlineOf } from "./topology.ts";

/** How long steps may run, in milliseconds, before waiting messages are let in. */
const SLICE = 2;

/** A worker's message loop and scheduler, the same in a thread of its own and in the caller's. */
export class WorkerLoop {
  readonly #pipeline: Promise<Pipeline>;
  readonly #port: Port<FromWorker, ToWorker>;
  readonly #seat: Seat;
  readonly #clock: Clock;
  readonly #ended = new AbortController();
  #plan: Plan | undefined;
  #graph: Graph | undefined;
  /** Messages from the main thread are handled in order, though some take time. */
  #handled: Promise<unknown>;
  #scheduled = false;

  constructor(pipeline: Promise<Pipeline>, port: Port<FromWorker, ToWorker>, seat: Seat, clock: Clock) {
    this.#pipeline = pipeline;
    this.#port = port;
    this.#seat = seat;
    this.#clock = clock;
    this.#handled = pipeline.catch(this.#fail);
    port.on("message", (message) => {
      this.#handled = this.#handled.then(() => this.#handle(message)).catch(this.#fail);
    });
    for (const [sender, peer] of seat.peers.entries()) {
      // No turn is dealt before every worker is ready, so the graph is there.
      peer?.on("message", (message) => this.#guarded(() => this.#graph?.wiring.receive(sender, message)));
    }
  }

  async close(): Promise<void> {
    this.#ended.abort();
    await this.#handled;
    await this.#graph?.close();
  }

  async #handle(message: ToWorker): Promise<void> {
    if (this.#ended.signal.aborted) return;
    const graph = this.#graph as Graph;
    if (message.kind === "turn") {
      await graph.start();
      this.#guarded(() => graph.deal(message.turn, message.piece));
    } else if (message.kind === "credit") {
      this.#guarded(() => graph.refund(message.node, message.bytes));
    } else if (message.kind === "observe") {
      await graph.observe(message.setup, this.#clock);
    } else if (message.kind === "order") {
      this.#guarded(() => graph.observer?.obey(message.order));
    } else if (message.kind === "plan") {
      this.#plan = await this.#planned(message);
    } else {
      if (message.kind === "setup") this.#build(message);
      else for (const segment of message.segments) await graph.restore(segment);
      this.#port.postMessage({ kind: "ready" });
    }
  }

  async #planned({ params, planOptions, outline }: Planning): Promise<Plan> {
    const plan = planOf(await this.#pipeline, params, planOptions);
    if (outlineOf(plan) !== outline) {
      const advice =
        "The pipeline's code must not change during a run, nor build its steps from the clock or at random.";
      throw new OnceflowError("usage", "PLAN_DIFFERS", `A worker built another plan than the main thread. ${advice}`);
    }
    // Their codecs load while the main thread claims the ledger, and not while the first records wait.
    await Promise.all(plan.nodes.map((node) => node.kind === "source" && node.source.unpacker()));
    return plan;
  }

  #build(setup: Setup): void {
    this.#graph = new Graph(this.#plan as Plan, setup, {
      seat: this.#seat,
      signal: this.#ended.signal,
      post: (message, transfer) => this.#port.postMessage(message, transfer),
      await: (promise, then) => void promise.then(() => this.#guarded(then), this.#fail),
    });
  }

  /** Makes a change that may let a step run. */
  #guarded(change: () => void): void {
    if (this.#ended.signal.aborted) return;
    try {
      change();
      if (this.#scheduled || !this.#graph?.next()) return;
      this.#scheduled = true;
      this.#clock.soon(() => {
        this.#scheduled = false;
        this.#guarded(this.#runSteps);
      });
    } catch (error) {
      this.#fail(error);
    }
  }

  readonly #runSteps = (): void => {
    const until = this.#clock.elapsed() + SLICE;
    for (let step = this.#graph?.next(); step; step = this.#graph?.next()) {
      step.run();
      if (this.#clock.elapsed() >= until) return;
    }
  };

  readonly #fail = (thrown: unknown): void => {
    if (this.#ended.signal.aborted) return;
    this.#ended.abort();
    const { kind, code, message, cause } = classify(thrown);
    // Only the words cross over, since a cause can hold what cannot be cloned.
    const copy = cause instanceof Error ? Object.assign(new Error(cause.message), { stack: cause.stack }) : undefined;
    this.#port.postMessage({ kind: "failed", error: { kind, code, message }, cause: copy });
  };
}
