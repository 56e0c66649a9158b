import type { Schema } from "../../data/types.ts";
import { HIDDEN, isHidden } from "../../plan/fields.ts";
import { inputSchema, type Plan, type PlanNode } from "../../plan/plan.ts";

/** A step as it runs. Those that were fused into one loop are listed one by one. */
export interface ChartStep {
  readonly id: string;
  /** `source`, `sink`, or the operator's, such as `filter`. */
  readonly kind: string;
  /** Equal for the steps of one loop. */
  readonly node: number;
  /** The fields of the rows that it takes. */
  readonly input: Schema;
  readonly outputs: number;
  readonly stateful: boolean;
}

export interface ChartEdge {
  /** Indexes of steps. */
  readonly from: number;
  readonly to: number;
  readonly output: number;
}

/** A plan as plain data. Each step comes after its inputs. */
export interface Chart {
  readonly steps: readonly ChartStep[];
  readonly edges: readonly ChartEdge[];
}

/** Whether the planner has put it in, only to drop or order fields. Nobody wants to see it, or to stop there. */
export function isFitting(kind: string | undefined): boolean {
  return kind === "fit";
}

/** The fields to show, with their columns: the user's own, and a join's two sides. */
export function shownFields(schema: Schema): { readonly schema: Schema; readonly columns: readonly number[] } {
  const columns = [...schema.keys()].filter((i) => !isHidden(schema[i].name) || schema[i].type.kind === "record");
  return { schema: columns.map((i) => ({ ...schema[i], name: schema[i].name.replace(HIDDEN, "") })), columns };
}

function stepsOf(plan: Plan, node: PlanNode, index: number): ChartStep[] {
  const common = { id: node.id, kind: node.kind, node: index, input: [], outputs: 1, stateful: false };
  if (node.kind === "source") return [common];
  const input = shownFields(inputSchema(plan, node)).schema;
  if (node.kind === "sink") return [{ ...common, input, outputs: 0 }];
  if (node.links)
    return node.links.map(({ id, step, input }) => ({
      ...common,
      id,
      kind: step.kind,
      input: shownFields(input).schema,
    }));
  const stateful = node.signature !== undefined && !plan.script?.standIns.has(node.id);
  return [{ ...common, kind: node.label ?? node.kind, input, outputs: node.outputs.length, stateful }];
}

export function chartOf(plan: Plan): Chart {
  const steps = plan.nodes.flatMap((node, index) => stepsOf(plan, node, index));
  const edges = steps.flatMap((step, to): ChartEdge[] => {
    const node = plan.nodes[step.node];
    if (steps[to - 1]?.node === step.node) return [{ from: to - 1, to, output: 0 }];
    if (node.kind === "source") return [];
    return node.inputs.map((edge) => ({
      from: steps.findLastIndex((other) => other.node === edge.node),
      to,
      output: edge.output,
    }));
  });
  return { steps, edges };
}
