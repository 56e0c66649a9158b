import { execFileSync } from "node:child_process";
import { appendFileSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { InMemoryMetricExporter, MeterProvider, PeriodicExportingMetricReader } from "@opentelemetry/sdk-metrics";
import { BasicTracerProvider, InMemorySpanExporter, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-base";
import { describe, expect, it } from "vitest";
import { OnceflowError } from "../../src/data/errors.ts";
import { json } from "../../src/data/formats/json/json.ts";
import { t } from "../../src/data/t.ts";
import { count } from "../../src/operators/aggregates/count.ts";
import { pipeline } from "../../src/plan/pipeline.ts";
import { Debugger } from "../../src/runtime/probes/debugger.ts";
import { file } from "../../src/sources/file/file.ts";
import { deadlineOf } from "../../src/sources/kafka/retention.ts";
import { Monitor } from "../../src/telemetry/monitor.ts";
import { scraper } from "../../src/telemetry/scrape.ts";
import { MemorySink } from "../../src/testing/memory-sink.ts";
import { folderWith, lines } from "../cli/workspace.ts";
import { trial } from "../plan/running.ts";
import { until } from "../support/poll.ts";
import { lacks } from "../support/programs.ts";
import { watching } from "./watching.ts";

const Row = t.record({ id: t.int32(), at: t.timestamp() });
const rows = Array.from({ length: 1000 }, (_, id) => ({ id, at: new Date(1e12 + 1000 * id).toISOString() }));
const ODD = 'a "quoted"\\name';

/** Of 1,000 rows, 500 pass the filter and 10 of those are refused. */
const counting = () =>
  trial(
    Row,
    (stream) =>
      stream
        .eventTime("at", { name: "time" })
        .filter(["id"], ({ id }) => id % 2 === 0, { name: "even" })
        .derive(["id"], { key: t.int32() }, ({ id }) => ({ key: id % 100 ? id % 7 : JSON.parse("{") }), { name: ODD })
        .keyBy("key")
        .aggregate("totals", { n: count() }),
    rows,
  );

/** An `onEvent` that fails the first decision, as a lost connection would. */
function failingOnce() {
  let failed = false;
  return (event) => {
    if (failed || event.phase !== "decide") return;
    failed = true;
    throw new OnceflowError("passing", "LINK_LOST", "Lost postgres://app:hunter2@db/shop.");
  };
}

describe("an OpenTelemetry SDK", () => {
  async function received(options) {
    const spans = new InMemorySpanExporter();
    const reader = new PeriodicExportingMetricReader({ exporter: new InMemoryMetricExporter(1) });
    const providers = {
      meterProvider: new MeterProvider({ readers: [reader] }),
      tracerProvider: new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(spans)] }),
    };
    const { outcome } = await watching(counting().program, providers, {
      until: "end",
      checkpointEvery: 60_000,
      ...options,
    });
    expect(await outcome).toMatchObject({ kind: "done" });
    const [{ metrics }] = (await reader.collect()).resourceMetrics.scopeMetrics;
    await reader.shutdown();
    const by = (name: string, label = "pipeline") => {
      const points = metrics.find(({ descriptor }) => descriptor.name === `onceflow_${name}`)?.dataPoints ?? [];
      return Object.fromEntries(points.map(({ attributes, value }) => [attributes[label], value]));
    };
    return { by, spans: spans.getFinishedSpans() };
  }

  it.each([1, 3])("reads each step's rows, inside a fused loop too, with %i workers", async (workers) => {
    const { by } = await received({ workers });
    expect(by("step_rows_in", "step")).toMatchObject({
      "memory:input": 1000,
      time: 1000,
      even: 1000,
      [ODD]: 500,
      totals: 490,
      "memory:out": 490,
    });
    expect(by("step_rows_out", "step")).toMatchObject({
      time: 1000,
      even: 500,
      [ODD]: 490,
      totals: 490,
      "memory:out": 490,
    });
    expect(by("step_rows_refused", "step")).toMatchObject({ even: 0, [ODD]: 10 });
    expect(by("state_bytes", "step").totals).toBeGreaterThan(7 * 12);
    expect(by("watermark_seconds", "step").time).toBe(1e9 + 999);
    expect([by("committed_rows"), by("dead_letters"), by("lag_records")]).toEqual(
      [490, 10, 0].map((n) => ({ trial: n })),
    );
  });

  it("gets a trace of each checkpoint and each recovery", async () => {
    const { by, spans } = await received({ onEvent: failingOnce() });
    const roots = spans.filter((span) => !span.parentSpanContext);
    const childrenOf = (root) =>
      spans.filter((span) => span.parentSpanContext?.spanId === root.spanContext().spanId).map(({ name }) => name);
    expect(roots.map(({ name, status }) => [name, status.message])).toEqual([
      ["onceflow.start", undefined],
      ["onceflow.checkpoint", "LINK_LOST"],
      ["onceflow.recovery", undefined],
      ["onceflow.checkpoint", undefined],
    ]);
    const phases = ["acknowledge", "barrier", "decide", "follow", "prepare", "snapshot", "stage"];
    expect(childrenOf(roots[2])).toEqual(["claim", "restore", "replay"]);
    expect(childrenOf(roots[3]).sort()).toEqual(phases);
    expect(roots[3].attributes).toMatchObject({ "onceflow.epoch": 1, "onceflow.rows": 490 });
    expect(roots[2].events[0].attributes).toEqual({
      "exception.type": "LINK_LOST",
      "exception.message": "Lost postgres://app@db/shop.",
    });
    expect(Object.keys(by("checkpoint_phase_seconds", "phase")).sort()).toEqual(phases);
    expect([by("recoveries"), by("error", "code")]).toEqual([{ trial: 1 }, { LINK_LOST: 0 }]);
  });
});

