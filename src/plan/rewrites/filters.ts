import { loopStep } from "../../operators/row-loop.ts";
import {
  freshId,
  type Graph,
  type Node,
  namesBefore,
  type Port,
  portOf,
  type StepNode,
  stepNode,
  withSchemas,
} from "../graph.ts";

/** Takes a filter out, and puts it back as far up as nobody could tell: above a union, once for each input. */
function moved(graph: Graph, filter: StepNode): Graph {
  const nodes = new Map(graph.map((node) => [node.id, node]));
  const consumers = new Map<string, number>();
  for (const { node } of graph.flatMap(({ inputs }) => inputs)) consumers.set(node, (consumers.get(node) ?? 0) + 1);
  const rest = graph.filter((node) => node !== filter);
  const copies: Node[] = [];

  /** Gives the port on which the rows of `port` come out filtered. */
  const filtered = (port: Port, reads: readonly string[]): Port => {
    const above = nodes.get(port.node) as Node;
    const passable = above.kind === "step" && above.step.total && consumers.get(above.id) === 1;
    const before = passable && namesBefore(above.step, port.output, reads);
    if (before) {
      nodes.set(above.id, { ...above, inputs: above.inputs.map((input) => filtered(input, before)) });
      return port;
    }
    const copy = stepNode(
      freshId([...rest, ...copies], filter.id),
      loopStep({ ...filter.step, reads }),
      [port],
      filter.blame,
    );
    copies.push(copy);
    return portOf(copy);
  };

  const [input] = filter.inputs;
  if (filtered(input, filter.step.reads) !== input) return graph;
  return rest.flatMap((old) => {
    const node = nodes.get(old.id) as Node;
    // A copy may have taken the filter's id, so only the edges that led to the filter before are changed.
    const inputs = node.inputs.map((port, i) => (old.inputs[i].node === filter.id ? input : port));
    const feeding = copies.filter((copy) => inputs.some((port) => port.node === copy.id));
    return [...feeding, { ...node, inputs }];
  });
}

/**
 * Moves each filter up past the steps that give out every row. It stops at one that can refuse or drop a row:
 * the filter would see rows that it was never meant to, and hide that step's dead letters.
 */
export function withEarlyFilters(graph: Graph): Graph {
  let current = graph;
  for (const { id } of graph.filter((node) => node.kind === "step" && node.step.stage?.kind === "filter")) {
    current = moved(current, current.find((node) => node.id === id) as StepNode);
  }
  return withSchemas(current);
}
