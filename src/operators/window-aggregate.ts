import { misuse, namesOf } from "../plan/fields.ts";
import type { Flow, Step } from "../plan/step.ts";
import { type Aggregates, Aggregation } from "./aggregates/aggregation.ts";
import { fixedWindow } from "./fixed-window.ts";
import { eventTimeOf, keyFields, keyText, TIME } from "./keyed.ts";
import { sessionWindow } from "./session-window.ts";
import { windowHalves } from "./window-combine.ts";
import { WINDOW_FIELDS, type Windows, windowsText } from "./windows.ts";

/** A row for each key and window, when the window closes. With `late`, output 1 gets the late rows. */
export function windowAggregateStep(
  flow: Flow,
  name: string,
  keys: readonly string[],
  windows: Windows,
  aggregates: Aggregates,
  late: boolean,
): Step {
  const { schema } = flow;
  const time = eventTimeOf(flow, "A window");
  const clash = keys.find((key) => namesOf(WINDOW_FIELDS).includes(key));
  if (clash)
    throw misuse(`A window adds the field ${JSON.stringify(clash)}, which is a key here. Rename the key first.`);
  const aggregation = new Aggregation(aggregates, schema, [...keys, ...namesOf(WINDOW_FIELDS)]);
  if (windows.kind === "session" && aggregation.parts.some((part) => part.cannotMerge)) {
    throw misuse("A row can join two sessions, so an aggregator in a session window needs a merge function.");
  }
  const plan = { name, keys, time, aggregation, schema };
  const result = [...keyFields(schema, keys), ...WINDOW_FIELDS, ...aggregation.fields];
  const step: Step = {
    kind: "aggregate",
    name,
    reads: [...new Set([...keys, time, ...aggregation.reads])],
    outputs: (input) => (late ? [result, input] : [result]),
    passes: (field, output) => (output === 1 || keys.includes(field) ? field : undefined),
    route: { kind: "key", fields: keys },
    signature: `${aggregation.text} by ${keyText(schema, keys)} in ${windowsText(windows)}`,
    time: TIME.name,
    create: (context) =>
      windows.kind === "session" ? sessionWindow(context, plan, windows) : fixedWindow(context, plan, windows),
  };
  // A late row must be there whole if it goes to a side stream, or has no origin to stand for it.
  const combines = !late && time !== TIME.name && aggregation.parts.every((part) => part.combines);
  if (!combines || windows.kind === "session") return step;
  return { ...step, split: windowHalves(step, plan, windows) };
}
