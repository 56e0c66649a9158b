import { inspect } from "node:util";
import { grouped, redacted } from "../cli/text.ts";
import { namesOf } from "../plan/fields.ts";
import { atMost, systemClock } from "../runtime/clock.ts";
import { isFitting } from "../runtime/probes/chart.ts";
import type { Condition } from "../runtime/probes/condition.ts";
import type { Debugger } from "../runtime/probes/debugger.ts";
import type { Breakpoint, Stop } from "../runtime/probes/orders.ts";
import { cutShort } from "../runtime/probes/show.ts";
import { badRequest } from "./guards.ts";
import type { Command, DebugView, StopView } from "./page/view.ts";

/** How long a pause or a step is waited for before the answer says that it is still under way, in milliseconds. */
const PATIENCE = 2000;

const valueText = (value: unknown) => cutShort(inspect(value, { depth: 6, breakLength: 72, maxStringLength: 1000 }));

function stopView({ step, worker, breakpoint, partition, index, length, json, key, state }: Stop): StopView {
  const place = `row ${grouped(index + 1)} of ${grouped(length)}${partition === undefined ? "" : ` from ${partition}`}`;
  const held = state === undefined ? key && "Nothing yet" : valueText(state);
  return { step, worker, breakpoint, place, row: json, key: key && valueText(key), state: held };
}

function breakpointText({ step, when }: Breakpoint): string {
  return when ? `${step} if ${when.field} ${when.comparison} ${when.value ?? ""}`.trimEnd() : step;
}

export function debugView({ state, stops, passage, breakpoints, steps }: Debugger): DebugView {
  return {
    state,
    stops: stops.map(stopView),
    passage: passage && { ...passage, refused: passage.refused && redacted(passage.refused) },
    breakpoints: breakpoints.map((breakpoint) => ({ id: breakpoint.id, text: breakpointText(breakpoint) })),
    steps: steps.filter(({ kind }) => !isFitting(kind)).map(({ id, input }) => ({ id, fields: namesOf(input) })),
  };
}

/** Does what the page or the command line asks. The debugger checks a breakpoint's parts, whatever they are. */
export async function perform(debug: Debugger, command: Command): Promise<DebugView> {
  if (command.do === "pause") await atMost(systemClock, PATIENCE, debug.pause());
  else if (command.do === "step") await atMost(systemClock, PATIENCE, debug.step());
  else if (command.do === "resume") debug.resume();
  else if (command.do === "break") debug.breakAt(command.step, command.when as Condition | undefined);
  else if (command.do === "clear") {
    if (command.id !== undefined && !debug.breakpoints.some(({ id }) => id === command.id))
      throw badRequest(`There is no breakpoint ${JSON.stringify(command.id)}.`);
    debug.clear(command.id);
  } else if (command.do !== "show") throw badRequest("There is no such command.");
  return debugView(debug);
}
