import { isHidden, namesOf } from "./fields.ts";
import { type Graph, type Node, namesAfter, type Port, portOf, samePort } from "./graph.ts";

/** The life of one field, in step ids. */
export interface Lineage {
  readonly name: string;
  readonly born: string;
  /** The fields that the step read, if it is not a source. */
  readonly from: readonly string[];
  readonly readBy: readonly string[];
  readonly writtenTo: readonly { readonly sink: string; readonly name: string }[];
}

function lineageOf(graph: Graph, born: Node, output: number, name: string): Lineage {
  const carriers: { port: Port; name: string }[] = [{ port: portOf(born, output), name }];
  const readBy: string[] = [];
  const writtenTo: { sink: string; name: string }[] = [];
  for (const node of graph) {
    const arriving = carriers.filter(({ port }) => node.inputs.some((input) => samePort(input, port)));
    for (const name of new Set(arriving.map((carrier) => carrier.name))) {
      if (node.kind === "sink" && namesOf(node.input).includes(name)) writtenTo.push({ sink: node.id, name });
      if (node.kind !== "step") continue;
      if (node.step.reads.includes(name)) readBy.push(node.id);
      node.outputs.forEach((schema, output) => {
        const after = namesAfter(node.step, schema, output, [name]);
        if (after) carriers.push({ port: portOf(node, output), name: after[0] });
      });
    }
  }
  const from = born.kind === "step" ? born.step.reads.filter((read) => !isHidden(read)) : [];
  return { name, born: born.id, from, readBy, writtenTo };
}

/** Follows each field from the step that makes it, through renames, to all that read it. */
export function lineages(graph: Graph): Lineage[] {
  return graph.flatMap((node) =>
    node.outputs.flatMap((schema, output) =>
      namesOf(schema)
        .filter((name) => !isHidden(name) && (node.kind !== "step" || node.step.passes(name, output) === undefined))
        .map((name) => lineageOf(graph, node, output, name)),
    ),
  );
}
