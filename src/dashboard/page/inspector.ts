import { ask } from "./api.ts";
import { button, byId, fill, make, redraw } from "./dom.ts";
import type { Selection } from "./graph.ts";
import type { RunView, StepView } from "./view.ts";
import { bytes, compact, messageOf, percent, whole } from "./words.ts";

const STRING = String.raw`"(?:[^"\\]|\\.)*"`;
const TOKEN = new RegExp(String.raw`${STRING}|[{}[\],]`, "g");
const MEMBER = new RegExp(`^(${STRING}):(.*)$`, "s");

/** The fields of a row's JSON, each as its own text. Parsing it would round big numbers. */
function cellsOf(json: string): Map<string, string> {
  const members: string[] = [];
  let [depth, start] = [0, 1];
  for (const { 0: token, index } of json.matchAll(TOKEN)) {
    if (token === "{" || token === "[") depth++;
    else if (token === "}" || token === "]") depth--;
    if (depth !== (token === "," ? 1 : 0)) continue;
    members.push(json.slice(start, index));
    start = index + 1;
  }
  // A row that was cut short has no end.
  const pairs = [...members, json.slice(start)].map((member) => MEMBER.exec(member));
  return new Map(pairs.flatMap((pair) => (pair ? [[JSON.parse(pair[1]), pair[2]]] : [])));
}

export function rowsTable(rows: readonly string[]): HTMLElement {
  const cells = rows.map(cellsOf);
  const names = [...new Set(cells.flatMap((row) => [...row.keys()]))];
  const cell = (text = "") => Object.assign(make("td", "", text), { title: text });
  const head = make("tr", "", ...names.map((name) => make("th", "", name)));
  const body = cells.map((row) => make("tr", "", ...names.map((name) => cell(row.get(name)))));
  return make("div", "rows", make("table", "", head, ...body));
}

function figuresOf(step: StepView, { edges, steps, preview }: RunView, { to, output }: Selection) {
  const edge = edges.find((e) => steps[e.from] === step && steps[e.to].id === to && e.output === output);
  const given = edge?.rate ?? step.given;
  if (preview) return { Rows: given === undefined ? "not run" : whole(given), Refused: whole(step.refused) };
  if (edge)
    return { "Rows a second": compact(edge.rate), Buffer: edge.fill === undefined ? "none" : percent(edge.fill) };
  return {
    "Rows in": whole(step.taken),
    Refused: whole(step.refused),
    Busy: percent(step.busy),
    State: step.stateBytes === undefined ? undefined : bytes(step.stateBytes),
    Watermark: step.watermark,
    "Buffer to the target": step.unwritten === undefined ? undefined : percent(step.unwritten),
  };
}

const [figures, actions, fault, sample] = [make("dl"), make("div", "controls"), make("p", "fault"), make("div")];
fill(byId("inspector"), figures, actions, fault, sample);

/** Shows the selected step or edge, and rows that have lately passed there. */
export async function inspect(view: RunView, selected: Selection): Promise<void> {
  const step = view.steps.find(({ id }) => id === selected.step);
  if (!step) return;
  fill(byId("selected"), selected.to === undefined ? step.id : `${step.id} → ${selected.to}`);
  const shown = Object.entries(figuresOf(step, view, selected));
  fill(figures, ...shown.map(([name, value]) => value && make("div", "", make("dt", "", name), make("dd", "", value))));
  const offered = selected.to === undefined ? step.actions : [];
  const act = (label: string) =>
    ask("act", { step: step.id, label }).then(
      () => fill(fault),
      (error) => fill(fault, messageOf(error)),
    );
  redraw(actions, [step.id, offered], () => offered.map((label) => button(label, () => act(label))));

  const feed = step.kind === "sink" && view.edges.find(({ to }) => view.steps[to] === step);
  const rows = await ask("rows", feed ? { step: view.steps[feed.from].id, output: feed.output } : selected);
  // Rows that change under the pointer cannot be read or copied.
  if (sample.matches(":hover")) return;
  redraw(sample, rows, () => [
    make("h3", "", "Sample rows"),
    rows.length > 0 ? rowsTable(rows) : make("p", "quiet", "None has passed here yet."),
  ]);
}
