import { isDeposit } from "../checkpoint/deposit.ts";
import { unseal } from "../checkpoint/seal.ts";
import { invariant } from "../data/errors.ts";
import type { Operator } from "../operators/operator.ts";
import { inputSchema, type Plan, type PlanNode } from "../plan/plan.ts";
import type { Segment } from "../sinks/ledger.ts";
import type { Piece } from "../sources/source.ts";
import type { KeyedState } from "../state/keyed-state.ts";
import { workerOf } from "../state/state.ts";
import { StateStore } from "../state/state-store.ts";
import type { Clock } from "./clock.ts";
import { type DecodeHost, decodeOperator } from "./decode.ts";
import { encodeOperator } from "./encode.ts";
import type { DealtTurn, FromWorker, Output, Seat, Setup, TurnReport } from "./messages.ts";
import { Credit } from "./outlet.ts";
import type { Observer } from "./probes/observer.ts";
import type { ObserveSetup } from "./probes/orders.ts";
import { bypassed, GatedStep, takingRows } from "./reentry.ts";
import { clocked, floorOf, rereading } from "./reread.ts";
import type { Step, StepHost } from "./step.ts";
import { type Placement, placementsOf } from "./topology.ts";
import { Wiring } from "./wiring.ts";

export interface GraphHost extends Pick<StepHost, "signal" | "await"> {
  readonly seat: Seat;
  post(message: FromWorker, transfer?: readonly ArrayBuffer[]): void;
}

interface OpenTurn {
  readonly turn: DealtTurn;
  readonly report: TurnReport;
  piece: Piece | undefined;
  /** The steps that have not ended it. */
  left: number;
}

/** Stands in for a step that runs in another worker only. Its watermark holds nothing back. */
const ELSEWHERE: Operator = { push: () => undefined, watermark: () => Infinity };

/** One worker's copy of the plan's steps. */
export class Graph {
  readonly wiring: Wiring;
  observer: Observer | undefined;
  readonly #plan: Plan;
  readonly #setup: Setup;
  readonly #host: GraphHost;
  readonly #placements: Placement[];
  readonly #store: StateStore;
  readonly #states = new Map<string, KeyedState>();
  readonly #sinkCredits = new Map<number, Credit>();
  readonly #turns = new Map<number, OpenTurn>();
  readonly #steps: Step[];
  #started: Promise<void> | undefined;

