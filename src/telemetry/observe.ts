import type { MeterProvider, TracerProvider } from "@opentelemetry/api";
import type { StepExtension } from "../dashboard/extension.ts";
import type { Outcome } from "../runtime/events.ts";
import type { Program, RunOptions } from "../runtime/options.ts";

export interface ObserveOptions {
  /** Serves `/metrics`, `/healthz` and `/readyz`, and nothing else, at `PORT` on loopback or at `HOST:PORT`. */
  readonly metrics?: string | number;
  /** Serves the dashboard there or, with `true`, at a free port on loopback. */
  readonly ui?: boolean | string | number;
  /** The dashboard's token, of 16 characters or more. Default: a random one. */
  readonly token?: string;
  /** What the dashboard shows on steps and can do to them, besides its own. */
  readonly extensions?: readonly StepExtension[];
  /** `/healthz` fails once a worker has spent this many milliseconds on one row. Default: 5 minutes. */
  readonly hungAfter?: number;
  /** Default: the global ones of `@opentelemetry/api`, which must be registered by now. */
  readonly meterProvider?: MeterProvider;
  readonly tracerProvider?: TracerProvider;
}

export interface Observation {
  /** The options to run the pipeline with. With `ui` they hold a debugger. */
  readonly options: RunOptions;
  readonly metricsUrl: string | undefined;
  /** The dashboard's address, with its token. */
  readonly uiUrl: string | undefined;
  /** Says how the run ended, which a trace of a failure needs. */
  ended(outcome: Outcome): void;
  /** Stops the servers and the instruments. Flush your own exporters first. */
  close(): Promise<void>;
}

/**
 * Reports a run to OpenTelemetry, and serves its metrics and its dashboard. Give `run` the options that come back.
 *
 * ```ts
 * const observation = await observe(program, { workers: 2 }, { metrics: 9464 });
 * await run(program, observation.options);
 * await observation.close();
 * ```
 */
export async function observe(
  program: Program,
  run: RunOptions = {},
  options: ObserveOptions = {},
): Promise<Observation> {
  return (await import("./observation.ts")).openObservation(program, run, options);
}
