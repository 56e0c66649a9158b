import { redacted } from "../cli/text.ts";
import { timeText } from "../operators/peek.ts";
import { namesOf } from "../plan/fields.ts";
import type { StepFlow } from "../runtime/events.ts";
import { type Chart, isFitting } from "../runtime/probes/chart.ts";
import type { Debugger } from "../runtime/probes/debugger.ts";
import type { Monitor } from "../telemetry/monitor.ts";
import type { Flow, Standing } from "../telemetry/standing.ts";
import { bottleneckOf, type Pressure } from "./bottleneck.ts";
import { debugView } from "./controls.ts";
import type { StepExtension } from "./extension.ts";
import { type History, lagOf } from "./history.ts";
import type { EdgeView, RunView, StepView } from "./page/view.ts";

export interface Sights {
  readonly monitor: Monitor;
  readonly history: History;
  readonly debug: Debugger;
  readonly extensions: readonly StepExtension[];
}

const sum = (values: readonly number[]) => values.reduce((total, value) => total + value, 0);

function average({ recent }: History, of: (flow: Flow) => number): number {
  return recent.length === 0 ? 0 : sum(recent.map(({ flow }) => of(flow))) / recent.length;
}

/** Shards are told apart by nothing here: their figures are added up by step. */
function ofStep(index: number, read: (step: StepFlow) => number): (flow: Flow) => number {
  return ({ steps }) => (steps[index] ? read(steps[index]) : 0);
}

function stepViews({ monitor, history, extensions }: Sights, { steps }: Chart): StepView[] {
  const workers = sum(monitor.held.map((standing) => standing.workers));
  return steps.map(({ id, kind, node, input, stateful }, index) => {
    const totals = [...monitor.shards.values()].flatMap((standing) => standing.steps.get(id) ?? []);
    const held = monitor.held.flatMap((standing) => standing.steps.get(id)?.last ?? []);
    const first = steps.findIndex((other) => other.node === node);
    return {
      id,
      kind,
      node,
      fields: namesOf(input),
      rate: history.rate(ofStep(index, ({ taken }) => taken)),
      taken: sum(totals.map(({ taken }) => taken)),
      refused: sum(totals.map(({ refused }) => refused)),
      busy: Math.min(1, history.rate(ofStep(first, ({ busy }) => busy)) / 1000 / workers),
      watermark: stateful ? timeText(Math.min(...held.flatMap(({ watermark }) => watermark ?? []))) : undefined,
      stateBytes: stateful ? sum(held.map(({ stateBytes }) => stateBytes)) : undefined,
      unwritten:
        kind === "sink"
          ? average(
              history,
              ofStep(index, ({ unwritten }) => unwritten),
            )
          : undefined,
      badges: extensions.flatMap((extension) => extension.badges(id)),
      actions: extensions.flatMap((extension) => extension.actions(id).map(({ label }) => label)),
    };
  });
}

function edgeViews(history: History, { steps, edges }: Chart): EdgeView[] {
  return edges.map((edge, index) => ({
    ...edge,
    rate: history.rate(ofStep(edge.from, ({ given }) => given[edge.output] ?? 0)),
    fill: steps[edge.from].node === steps[edge.to].node ? undefined : average(history, (f) => f.fills[index] ?? 0),
  }));
}

/** Leaves out the planner's own steps. An edge that goes round one has the fuller of its two buffers. */
function asWritten(steps: readonly StepView[], edges: readonly EdgeView[]): Pick<RunView, "steps" | "edges"> {
  const kept = steps.filter(({ kind }) => !isFitting(kind));
  const joined = (edge: EdgeView): EdgeView[] => {
    const [from, to] = [edge.from, edge.to].map((index) => kept.indexOf(steps[index]));
    if (from >= 0) return [{ ...edge, from, to }];
    const fill = (other: EdgeView) => (edge.fill === undefined ? other.fill : Math.max(edge.fill, other.fill ?? 0));
    return edges.flatMap((other) =>
      other.to === edge.from ? joined({ ...other, to: edge.to, fill: fill(other) }) : [],
    );
  };
  return { steps: kept, edges: edges.flatMap((edge) => (isFitting(steps[edge.to].kind) ? [] : joined(edge))) };
}

function pressureOf(history: History, { chart, sources }: Standing): Pressure {
  const { recent } = history;
  const lagged =
    recent.length > 4 && recent.every(({ lag }) => lag > 0) && recent[recent.length - 1].lag > history.recordRate;
  const lefts = chart.steps.map(({ id }) => (Object.hasOwn(sources, id) ? sources[id].left : -1));
  return {
    sinks: average(history, ({ intake, steps }) =>
      Number(intake.checkpoint >= 1 || steps.some((s) => s.unwritten >= 1)),
    ),
    workers: average(history, ({ intake }) => Number(intake.turns >= 1)),
    lagging: lagged ? lefts.indexOf(Math.max(...lefts)) : undefined,
  };
}

export function runView(sights: Sights): RunView {
  const { monitor, history, debug } = sights;
  const { held } = monitor;
  const all = [...monitor.shards.values()];
  const shown = held.find(({ chart }) => chart.steps.length > 0);
  const steps = shown ? stepViews(sights, shown.chart) : [];
  const now = Date.now();
  const least = (values: number[]) => (values.length > 0 ? Math.min(...values) : undefined);
  const decidedAt = least(held.flatMap((standing) => standing.decidedAt ?? []));
  const deadline = least(held.flatMap(({ deadlines }) => Object.values(deadlines)));
  const troubles = held.flatMap(({ error, blockers }) => [
    ...(error ? [error.message] : []),
    ...blockers.map(({ description }) => `A commit waits for a lock of ${description}.`),
  ]);
  const total = (name: keyof RunView["committed"]) => sum(all.map(({ committed }) => committed[name]));
  return {
    pipeline: monitor.pipeline,
    status: monitor.readiness.why,
    troubles: [...new Set(troubles.map(redacted))],
    workers: sum(held.map(({ workers }) => workers)),
    shards: [...monitor.shards].flatMap(([shard, { phase }]) => (phase === "left" ? [] : shard)),
    committed: { records: total("records"), rows: total("rows"), deadLetters: total("deadLetters") },
    rate: history.recordRate,
    ...lagOf(monitor),
    epoch: Math.max(0, ...held.map(({ epoch }) => epoch)),
    checkpointAge: decidedAt && Math.max(0, now - decidedAt),
    retentionLeft: deadline && Math.max(0, deadline - now),
    ...asWritten(steps, shown ? edgeViews(history, shown.chart) : []),
    bottleneck: shown && debug.state === "running" ? bottleneckOf(steps, pressureOf(history, shown)) : undefined,
    moments: history.moments,
    checkpoints: history.checkpoints,
    debug: debugView(debug),
  };
}