  constructor(plan: Plan, setup: Setup, host: GraphHost) {
    const { index: self, peers } = host.seat;
    this.#plan = plan;
    this.#setup = setup;
    this.#host = host;
    this.#placements = placementsOf(plan);
    this.#store = new StateStore(setup.state);
    this.wiring = new Wiring(plan, this.#placements, {
      self,
      workers: peers.length,
      bufferBytes: setup.bufferBytes,
      post: (worker, message, transfer) => peers[worker]?.postMessage(message, transfer),
    });
    this.#steps = plan.nodes.map((node, index) => this.#stepOf(node, index));
  }

  restore({ step, group, full, bytes }: Segment): Promise<void> {
    if (isDeposit(step) || this.#plan.script?.standIns.has(step)) return Promise.resolve();
    const state = this.#states.get(step);
    invariant(state, `state is stored for ${step}, which the pipeline does not have`);
    return state.restore({ group, full, bytes: unseal(bytes, `The state of ${step}`) });
  }

  async observe(setup: ObserveSetup, clock: Clock): Promise<void> {
    const { Observer } = await import("./probes/observer.ts");
    this.observer = new Observer(this.#plan, setup, {
      worker: this.#host.seat.index,
      clock,
      inputCredit: (node, input) => this.wiring.creditOf(node, input),
      sinkCredit: (node) => this.#sinkCredits.get(node),
      post: (message) => this.#host.post({ kind: "observed", message }),
    });
    for (const step of this.#steps) step.halt = this.observer.halt;
  }

  /** Creates the operators, once, after the state has been restored. */
  start(): Promise<void> {
    this.#started ??= Promise.all(
      this.#steps.map(async (step, index) =>
        step.attach(rereading(await this.#operatorOf(step, index), step, this.#plan, index, this.#setup.rewound)),
      ),
    ).then(() => undefined);
    return this.#started;
  }

  deal(turn: DealtTurn, piece: Piece | undefined): void {
    const report = { refusals: [], letters: [], segments: [], clocks: [] };
    this.#turns.set(turn.number, { turn, piece, report, left: this.#steps.length });
  }

  refund(node: number, bytes: number): void {
    this.#sinkCredits.get(node)?.refund(bytes);
  }

  /** The step to run next. Downstream comes first, so that rows leave while they are still in the cache. */
  next(): Step | undefined {
    const runnable = this.#steps.findLast((step) => step.runnable);
    return this.observer ? this.observer.next(runnable) : runnable;
  }

  close(): Promise<void> {
    return this.#store.close();
  }

  #stepOf(node: PlanNode, index: number): Step {
    const outlets = this.wiring.outlets[index];
    const credits = outlets.flat().map((outlet) => outlet.credit);
    if (node.kind === "sink") {
      credits.push(new Credit(this.#setup.bufferBytes));
      this.#sinkCredits.set(index, credits[0]);
    }
    const stateful = node.kind === "operator" && node.signature !== undefined;
    if (stateful && !this.#plan.script?.standIns.has(node.id)) this.#states.set(node.id, this.#store.state(node.id));
    return new GatedStep(
      {
        id: node.id,
        blames: (node.kind === "operator" && node.step) || node.id,
        place: node.kind === "source" ? undefined : node.place,
        input: node.kind === "source" ? [] : inputSchema(this.#plan, node),
        outputs: node.kind === "sink" ? [] : node.outputs,
        sources: this.#placements[index].sources,
        inbox: this.wiring.inboxes[index],
        outlets,
        credits,
        state: this.#states.get(node.id),
      },
      { ...this.#host, turn: (number) => this.#turns.get(number), ended: (turn) => this.#ended(turn) },
      { index, consumers: this.wiring.consumers, floor: floorOf(node, this.#setup.rewound) },
    );
  }

  async #operatorOf(step: Step, index: number): Promise<Operator> {
    const node = this.#plan.nodes[index];
    const { seat, post } = this.#host;
    const send = (output: Output, transfer?: readonly ArrayBuffer[]) =>
      post({ kind: "output", turn: step.turn.number, output }, transfer);
    const host: DecodeHost = {
      send,
      replaying: () => !!step.turn.replay,
      // A letter that cannot be decoded keeps its step, or it would next go to the other branches too.
      refuseRecord: (record, reason) =>
        step.report.refusals.push({ step: step.turn.replay?.step ?? node.id, record, reason }),
      takePiece: () => {
        const open = this.#turns.get(step.turn.number) as OpenTurn;
        if (node.kind === "source" && open.turn.source !== node.source.id) return undefined;
        const { piece } = open;
        open.piece = undefined;
        return piece;
      },
    };
    const probed = (operator: Operator) => this.observer?.probed(operator, step, index) ?? operator;
    const standIn = this.#plan.script?.standIns.get(node.id);
    if (standIn) return probed(await standIn(step, host));
    if (node.kind === "source") return probed(await decodeOperator(node.source, node.outputs[0], step, host));
    if (node.kind === "operator") {
      if (this.#placements[index].single && seat.index !== workerOf(0, seat.peers.length)) return ELSEWHERE;
      const made = probed(node.create(step));
      const sifting = node.sifts ? bypassed(made, step, index) : made;
      const operator = node.time === undefined ? sifting : clocked(made, step, node.id, node.time);
      return node.place === undefined ? operator : takingRows(operator, step, index, host);
    }
    const credit = this.#sinkCredits.get(index) as Credit;
    const encode = await encodeOperator(node, this.#setup.sinks[index], step, { index, credit, send });
    return takingRows(probed(encode), step, index, host);
  }

  #ended({ number }: DealtTurn): void {
    const open = this.#turns.get(number) as OpenTurn;
    if (--open.left > 0) return;
    this.#turns.delete(number);
    open.report.evicted = this.#store.evictedBytes;
    const transfer = open.report.segments.map((segment) => segment.bytes.buffer as ArrayBuffer);
    this.#host.post({ kind: "mark", turn: number, report: open.report }, transfer);
  }
}
