import { InvalidArgumentError, Option } from "commander";
import { parseAddress } from "../../telemetry/address.ts";
import { asArgument, duration, positive, repeatable } from "../flags.ts";

export interface ObserveFlags {
  readonly metrics?: string;
  readonly ui?: string | true;
  readonly debug?: boolean;
  readonly break?: readonly string[];
  readonly hungAfter?: number;
  readonly pauseCheckEvery?: number;
}

function address(value: string): string {
  // The address of --ui is optional, so it would take the argument after it.
  if (/\/|\.[a-z]+$/i.test(value)) throw new InvalidArgumentError("That is no [HOST:]PORT. Put the option last.");
  asArgument(() => parseAddress(value));
  return value;
}

export function uiOption(): Option {
  return new Option(
    "--ui [address]",
    "serve the dashboard, at [HOST:]PORT (default: a free port on loopback)",
  ).argParser(address);
}

export function observeOptions(): Option[] {
  return [
    uiOption(),
    new Option("--metrics <address>", "serve only /metrics, /healthz and /readyz, at [HOST:]PORT")
      .env("ONCEFLOW_METRICS")
      .argParser(address),
    new Option("--hung-after <time>", "fail /healthz if one row takes this long (default: 5m)").argParser(duration),
    new Option("--debug", "stop before the first row, and take the debugger's commands"),
    new Option("--break <where>", "stop at 'STEP' or 'STEP if FIELD = VALUE' (can be repeated)").argParser(repeatable),
    new Option("--pause-check-every <rows>", "how often a step looks for a pause (default: 1)").argParser(positive),
  ].map((option) => option.helpGroup("Looking inside:"));
}

/** Whether the `OTEL_*` variables name anywhere to export to. */
export function exportsTelemetry(): boolean {
  const naming = /^OTEL_(EXPORTER_\w*ENDPOINT|(METRICS|TRACES)_EXPORTER)$/;
  const named = Object.entries(process.env).some(([name, value]) => naming.test(name) && value && value !== "none");
  return named && process.env.OTEL_SDK_DISABLED?.toLowerCase() !== "true";
}

export function isObserved(flags: ObserveFlags): boolean {
  return !!(flags.metrics || flags.ui || flags.debug || flags.break) || exportsTelemetry();
}
