import { letterSource } from "../checkpoint/letter-source.ts";
import { misuse } from "./fields.ts";
import { type Graph, type Node, producerOf, upstreamOf } from "./graph.ts";
import type { Plan } from "./plan.ts";

const isSort = (node: Node) => node.kind === "step" && node.step.kind === "sort";

/** The ids of a plan's sorts, upstream first. */
export function sortsOf({ nodes }: Plan): string[] {
  return nodes.filter((node) => node.kind === "operator" && node.label === "sort").map(({ id }) => id);
}

/** A sort gives its rows after the sources have ended, which is too late for the steps that go by that end. */
export function checkSorts(graph: Graph): void {
  if (!graph.some(isSort)) return;
  const sortAbove = (node: Node) => [...upstreamOf(graph, [node])].find(isSort)?.id;
  for (const node of graph) {
    if (node.kind !== "step") continue;
    const { kind, signature = "" } = node.step;
    if (kind === "sort" && [...upstreamOf(graph, [node])].some(({ id }) => id === letterSource.id)) {
      throw misuse(`${node.id} cannot sort dead letters, since they go on until all else has been written.`);
    }
    const beforeTime = kind === "eventTime" && sortAbove(node);
    if (beforeTime) throw misuse(`Call eventTime before the sort ${beforeTime}. No row is then late after it.`);
    const table = signature.includes("with the table's newest row") && sortAbove(producerOf(graph, node.inputs[1]));
    if (table) throw misuse(`The table of ${node.id} cannot come from the sort ${table}. Sort after the join.`);
  }
}
