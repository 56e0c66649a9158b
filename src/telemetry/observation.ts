import { metrics, trace } from "@opentelemetry/api";
import type { Dashboard } from "../dashboard/server.ts";
import type { Program, RunOptions } from "../runtime/options.ts";
import { Debugger } from "../runtime/probes/debugger.ts";
import { loadPipeline } from "../runtime/program.ts";
import { parseAddress } from "./address.ts";
import { type Listener, listen } from "./listen.ts";
import { instrument } from "./metrics.ts";
import { Monitor } from "./monitor.ts";
import type { Observation, ObserveOptions } from "./observe.ts";
import { traceEpisodes } from "./traces.ts";

const HUNG_AFTER = 5 * 60_000;

export async function openObservation(
  program: Program,
  run: RunOptions,
  options: ObserveOptions,
): Promise<Observation> {
  const { ui = false, meterProvider = metrics, tracerProvider = trace, hungAfter = HUNG_AFTER } = options;
  const monitor = new Monitor(run.name ?? (await loadPipeline(program)).name);
  const debug = run.debug ?? (ui === false ? undefined : new Debugger());
  const paused = () => debug?.state === "paused" || debug?.state === "pausing";
  const stopping = () => {
    monitor.stopping = true;
  };
  let scraped: Listener | undefined;
  let dashboard: Dashboard | undefined;
  const uninstrument = instrument(meterProvider.getMeter("onceflow"), monitor, paused);
  traceEpisodes(tracerProvider.getTracer("onceflow"), monitor);
  run.signal?.addEventListener("abort", stopping);
  const close = async () => {
    uninstrument();
    run.signal?.removeEventListener("abort", stopping);
    await Promise.all([scraped?.close(), dashboard?.close()]);
  };

  try {
    const serves = options.metrics !== undefined || ui !== false;
    const open = serves ? (await import("./endpoints.ts")).endpoints(monitor, hungAfter, paused) : undefined;
    if (open && options.metrics !== undefined) scraped = await listen("metrics", parseAddress(options.metrics), open);
    if (open && debug && ui !== false) {
      const { serveDashboard } = await import("../dashboard/server.ts");
      const address = parseAddress(ui === true ? 0 : ui);
      dashboard = await serveDashboard({ ...options, address, program, run, monitor, debug, endpoints: open });
    }
  } catch (error) {
    await close();
    throw error;
  }
  const onEvent: RunOptions["onEvent"] = (event) => {
    monitor.event(event);
    dashboard?.event(event);
    run.onEvent?.(event);
  };
  return {
    options: { ...run, observe: true, debug, onEvent },
    metricsUrl: scraped?.url,
    uiUrl: dashboard?.url,
    ended: (outcome) => monitor.end(outcome),
    close,
  };
}
