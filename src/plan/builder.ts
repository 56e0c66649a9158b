import { hash } from "node:crypto";
import { hasChanges } from "../data/change.ts";
import type { Schema } from "../data/types.ts";
import type { Target } from "../sinks/sink.ts";
import type { Source } from "../sources/source.ts";
import { checkSourceChanges, checkStepChanges, checkTargetChanges } from "./changes.ts";
import { fieldOf, isHidden, misuse, namesOf, PATH, repeated, visible } from "./fields.ts";
import {
  freshId,
  type Graph,
  LOCAL,
  mergedSchema,
  type Node,
  namesAfter,
  type Port,
  portOf,
  stepNode,
  withSchemas,
} from "./graph.ts";
import type { Flow, Step } from "./step.ts";

/** One use of a sub-flow. */
export interface Scope {
  /** Goes before the ids of its steps. */
  readonly name: string | undefined;
  /** Goes after their signatures, since state that was built from other fields does not fit. */
  readonly binding: string;
}

export function detailOf(step: Step): string {
  return step.detail ?? step.reads.join(", ");
}

/** Says what a step is and not where, so that it survives inserting others. */
function describe(step: Step): string {
  const text = `${step.kind}(${detailOf(step)})`;
  if (!step.code) return text;
  const code = String(step.code).replace(/\s+/g, "");
  return `${text}#${hash("sha256", code).slice(0, 4)}`;
}

function schemaOfSource(source: Source): Schema {
  if (!source?.format) throw misuse("from takes a source, such as kafka({ … }) or file({ … }).");
  const schema = [...source.format.schema, ...source.metadata];
  checkSourceChanges(source);
  const twice = repeated(namesOf(schema));
  if (twice !== undefined) {
    throw misuse(
      `Source ${source.id} has two fields named ${JSON.stringify(twice)}. ` +
        "Give each metadata field a name that the records do not use.",
    );
  }
  if (namesOf(schema).some(isHidden))
    throw misuse(`A field name of ${source.id} starts with U+FDD0, which is reserved.`);
  return schema;
}

/** Collects the steps that a pipeline's function declares, and checks each as it comes. */
export class GraphBuilder {
  readonly #nodes: Node[] = [];
  readonly #scopes: Scope[] = [];

  /** How many sub-flows are being declared, one inside the other. */
  get depth(): number {
    return this.#scopes.length;
  }

  /** What has been declared so far. */
  graph(): Graph {
    return withSchemas(this.#nodes);
  }

  source(source: Source): Flow {
    const schema = schemaOfSource(source);
    if (this.#has(source.id)) {
      throw misuse(`Source ${source.id} is read twice. Call from once, and use its stream as often as you need.`);
    }
    this.#nodes.push({ kind: "source", id: source.id, source, inputs: [], route: LOCAL, input: [], outputs: [schema] });
    return this.flow({ node: source.id, output: 0 }, schema, undefined, [source.id]);
  }

  sink(flow: Flow, target: Target): void {
    if (!target?.sink || typeof target.name !== "string")
      throw misuse('to takes a target, such as postgres(url).table("orders").');
    const id = freshId(this.#nodes, `${this.#prefix()}${target.sink.kind}:${target.name}`);
    const input = visible(flow.schema);
    if (hasChanges(input)) checkTargetChanges(this.graph(), flow.port, target);
    this.#nodes.push({ kind: "sink", id, target, inputs: [flow.port], route: { kind: "owner" }, input, outputs: [] });
  }

  /** Declares the steps of a sub-flow. */
  scoped<Result>(scope: Scope, declare: () => Result): Result {
    this.#scopes.push(scope);
    try {
      return declare();
    } finally {
      this.#scopes.pop();
    }
  }

  /** Gives a declared step more to do. The flows that it has given out stay as they are. */
  replace(id: string, step: Step): void {
    const index = this.#nodes.findIndex((node) => node.id === id);
    this.#nodes[index] = stepNode(id, step, this.#nodes[index].inputs);
  }

  flow(port: Port, schema: Schema, time: string | undefined, sources: readonly string[]): Flow {
    const append = (step: Step, others: readonly Flow[] = []) => this.#append(step, [flow, ...others]);
    const flow: Flow = { builder: this, port, schema, time, sources, append };
    return flow;
  }

  #append(step: Step, flows: readonly Flow[]): Flow[] {
    if (flows.some((flow) => flow?.builder !== this)) throw misuse(`${step.kind} takes streams of the same pipeline.`);
    const input = mergedSchema(
      step,
      flows.map((flow) => flow.schema),
    );
    for (const name of step.reads) if (!String(name).startsWith(PATH)) fieldOf(input, name);
    const outputs = step.outputs(input);
    checkStepChanges(step, input, outputs);
    const ports = flows.map((flow) => flow.port);
    const node = stepNode(this.#idOf(step), this.#bound(step), ports);
    this.#nodes.push(node);
    const sources = [...new Set(flows.flatMap((flow) => flow.sources))].sort();
    const before = flows.every((flow) => flow.time === flows[0].time) ? flows[0].time : undefined;
    return outputs.map((schema, output) => {
      const passed = before === undefined ? undefined : namesAfter(step, schema, output, [before])?.[0];
      const time = step.time === undefined ? passed : schema.find((field) => field.name === step.time)?.name;
      return this.flow(portOf(node, output), schema, time, sources);
    });
  }

  #bound(step: Step): Step {
    if (step.signature === undefined || this.depth === 0) return step;
    const signature = [step.signature, ...this.#scopes.map((scope) => `where ${scope.binding}`)].join(", ");
    const split = step.split && { ...step.split, final: { ...step.split.final, signature } };
    return { ...step, signature, split };
  }

  #idOf(step: Step): string {
    if (step.name === undefined && step.signature === undefined) {
      return freshId(this.#nodes, this.#prefix() + describe(step));
    }
    if (typeof step.name !== "string" || step.name.trim() === "") {
      const why = step.signature === undefined ? "" : ", under which its state is stored";
      throw misuse(`The step ${describe(step)} needs a name${why}. Give it a string that is not empty.`);
    }
    const id = this.#prefix() + step.name;
    if (!this.#has(id)) return id;
    const remedy = this.depth > 0 ? "Give each use of the sub-flow its own name." : "Give each its own name.";
    throw misuse(`Two steps are named ${JSON.stringify(id)}. ${remedy}`);
  }

  #prefix(): string {
    return this.#scopes.map((scope) => (scope.name === undefined ? "" : `${scope.name}/`)).join("");
  }

  #has(id: string): boolean {
    return this.#nodes.some((node) => node.id === id);
  }
}
