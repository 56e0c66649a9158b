import { ask } from "./api.ts";
import { button, byId, fill, make, redraw } from "./dom.ts";
import { rowsTable } from "./inspector.ts";
import type { Command, DebugView, StopView } from "./view.ts";
import { messageOf } from "./words.ts";

const COMPARISONS = ["=", "!=", "<", "<=", ">", ">=", "contains", "is null", "is not null"];

const IDLE: Readonly<Record<DebugView["state"], string>> = {
  running: "Pause to see the next row, or break where a row meets a condition.",
  pausing: "Waiting for the workers to finish their rows…",
  paused: "No row is waiting. The next one will be held.",
  ended: "The run has ended.",
};

const form = byId<HTMLFormElement>("break");
const input = (name: string) => form.elements.namedItem(name) as HTMLInputElement;
const options = (values: readonly string[]) => values.map((value) => new Option(value, value));
let shown: DebugView | undefined;

async function send(command: Command): Promise<void> {
  try {
    showDebugger(await ask("debug", command));
    fill(byId("debug-fault"));
  } catch (error) {
    fill(byId("debug-fault"), messageOf(error));
  }
}

function stopOf({ step, worker, breakpoint, place, row, key, state }: StopView, several: boolean): HTMLElement {
  const why = `${breakpoint === undefined ? "" : `, breakpoint ${breakpoint}`}${several ? `, worker ${worker}` : ""}`;
  return make(
    "div",
    "stop",
    make("p", "", "Before ", make("strong", "", step), " ", make("span", "quiet", `${place}${why}`)),
    rowsTable([row]),
    state && make("h3", "", key ? `State of ${key}` : "State"),
    state && make("pre", "", state),
  );
}

function passageOf({ gave, refused }: NonNullable<DebugView["passage"]>): HTMLElement {
  const what = refused ? `was refused: ${refused}` : gave.length > 0 ? "gave" : "gave nothing.";
  return make("div", "passage", make("h3", "", `The row before ${what}`), gave.length > 0 && rowsTable(gave));
}

function offerFields(): void {
  const fields = shown?.steps.find(({ id }) => id === input("step").value)?.fields ?? [];
  redraw(byId("fields"), fields, () => options(fields));
}

export function showDebugger(view: DebugView): void {
  const { state, stops, passage, breakpoints, steps } = view;
  shown = view;
  fill(byId("pause"), state === "running" ? "Pause" : "Resume");
  for (const id of ["pause", "step"]) byId<HTMLButtonElement>(id).disabled = state === "ended";
  redraw(byId("stops"), [state, stops, passage], () => [
    ...stops.map((stop) => stopOf(stop, stops.length > 1)),
    stops.length === 0 && make("p", "quiet", IDLE[state]),
    passage && passageOf(passage),
  ]);
  redraw(byId("breakpoints"), breakpoints, () =>
    breakpoints.map(({ id, text }) => {
      const remove = button("Remove", () => send({ do: "clear", id }));
      return make("div", "item", make("span", "dot"), make("span", "text", text), remove);
    }),
  );
  const ids = steps.map(({ id }) => id);
  redraw(input("step"), ids, () => options(ids));
  offerFields();
}

/** Has the form speak of this step. */
export function aimAt(step: string): void {
  input("step").value = step;
  offerFields();
}

fill(input("comparison"), ...options(COMPARISONS));
input("step").onchange = offerFields;
byId("pause").onclick = () => send({ do: shown?.state === "running" ? "pause" : "resume" });
byId("step").onclick = () => send({ do: "step" });
form.onsubmit = (event) => {
  event.preventDefault();
  const [step, field, comparison, value] = ["step", "field", "comparison", "value"].map((name) => input(name).value);
  const when = { field, comparison, value: comparison.startsWith("is ") ? undefined : value };
  void send({ do: "break", step, when: field === "" && value === "" ? undefined : when });
};
