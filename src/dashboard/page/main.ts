import { ask, keepFresh } from "./api.ts";
import { aimAt, showDebugger } from "./debugging.ts";
import { byId, fill, make, redraw } from "./dom.ts";
import { Graph, type Selection } from "./graph.ts";
import { inspect } from "./inspector.ts";
import { refreshLetters } from "./letters.ts";
import { PHASES, plotCheckpoints, plotLine, timeOf } from "./plots.ts";
import type { RunView } from "./view.ts";
import { bytes, compact, counted, duration, messageOf, whole } from "./words.ts";

/** In milliseconds. */
const RUN_EVERY = 1000;
const LETTERS_EVERY = 2000;

let selected: Selection | undefined;
let deadLetters: number | undefined;

const graph = new Graph(byId("graph"), (selection) => {
  selected = selection;
  aimAt(selection.to ?? selection.step);
  void refresh();
});

function showStatus(status: string, troubles: readonly string[]): void {
  fill(byId("status"), status);
  byId("status").className = `pill ${status}`;
  redraw(byId("troubles"), troubles, () => troubles.map((trouble) => make("p", "", trouble)));
}

function showHeader({ pipeline, status, troubles, workers, shards, debug, bottleneck, steps }: RunView): void {
  document.title = `${pipeline} · Onceflow`;
  fill(byId("pipeline"), pipeline);
  showStatus(status === "ready" ? debug.state : status, troubles);
  const sharded = shards.some((shard) => shard > 0) && ` · shards ${shards.join(", ")}`;
  fill(byId("about"), counted(workers, "worker"), sharded);
  const slowest = steps.filter(({ node }) => node === bottleneck?.node).map(({ id }) => id);
  fill(byId("verdict"), bottleneck && `The bottleneck is ${slowest.join(" + ")}. ${bottleneck.why}.`);
}

function showPlots(view: RunView): void {
  const { moments, checkpoints, checkpointAge, retentionLeft } = view;
  const figure = (id: string, value: string, unit: string) => fill(byId(id), value, make("span", "quiet", unit));
  const series = (of: "rate" | "lag") => moments.map((moment): [number, number] => [moment.at, moment[of]]);
  const lagText = view.lagUnit === "bytes" ? bytes : compact;
  const last = checkpoints.at(-1);
  const age = checkpointAge === undefined ? "none yet" : `#${whole(view.epoch)}, ${duration(checkpointAge)} ago`;
  figure("throughput-now", compact(view.rate), "records a second");
  figure("lag-now", lagText(view.lag), view.lagUnit === "bytes" ? "unread" : "records unread");
  figure("checkpoints-now", last ? duration(timeOf(last)) : "–", age);
  fill(byId("throughput-note"), `${counted(view.committed.rows, "row")} committed`);
  fill(byId("lag-note"), retentionLeft !== undefined && `${duration(retentionLeft)} of retention left`);
  plotLine(byId("throughput"), series("rate"), compact);
  plotLine(byId("lag"), series("lag"), lagText);
  plotCheckpoints(byId("checkpoints"), checkpoints);
}

async function refresh(): Promise<void> {
  try {
    const view = await ask("run", {});
    deadLetters = view.preview ? undefined : view.committed.deadLetters;
    document.body.classList.toggle("preview", !!view.preview);
    if (view.preview && !view.steps.some(({ id }) => id === selected?.step)) selected = undefined;
    selected ??= view.steps[0] && { step: view.steps[0].id, output: 0 };
    showHeader(view);
    graph.show(view, selected);
    if (!view.preview) showPlots(view);
    showDebugger(view.debug);
    if (selected) await inspect(view, selected);
  } catch (error) {
    deadLetters = undefined;
    showStatus("offline", [messageOf(error)]);
  }
}

fill(byId("phases"), ...PHASES.flatMap((phase) => [make("span", `dot ${phase}`), phase]));
await refresh();
void keepFresh(RUN_EVERY, refresh);
void keepFresh(LETTERS_EVERY, async () => (deadLetters === undefined ? undefined : refreshLetters(deadLetters)));
