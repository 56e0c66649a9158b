import { createInterface } from "node:readline";
import { secretVariable } from "../../clients/secret.ts";
import type { Order, Report, StepPreview } from "../../dev/report.ts";
import { DevSession } from "../../dev/session.ts";
import { parseAddress } from "../../telemetry/address.ts";
import { EXIT } from "../exit.ts";
import { stopSignal } from "../signals.ts";
import { counted, grouped, oneLine, print, printJson, redactedJson } from "../text.ts";
import type { DevFlags } from "./flags.ts";

const ROWS = 10_000;
const ROWS_PRINTED = 3;
const HELP = "Type cache STEP, refresh [STEP], clear [STEP] or from STEP. Enter runs again, and Ctrl-C ends.";

function stepLines({ id, kind, outputs, refused, faults, cache }: StepPreview): string[] {
  const width = process.stdout.columns || 160;
  const cut = (row: string) => `    ${oneLine(row.length > width - 4 ? `${row.slice(0, width - 5)}…` : row)}`;
  const counts = outputs?.map(({ count }) => counted(count, "row")).join(" and ") ?? "not run";
  const facts = [
    kind === "sink" && outputs ? `would get ${counts}` : counts,
    refused > 0 && `${grouped(refused)} refused`,
  ];
  return [
    `${oneLine(id)}${cache ? ` [${cache}]` : ""}: ${facts.filter(Boolean).join(", ")}`,
    ...(kind === "sink" ? [] : (outputs ?? [])).flatMap(({ rows }) => rows.slice(0, ROWS_PRINTED).map(cut)),
    ...faults.map(({ origin, reason }) => `    refused ${oneLine(`${origin}: ${reason}`)}`),
  ];
}

function linesOf({ pipeline, steps, warnings, errors }: Report, milliseconds: number): string[] {
  const stale = warnings.some((warning) => warning.includes("Refresh"));
  return [
    "",
    ...(steps.length > 0 ? [`Preview of ${pipeline}, in ${grouped(milliseconds)} ms`] : []),
    ...steps.flatMap(stepLines),
    ...warnings.map((warning) => `warning: ${warning}`),
    ...(stale ? ["To do that, type refresh, or pass --refresh."] : []),
    ...errors.map((error) => `error: ${error}`),
  ];
}

function ordersOf({ clear, refresh, cache = [], from }: DevFlags): Order[] {
  const named = (what: "clear" | "refresh", step: string | true | undefined): Order[] =>
    step === undefined ? [] : [{ do: what, step: step === true ? undefined : step }];
  return [
    ...named("clear", clear),
    ...named("refresh", refresh),
    ...cache.map((step) => ({ do: "cache", step }) as const),
    ...(from === undefined ? [] : [{ do: "from", step: from } as const]),
  ];
}

function typed(line: string): Order[] | undefined {
  if (line.trim() === "") return [];
  const [, what, step] = /^\s*(\w+)\s*(\S.*?)?\s*$/.exec(line) ?? [];
  if (what === "refresh" || what === "clear") return [{ do: what, step }];
  return (what === "cache" || what === "from") && step ? [{ do: what, step }] : undefined;
}

export async function develop(file: string, flags: DevFlags): Promise<number> {
  const { once = false, json, rows = ROWS, state = ".onceflow", ui = true } = flags;
  const say = (message: string) => print([json ? redactedJson({ message }) : message]);
  const signal = stopSignal();
  let finish!: (code: number) => void;
  const finished = new Promise<number>((resolve) => {
    finish = resolve;
  });
  signal.addEventListener("abort", () => finish(EXIT.done));
  const session = new DevSession({
    ...{ file, state, rows, watch: !once, notice: say },
    reported(report, milliseconds) {
      if (json) printJson({ ...report, milliseconds });
      else print(linesOf(report, milliseconds));
      const refused = report.steps.some((step) => step.refused > 0);
      if (once) finish(report.errors.length > 0 ? EXIT.fault : refused ? EXIT.deadLetters : EXIT.done);
    },
  });
  session.run(...ordersOf(flags));
  if (!once) {
    if (ui) {
      const token = secretVariable("ONCEFLOW_UI_TOKEN") || undefined;
      const { serveDev } = await import("../../dev/dashboard.ts");
      const { url } = await serveDev(session, parseAddress(ui === true ? 0 : ui), token);
      say(`The dashboard is at ${token ? `${url.split("#")[0]}#token= and ONCEFLOW_UI_TOKEN.` : url}`);
    }
    say(HELP);
    createInterface({ input: process.stdin }).on("line", (line) => {
      const orders = typed(line);
      if (orders) session.run(...orders);
      else say(HELP);
    });
  }
  const code = await finished;
  await session.close();
  return code;
}
