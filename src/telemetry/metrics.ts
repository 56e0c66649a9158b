import type { Attributes, Meter, Observable } from "@opentelemetry/api";
import type { Monitor } from "./monitor.ts";
import type { Standing, StepTotals } from "./standing.ts";
import { commitTime } from "./timeline.ts";

type Point = readonly [value: number | undefined, attributes?: Attributes];
type Definition = readonly [description: string, read: (standing: Standing, now: number) => readonly Point[]];

const seconds = (later: number | undefined, earlier: number | undefined) =>
  later === undefined || earlier === undefined ? undefined : Math.max(0, later - earlier) / 1000;

const bySteps =
  (read: (totals: StepTotals) => number | undefined) =>
  ({ steps }: Standing): Point[] =>
    [...steps].map(([step, totals]) => [read(totals), { step }]);

const lagIn =
  (wanted: string) =>
  ({ sources }: Standing): Point[] =>
    Object.entries(sources).map(([source, { unit, left }]) => [unit === wanted ? left : undefined, { source }]);

/** Two inputs of a step can come from one other step, and then share a series. */
function fills({ chart: { steps, edges }, flow }: Standing): Point[] {
  const between = edges.flatMap(({ from, to }, edge): Point[] =>
    steps[from].node === steps[to].node ? [] : [[flow?.fills[edge] ?? 0, { from: steps[from].id, to: steps[to].id }]],
  );
  const written = steps.flatMap(({ id, kind }, step): Point[] =>
    kind === "sink" ? [[flow?.steps[step].unwritten ?? 0, { from: id, to: "(target)" }]] : [],
  );
  return [...between, ...written];
}

/** Prometheus gets each with `_total` added. */
const COUNTERS: Record<string, Definition> = {
  step_rows_in: ["Rows that a step has taken, those read again after a recovery included.", bySteps((s) => s.taken)],
  step_rows_out: ["Rows that a step has given.", bySteps((s) => s.given)],
  step_rows_refused: ["Committed dead letters of a step.", bySteps((s) => s.refused)],
  step_busy_seconds: ["Time that the workers have spent in a step.", bySteps((s) => s.busy / 1000)],
  committed_records: ["Records that have taken effect.", ({ committed }) => [[committed.records]]],
  committed_rows: ["Rows that the targets have committed.", ({ committed }) => [[committed.rows]]],
  dead_letters: ["Dead letters that have been committed.", ({ committed }) => [[committed.deadLetters]]],
  checkpoints: ["Checkpoints that have been decided.", ({ checkpoints }) => [[checkpoints]]],
  recoveries: [
    "Passing errors, after each of which the run started again.",
    ({ recoveries }) => [[[...recoveries.values()].reduce((sum, count) => sum + count, 0)]],
  ],
};

const GAUGES: Record<string, Definition> = {
  lag_records: ["Records of a topic that are known and not yet read.", lagIn("records")],
  lag_bytes: ["Bytes of files that are known and not yet read.", lagIn("bytes")],
  watermark_seconds: [
    "The watermark of a stateful step, since 1970.",
    ({ chart, steps }) =>
      chart.steps.map(({ id: step, stateful }) => {
        const watermark = stateful ? steps.get(step)?.last.watermark : undefined;
        return [watermark === undefined ? undefined : watermark / 1e6, { step }];
      }),
  ],
  state_bytes: [
    "The packed size of a step's state, in memory or spilled.",
    ({ chart, steps }) =>
      chart.steps.map(({ id: step, stateful }) => [stateful ? steps.get(step)?.last.stateBytes : undefined, { step }]),
  ],
  buffer_fill_ratio: ["How full the buffer of an edge is.", fills],
  checkpoint_age_seconds: ["Time since the last checkpoint was decided.", (s, now) => [[seconds(now, s.decidedAt)]]],
  stalled_seconds: [
    "How long the run has been trying to get a barrier through. It stays near 0 in an idle run.",
    (s, now) => [[seconds(now, s.stalledSince) ?? 0]],
  ],
  error: [
    "1 for the error that the run is recovering from.",
    ({ recoveries, error }) => [...recoveries.keys()].map((code) => [Number(code === error?.code), { code }]),
  ],
  blocking_backend_pid: [
    "The database process whose lock a commit waits for, or 0.",
    ({ blockers }) => [[blockers[0]?.pid ?? 0]],
  ],
  retention_left_seconds: [
    "Time until retention may delete a record that is not yet committed.",
    ({ deadlines }, now) => Object.entries(deadlines).map(([source, at]) => [seconds(at, now), { source }]),
  ],
};

/** In seconds. */
const BUCKETS = [0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300];

function timeEpisodes(meter: Meter, monitor: Monitor): void {
  const histogram = (name: string, description: string) =>
    meter.createHistogram(`onceflow_${name}`, { description, advice: { explicitBucketBoundaries: BUCKETS } });
  const checkpoints = histogram("checkpoint_seconds", "Time from a barrier until every sink has its checkpoint.");
  const phases = histogram("checkpoint_phase_seconds", "Time that a checkpoint has spent in a phase.");
  const recoveries = histogram("recovery_seconds", "Time from a passing error until reading began again.");
  monitor.onEpisode((episode, shard) => {
    const labels = { pipeline: monitor.pipeline, shard };
    if (episode.failed || episode.kind === "start") return;
    if (episode.kind === "recovery") return recoveries.record((episode.end - episode.start) / 1000, labels);
    checkpoints.record(commitTime(episode) / 1000, labels);
    for (const { phase, spent } of episode.phases) phases.record(spent / 1000, { ...labels, phase });
  });
}

/** Gives a meter a run's instruments. Their values are read only when it collects. Gives a function that ends this. */
export function instrument(meter: Meter, monitor: Monitor, paused: () => boolean): () => void {
  timeEpisodes(meter, monitor);
  const gauge = (name: string, description: string) => meter.createObservableGauge(`onceflow_${name}`, { description });
  const counter = (name: string, description: string) =>
    meter.createObservableCounter(`onceflow_${name}`, { description });
  const made = (definitions: typeof GAUGES, make: (name: string, description: string) => Observable) =>
    Object.entries(definitions).map(([name, [description, read]]) => ({ instrument: make(name, description), read }));
  const [counters, gauges] = [made(COUNTERS, counter), made(GAUGES, gauge)];
  const held = gauge("shard_held", "1 for a shard that this process runs, and 0 once it has left.");
  const ready = gauge("ready", "1 while /readyz says so.");
  const debugged = gauge("paused", "1 while the debugger holds the run.");
  const instruments = [...[...counters, ...gauges].map(({ instrument }) => instrument), held, ready, debugged];

  const collect: Parameters<Meter["addBatchObservableCallback"]>[0] = (result) => {
    const { pipeline } = monitor;
    result.observe(ready, Number(monitor.readiness.ok), { pipeline });
    result.observe(debugged, Number(paused()), { pipeline });
    for (const [shard, standing] of monitor.shards) {
      const here = standing.phase !== "left";
      result.observe(held, Number(here), { pipeline, shard });
      for (const { instrument, read } of here ? [...counters, ...gauges] : counters) {
        for (const [value, attributes] of read(standing, Date.now())) {
          if (value !== undefined) result.observe(instrument, value, { pipeline, shard, ...attributes });
        }
      }
    }
  };
  meter.addBatchObservableCallback(collect, instruments);
  return () => meter.removeBatchObservableCallback(collect, instruments);
}
