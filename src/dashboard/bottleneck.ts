import type { RunView, StepView } from "./page/view.ts";

/** Averages over the last few seconds, from 0 to 1. */
export interface Pressure {
  /** The share of the time in which the sinks held the rest up, and in which the workers' queue was full. */
  readonly sinks: number;
  readonly workers: number;
  /** The source that had the most left to read throughout, if any had. */
  readonly lagging: number | undefined;
}

const MOSTLY = 0.5;
const SATURATED = 0.75;

function highest(steps: readonly StepView[], by: (step: StepView) => number): StepView {
  return steps.reduce((best, step) => (by(step) > by(best) ? step : best));
}

/** What keeps a run from going faster. A run that keeps up with its input has none. */
export function bottleneckOf(steps: readonly StepView[], pressure: Pressure): RunView["bottleneck"] {
  if (steps.length === 0) return undefined;
  const busy = [...new Map(steps.map(({ node, busy }) => [node, busy])).values()].reduce((sum, one) => sum + one);
  const sinks = steps.filter(({ kind }) => kind === "sink");
  if (pressure.sinks >= MOSTLY && busy < SATURATED && sinks.length > 0) {
    const waiting = sinks.some(({ unwritten = 0 }) => unwritten > 0);
    const { node } = highest(sinks, (sink) => (waiting ? (sink.unwritten ?? 0) : sink.rate));
    return { node, why: "The steps wait for this target" };
  }
  if (pressure.workers >= MOSTLY || busy >= SATURATED) {
    const step = highest(steps, ({ busy }) => busy);
    return { node: step.node, why: `${Math.round(100 * step.busy)}% of the time goes here` };
  }
  if (pressure.lagging === undefined) return undefined;
  return { node: steps[pressure.lagging].node, why: "The steps wait for this source" };
}
