import { ROOT_CONTEXT, SpanStatusCode, type Tracer, trace } from "@opentelemetry/api";
import { redacted } from "../cli/text.ts";
import type { Monitor } from "./monitor.ts";

const hrTime = (milliseconds: number): [number, number] => [
  Math.floor(milliseconds / 1000),
  Math.floor((milliseconds % 1000) * 1e6),
];

/** Makes a trace of each checkpoint, start and recovery, with a span for each phase. */
export function traceEpisodes(tracer: Tracer, monitor: Monitor): void {
  monitor.onEpisode(({ kind, epoch, start, end, phases, setbacks, failed, facts }, shard) => {
    const named = Object.entries({ pipeline: monitor.pipeline, shard, epoch, ...facts });
    const attributes = Object.fromEntries(named.map(([name, value]) => [`onceflow.${name}`, value]));
    const root = tracer.startSpan(`onceflow.${kind}`, { startTime: hrTime(start), attributes }, ROOT_CONTEXT);
    const within = trace.setSpan(ROOT_CONTEXT, root);
    for (const stretch of phases) {
      const options = { startTime: hrTime(stretch.start), attributes: { "onceflow.spent_ms": stretch.spent } };
      tracer.startSpan(stretch.phase, options, within).end(hrTime(stretch.end));
    }
    for (const { at, code, message } of setbacks)
      root.recordException({ code, message: redacted(message) }, hrTime(at));
    if (failed) root.setStatus({ code: SpanStatusCode.ERROR, message: setbacks.at(-1)?.code });
    root.end(hrTime(end));
  });
}
