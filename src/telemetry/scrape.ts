import { PrometheusSerializer } from "@opentelemetry/exporter-prometheus";
import { AggregationTemporality, InstrumentType, MeterProvider, MetricReader } from "@opentelemetry/sdk-metrics";
import { instrument } from "./metrics.ts";
import type { Monitor } from "./monitor.ts";

class Scraper extends MetricReader {
  constructor() {
    // A cumulative reader would go on giving the last value of a gauge that is gone, such as a shard's that has left.
    const { DELTA, CUMULATIVE } = AggregationTemporality;
    super({
      aggregationTemporalitySelector: (type) => (type === InstrumentType.OBSERVABLE_GAUGE ? DELTA : CUMULATIVE),
      // The plan bounds the series. The SDK would fold all but the first 2,000 into one with no labels.
      cardinalitySelector: () => Infinity,
    });
  }

  protected async onForceFlush(): Promise<void> {}

  protected async onShutdown(): Promise<void> {}
}

/** Gives a function that gives a run's metrics in Prometheus's text format. */
export function scraper(monitor: Monitor, paused: () => boolean): () => Promise<string> {
  const reader = new Scraper();
  instrument(new MeterProvider({ readers: [reader] }).getMeter("onceflow"), monitor, paused);
  const serializer = new PrometheusSerializer(undefined, false, undefined, true, true);
  return async () => serializer.serialize((await reader.collect()).resourceMetrics);
}
