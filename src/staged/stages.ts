import { letterSource } from "../checkpoint/letter-source.ts";
import { leadingTo, type Plan, type PlanNode } from "../plan/plan.ts";
import { stepFingerprints } from "./fingerprints.ts";

/** A step that runs by itself, and spools its output. */
export interface Stage {
  readonly step: string;
  readonly fingerprint: string;
  /** The stages upstream. */
  readonly after: readonly string[];
}

export interface Stages {
  /** Each comes after those that it needs. */
  readonly spooling: readonly Stage[];
  /** The ids of the `to` steps, which share the last stage. */
  readonly sinks: readonly string[];
  /** The nodes that the last stage runs or plays back. */
  readonly ends: readonly string[];
}

/** It only arranges the columns of one input, so its spool would be a copy. It runs with each step that takes it. */
function arranges(plan: Plan, node: PlanNode): boolean {
  if (node.kind !== "operator") return false;
  const declared = plan.declared?.find(({ id }) => id === node.id);
  if (declared?.kind !== "step") return true;
  const { stage, kind } = declared.step;
  return node.inputs.length === 1 && (stage?.kind === "project" || kind === "side" || kind === "pack");
}

/** `drain` is whether the end of any source closes all windows, which is a part of what the source gives. */
export function stagesOf(plan: Plan, drain: boolean, key: string): Stages {
  const fingerprints = stepFingerprints(plan, key);
  const above = (node: PlanNode) => [...leadingTo(plan, [node.id])].map((at) => plan.nodes[at]);
  const sinks = plan.nodes.filter(({ kind }) => kind === "sink");
  const spooled = plan.nodes.filter(
    (node) =>
      node.kind !== "sink" &&
      !arranges(plan, node) &&
      // The pipeline's dead letters come into being in the last stage.
      !above(node).some(({ id }) => id === letterSource.id),
  );
  return {
    sinks: sinks.map(({ id }) => id),
    ends: plan.nodes.filter((node) => !arranges(plan, node)).map(({ id }) => id),
    spooling: spooled.map((node) => ({
      step: node.id,
      fingerprint: `${fingerprints.get(node.id)}${drain ? " drained" : ""}`,
      after: above(node)
        .filter((other) => other !== node && spooled.includes(other))
        .map(({ id }) => id),
    })),
  };
}
