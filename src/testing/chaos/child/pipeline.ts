import { invariant } from "../../../data/errors.ts";
import type { Pipeline } from "../../../plan/plan.ts";
import { loadPipeline } from "../../../runtime/program.ts";
import { withConnectors } from "../../swap.ts";
import { sinkId, sinkKindOf, sourceKindOf } from "../connectors/table.ts";
import { BRIEF, type Brief } from "./messages.ts";
import { tapped } from "./tap.ts";

const { module, places }: Brief = JSON.parse(process.env[BRIEF] as string);
const original = await loadPipeline(module);

function placeOf(id: string): unknown {
  invariant(Object.hasOwn(places, id), "the pipeline has other connectors than when it was first planned");
  return places[id];
}

/** The user's pipeline between scratch connectors. Every thread of the child imports this in its place. */
export default {
  ...withConnectors(original, {
    source: (source) => sourceKindOf(original, source).standIn(source, placeOf(source.id)),
    target(target) {
      const id = sinkId(target.sink);
      const standIn = sinkKindOf(original, target).standIn(target, placeOf(id));
      return { ...standIn, sink: tapped(standIn.sink, id) };
    },
  }),
  prepare: original.prepare?.bind(original),
} satisfies Pipeline;