describe.skipIf(lacks("promtool"))("promtool", () => {
  const path = (relative: string) => fileURLToPath(new URL(relative, import.meta.url));

  it("accepts /metrics and the alert rules, which fire when they should", async () => {
    const { scrape, metric } = await watching(counting().program, { metrics: 0 }, { onEvent: failingOnce() });
    await until("a checkpoint", () => metric("checkpoint_seconds_count"));
    const text = await scrape();
    execFileSync("promtool", ["check", "metrics"], { input: text });
    execFileSync("promtool", ["check", "rules", path("../../prometheus/alerts.yml")]);
    execFileSync("promtool", ["test", "rules", path("alerts.test.yml")]);

    const rules = readFileSync(path("../../prometheus/alerts.yml"), "utf8");
    const missing = [...new Set(rules.match(/onceflow_\w+/g))].filter((name) => !text.includes(`\n${name}{`));
    // This source is no file, and has no retention.
    expect(missing.sort()).toEqual(["onceflow_lag_bytes", "onceflow_retention_left_seconds"]);
    const runbook = readFileSync(path("../../docs/runbook.md"), "utf8");
    for (const [, alert] of rules.matchAll(/alert: (\w+)/g)) expect(runbook).toContain(`## ${alert}\n`);
  });
});

it("takes a standby for ready, and a process outside its group not", () => {
  const monitor = new Monitor("p");
  const deal = (held: number[], member = true) => {
    monitor.event({ kind: "shards", pipeline: "p", count: 4, held, member });
    return monitor.readiness;
  };
  expect([deal([], false).ok, deal([]).why, deal([2]).ok]).toEqual([false, "standby", false]);
  monitor.event({ kind: "started", shard: 2, pipeline: "p", from: undefined, workers: 1, state: "none" });
  expect(monitor.readiness.ok).toBe(true);
  monitor.event({ kind: "recovering", shard: 2, error: new OnceflowError("passing", "X", ""), delay: 1 });
  expect([monitor.readiness.why, monitor.liveness(1).ok, deal([]).why]).toEqual(["recovering", true, "standby"]);
});

it("keeps a series for each of thousands of steps", async () => {
  const monitor = new Monitor("p");
  const steps = Array.from({ length: 2500 }, (_, step) => ({
    id: `s${step}`,
    taken: 1,
    given: [],
    refused: 0,
    busy: 0,
  }));
  monitor.event({ kind: "flow", steps });
  expect((await scraper(monitor, () => false)()).match(/^onceflow_step_rows_in_total.*step="s/gm)).toHaveLength(2500);
});

it("counts a checkpoint whose answer was lost, and goes on counting when a shard comes back", () => {
  const monitor = new Monitor("p");
  const totals = (records: number) => ({ records, rows: 0, deadLetters: 0 });
  const commit = (added: number, run: number) => {
    monitor.event({ kind: "checkpoint", shard: 0, checkpoint: { epoch: 1 }, added: totals(added), run: totals(run) });
    return monitor.shards.get(0)?.committed.records;
  };
  expect([commit(5, 5), commit(2, 10)]).toEqual([5, 10]);
  for (const held of [[], [0]]) monitor.event({ kind: "shards", pipeline: "p", count: 1, held, member: true });
  expect(commit(3, 4)).toBe(14);
});

it("reckons retention by time or by size, whichever comes first", () => {
  const unread = { oldest: 1000, bytes: 100 };
  expect(deadlineOf({ time: 500, bytes: Infinity }, undefined, 2000)).toBe(2500);
  expect(deadlineOf({ time: 5000, bytes: Infinity }, unread, 2000)).toBe(6000);
  expect(deadlineOf({ time: 5000, bytes: 300 }, unread, 2000)).toBe(4000);
});

it("sees a file's lag grow while the run takes nothing", async () => {
  const path = join(folderWith({ "in.jsonl": lines(...rows.slice(0, 10)) }), "in.jsonl");
  const program = pipeline("p", (p) => p.from(file({ path, format: json(Row) })).to(new MemorySink().table("out")));
  const debug = new Debugger();
  await debug.pause();
  const { metric } = await watching(program, { metrics: 0 }, { debug, checkpointBytes: 1 });
  await debug.stopped();
  const more = lines(...rows);
  const lag = await until("the lag", async () => {
    appendFileSync(path, more);
    await sleep(100);
    return metric("lag_bytes").then((bytes = 0) => bytes > 8 * more.length && bytes);
  });
  expect(lag).toBeLessThan(statSync(path).size);
  expect(await metric("paused")).toBe(1);
});
