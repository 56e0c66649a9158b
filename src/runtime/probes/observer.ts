import { Halt } from "../../operators/halt.ts";
import type { Operator } from "../../operators/operator.ts";
import { pausing } from "../../operators/output.ts";
import type { Plan } from "../../plan/plan.ts";
import type { Clock } from "../clock.ts";
import type { Credit } from "../outlet.ts";
import type { Step } from "../step.ts";
import { type Chart, chartOf } from "./chart.ts";
import { Meter, type MeterHost } from "./meter.ts";
import type { FromObserver, ObserveSetup, Orders, Stop, ToObserver } from "./orders.ts";
import { Probe, type Warden } from "./probe.ts";
import { rowTexts } from "./show.ts";

interface ObserverHost {
  readonly worker: number;
  readonly clock: Clock;
  /** The credit of one input of a node. */
  inputCredit(node: number, input: number): Credit;
  sinkCredit(node: number): Credit | undefined;
  post(message: FromObserver): void;
}

const ROWS_GIVEN_SHOWN = 20;

/** One worker's side of telemetry and debugging. It is loaded only for a run that is observed. */
export class Observer implements Warden {
  readonly halt: Halt;
  orders: Orders;
  readonly #plan: Plan;
  readonly #chart: Chart;
  readonly #host: ObserverHost;
  readonly #meterHost: MeterHost;
  /** Each writes the level of a credit, or whether a step waits, to its gauge. */
  readonly #levels: (() => void)[];
  #held: { readonly step: Step; readonly id: string } | undefined;
  /** While the held step takes one row: what has come of it so far. */
  #passage: { gave: string[]; refused: string | undefined } | undefined;
  /** The steps whose row has been let go. Another step can be stopped before one of these has run again. */
  readonly #passing = new Set<Step>();
  #reported = false;

  constructor(plan: Plan, { gauges, checkEvery, samples, orders }: ObserveSetup, host: ObserverHost) {
    this.halt = new Halt(gauges.flag, checkEvery);
    this.orders = orders;
    this.#plan = plan;
    this.#chart = chartOf(plan);
    this.#host = host;
    this.#meterHost = {
      gauges,
      clock: host.clock,
      sample: samples ? (step, output, rows) => host.post({ kind: "sample", step, output, rows }) : undefined,
      gave: (step, schema, batch) => {
        const gave = step === this.#held?.id && this.#passage?.gave;
        if (gave) gave.push(...rowTexts(schema, batch, 0, ROWS_GIVEN_SHOWN - gave.length));
      },
      refused: (step, reason) => {
        if (step === this.#held?.id && this.#passage) this.#passage.refused = reason;
      },
    };
    const { steps, edges } = this.#chart;
    const level = (gauge: Float64Array, at: number, credit: Credit | undefined) => {
      const write = () => {
        gauge[at] = (credit as Credit).level;
      };
      return credit ? [write] : [];
    };
    this.#levels = [
      ...steps.flatMap(({ node }, at) => level(gauges.unwritten, at, host.sinkCredit(node))),
      ...edges.flatMap(({ from, to }, at) => {
        const input = at - edges.findIndex((edge) => edge.to === to);
        const { node } = steps[to];
        return steps[from].node === node ? [] : level(gauges.fill, at, host.inputCredit(node, input));
      }),
    ];
  }

  /** A node's operator, counted and able to stop. */
  probed(operator: Operator, step: Step, index: number): Operator {
    const node = this.#plan.nodes[index];
    const first = this.#chart.steps.findIndex((other) => other.node === index);
    const links = (node.kind === "operator" && node.links) || [{ id: node.id, outputs: step.outputs }];
    const meter = new Meter(
      links.map(({ id, outputs }, link) => ({ id, outputs, index: first + link })),
      this.#meterHost,
    );
    step.tap = meter;
    this.#levels.push(() => {
      this.#meterHost.gauges.waiting[first] = Number(step.waiting);
    });
    const probe = new Probe(node, operator, step, meter, this);
    const { push } = pausing((batch) => probe.take(batch));
    return meter.around(operator, push, step, this.#chart.steps[first].stateful);
  }

  /** The step to run next, given the one that would run with no debugger. */
  next(runnable: Step | undefined): Step | undefined {
    for (const write of this.#levels) write();
    const { flag } = this.halt;
    const raised = flag[0];
    if (raised !== 0 && raised < this.orders.round) Atomics.compareExchange(flag, 0, raised, 0);
    // One row more than its credit allows does no harm, and the steps below stand.
    if (this.#held) return this.#passage && !this.#held.step.waiting ? this.#held.step : undefined;
    if (!runnable && !this.#reported && this.halted) this.#report(undefined);
    return runnable;
  }

  obey(message: ToObserver): void {
    if (message.kind === "halt") return;
    const held = this.#held;
    if (message.kind === "go") {
      this.orders = message.orders;
      if (held && message.pass) this.#passing.add(held.step);
      this.#held = this.#passage = undefined;
      this.#reported = false;
    } else if (held) {
      this.orders = { ...message.orders, next: held.id };
      this.#passing.add(held.step);
      this.#passage = { gave: [], refused: undefined };
    }
  }

  get halted(): boolean {
    return !this.#passage && this.halt.flag[0] >= this.orders.round;
  }

  hold(step: Step, stop: Omit<Stop, "worker">): void {
    this.#held = { step, id: stop.step };
    this.#report({ ...stop, worker: this.#host.worker });
  }

  passes(step: Step): boolean {
    return this.#passing.delete(step);
  }

  batchEnded(): void {
    if (this.#passage) this.#report(undefined);
  }

  #report(stop: Stop | undefined): void {
    this.#host.post({ kind: "stopped", round: this.orders.round, stop, passage: this.#passage });
    this.#passage = undefined;
    this.#reported = true;
  }
}
