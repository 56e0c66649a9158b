import { invariant } from "../data/errors.ts";
import type { Field, Schema } from "../data/types.ts";
import type { Target } from "../sinks/sink.ts";
import type { Source } from "../sources/source.ts";
import { misuse, typeText } from "./fields.ts";
import type { Route } from "./plan.ts";
import type { Step } from "./step.ts";

/** One output of a node. */
export interface Port {
  readonly node: string;
  readonly output: number;
}

interface Common {
  readonly id: string;
  readonly inputs: readonly Port[];
  /** What the node asks for, until `withRoutes` has made it what the node gets. */
  readonly route: Route;
  readonly input: Schema;
  readonly outputs: readonly Schema[];
}

export interface StepNode extends Common {
  readonly kind: "step";
  readonly step: Step;
  /** The id that its dead letters carry: that of the user's step which it stands for. */
  readonly blame: string;
  /** The steps that were fused into it. */
  readonly parts?: readonly StepNode[];
}

export type Node =
  | StepNode
  | (Common & { readonly kind: "source"; readonly source: Source })
  | (Common & { readonly kind: "sink"; readonly target: Target });

/** What the planner rewrites. Each node comes after its inputs. */
export type Graph = readonly Node[];

export const LOCAL: Route = { kind: "local" };

/** A node whose schemas are yet to be filled in. */
export function stepNode(id: string, step: Step, inputs: readonly Port[], blame = id): StepNode {
  return { kind: "step", id, blame, step, inputs, route: step.route ?? LOCAL, input: [], outputs: [] };
}

export function portOf(node: Node, output = 0): Port {
  return { node: node.id, output };
}

export function samePort(a: Port, b: Port): boolean {
  return a.node === b.node && a.output === b.output;
}

export function producerOf(graph: Graph, port: Port): Node {
  const node = graph.find(({ id }) => id === port.node);
  invariant(node, `the plan has no step ${port.node}`);
  return node;
}

/** The nodes that take any output of this one, once for each edge. */
export function consumersOf(graph: Graph, { id }: Node): Node[] {
  return graph.flatMap((node) => node.inputs.filter((port) => port.node === id).map(() => node));
}

/** These nodes, and all that lead to them. */
export function upstreamOf(graph: Graph, nodes: readonly Node[]): Set<Node> {
  const found = new Set(nodes);
  for (const node of found) for (const port of node.inputs) found.add(producerOf(graph, port));
  return found;
}

/** `wanted`, with a number if that is taken. */
export function freshId(graph: Graph, wanted: string): string {
  const taken = new Set(graph.map((node) => node.id));
  let id = wanted;
  for (let count = 2; taken.has(id); count++) id = `${wanted}~${count}`;
  return id;
}

/** The names that input fields have in an output, or undefined unless all of them pass. */
export function namesAfter(step: Step, schema: Schema, output: number, names: readonly string[]): string[] | undefined {
  const after = names.map((name) => schema.find((field) => step.passes(field.name, output) === name)?.name);
  return after.every((name) => name !== undefined) ? after : undefined;
}

/** The names that output fields have in the input, or undefined unless all of them pass. */
export function namesBefore(step: Step, output: number, names: readonly string[]): string[] | undefined {
  const before = names.map((name) => step.passes(name, output));
  return before.every((name) => name !== undefined) ? before : undefined;
}

/** The one schema that a step's inputs are brought to: the fields that all have or, with `pad`, that any has. */
export function mergedSchema(step: Step, schemas: readonly Schema[]): Schema {
  if (schemas.length === 1) return schemas[0];
  const byName = new Map<string, Field[]>();
  for (const field of schemas.flat()) byName.set(field.name, [...(byName.get(field.name) ?? []), field]);
  return [...byName.values()].flatMap((alike) => {
    const padded = alike.length < schemas.length;
    if (padded && step.merge !== "pad") return [];
    const types = [...new Set(alike.map((field) => typeText(field.type)))];
    if (types.length > 1) {
      throw misuse(
        `The inputs of ${step.kind} differ in the type of ${JSON.stringify(alike[0].name)}: ${types.join(" and ")}. ` +
          "Convert one with derive.",
      );
    }
    const optional = padded || alike.some((field) => field.optional);
    return [{ ...alike[0], nullable: alike.some((field) => field.nullable), optional }];
  });
}

/** Fills in the schemas of all steps from those of the sources. A sink keeps the fields that it was given. */
export function withSchemas(graph: Graph): Graph {
  const done = new Map<string, Node>();
  for (const node of graph) {
    if (node.kind === "step") {
      const schemas = node.inputs.map((port) => (done.get(port.node) as Node).outputs[port.output]);
      const input = mergedSchema(node.step, schemas);
      done.set(node.id, { ...node, input, outputs: node.step.outputs(input) });
    } else done.set(node.id, node);
  }
  return [...done.values()];
}
