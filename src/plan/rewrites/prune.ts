import { isDeepStrictEqual } from "node:util";
import { CHANGE } from "../../data/change.ts";
import type { Schema } from "../../data/types.ts";
import { fitStep } from "../../operators/project.ts";
import { namesOf } from "../fields.ts";
import { freshId, type Graph, type Node, portOf, producerOf, stepNode } from "../graph.ts";

interface Use {
  readonly input: ReadonlySet<string>;
  readonly outputs: readonly Set<string>[];
}

/** Works back from the sinks to the fields that each node takes and gives. */
function usesOf(graph: Graph, optimize: boolean): Map<string, Use> {
  const given = new Map(
    graph.map((node) => [node.id, node.outputs.map((schema) => new Set(optimize ? [] : namesOf(schema)))]),
  );
  const uses = new Map<string, Use>();
  for (const node of graph.toReversed()) {
    const outputs = given.get(node.id) as Set<string>[];
    let input = namesOf(node.input);
    if (optimize && node.kind === "step") {
      const passed = node.outputs.flatMap((schema, output) =>
        keep(schema, outputs[output]).flatMap((field) => node.step.passes(field.name, output) ?? []),
      );
      input = [...node.step.reads, ...passed, ...input.filter((name) => name === CHANGE.name)];
    }
    for (const port of node.inputs) for (const name of input) given.get(port.node)?.[port.output].add(name);
    uses.set(node.id, { input: new Set(input), outputs });
  }
  return uses;
}

function keep(schema: Schema, names: ReadonlySet<string>): Schema {
  return schema.filter((field) => names.has(field.name));
}

/**
 * Gives each node the fields that it needs and, with `optimize`, no others: a source decodes only those, and
 * each is dropped after its last use. Where an edge's two ends then differ, a step that copies nothing joins them.
 */
export function withFittedFields(graph: Graph, optimize: boolean): Graph {
  const uses = usesOf(graph, optimize);
  const fitted: Node[] = [];
  for (const node of graph) {
    const use = uses.get(node.id) as Use;
    const input = keep(node.input, use.input);
    const inputs = node.inputs.map((port) => {
      const given = producerOf(fitted, port).outputs[port.output];
      if (isDeepStrictEqual(given, input)) return port;
      const fit = stepNode(freshId([...graph, ...fitted], `${node.id}:fit`), fitStep(input), [port]);
      fitted.push({ ...fit, input: given, outputs: [input] });
      return portOf(fit);
    });
    const outputs =
      node.kind === "step" && !node.step.narrows
        ? node.step.outputs(input)
        : node.outputs.map((schema, output) => keep(schema, use.outputs[output]));
    fitted.push({ ...node, inputs, input, outputs });
  }
  return fitted;
}
