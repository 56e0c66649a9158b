import { secretVariable } from "../../clients/secret.ts";
import { perform } from "../../dashboard/controls.ts";
import type { Outcome, RunEvent } from "../../runtime/events.ts";
import type { Program, RunOptions } from "../../runtime/options.ts";
import { Debugger } from "../../runtime/probes/debugger.ts";
import { type ObserveOptions, observe } from "../../telemetry/observe.ts";
import { parseBreak } from "./commands.ts";
import { DebugConsole } from "./console.ts";
import { exportsTelemetry, type ObserveFlags } from "./flags.ts";

/** The events that a terminal shows. */
const PRINTED: readonly RunEvent["kind"][] = ["shards", "started", "notice", "recovering"];

/** Has `run` do its work under the exporters, servers and debugger that the flags and variables ask for. */
export async function watched(
  program: Program,
  options: RunOptions,
  flags: ObserveFlags & Pick<ObserveOptions, "extensions">,
  run: (program: Program, options: RunOptions) => Promise<Outcome>,
): Promise<Outcome> {
  const { metrics, ui, hungAfter, pauseCheckEvery, extensions } = flags;
  const debug = flags.debug || flags.break ? new Debugger() : undefined;
  const send = debug && ((command: Parameters<typeof perform>[1]) => perform(debug, command));
  const prompt = send && new DebugConsole(send);
  const onEvent = (event: RunEvent) =>
    prompt && PRINTED.includes(event.kind) ? prompt.aside(() => options.onEvent?.(event)) : options.onEvent?.(event);
  const notice = (code: string, message: string) => onEvent({ kind: "notice", code, message });
  for (const where of flags.break ?? []) await send?.(parseBreak(where));
  if (flags.debug) await debug?.pause();

  const exporters = exportsTelemetry() ? await import("../../telemetry/exporters.ts") : undefined;
  const flush = exporters?.startExporters((message) => notice("EXPORT_FAILED", message));
  const token = secretVariable("ONCEFLOW_UI_TOKEN") || undefined;
  const wanted = { metrics, ui, hungAfter, token, extensions };
  const observation = await observe(program, { ...options, debug, pauseCheckEvery, onEvent }, wanted);
  const { metricsUrl, uiUrl } = observation;
  if (metricsUrl) notice("METRICS", `Metrics are at ${metricsUrl}/metrics, beside /healthz and /readyz.`);
  // A token that the user chose outlives the run, so it stays out of the log.
  if (uiUrl && token) notice("DASHBOARD", `The dashboard is at ${uiUrl.split("#")[0]}#token= and ONCEFLOW_UI_TOKEN.`);
  else if (uiUrl) notice("DASHBOARD", `The dashboard is at ${uiUrl}`);
  // With no more input and no dashboard, nobody could ever let a held row go.
  void prompt?.converse().then(() => (ui ? undefined : prompt.release()));

  const outcome = await run(program, observation.options);
  prompt?.leave();
  observation.ended(outcome);
  await flush?.();
  await observation.close();
  return outcome;
}
