import type { Schema } from "../data/types.ts";
import { HIDDEN, misuse, namesOf, PATH } from "./fields.ts";
import type { Graph, Node } from "./graph.ts";
import { type Lineage, lineages } from "./lineage.ts";
import type { DeclaredPipeline } from "./pipeline.ts";
import type { Pipeline, Route } from "./plan.ts";
import { planned } from "./planner.ts";

export interface ExplainOptions {
  /** Default: 1, with which no rows cross workers. */
  readonly workers?: number;
  /** Default: `text`. */
  readonly format?: "text" | "mermaid";
}

/** Text with hidden names unmasked, and no character that a terminal would obey. */
function shown(text: string): string {
  return text
    .replaceAll(PATH, "#")
    .replace(new RegExp(`${HIDDEN}\\d+:`, "g"), "^")
    .replaceAll(HIDDEN, "#")
    .replace(/\p{Cc}/gu, (control) => `\\x${control.charCodeAt(0).toString(16).padStart(2, "0")}`);
}

function fieldsText(schema: Schema): string {
  return namesOf(schema).join(", ") || "no fields";
}

function routeText(route: Route): string | undefined {
  if (route.kind === "key")
    return route.fields.length > 0 ? `exchange by ${route.fields.join(", ")}` : "exchange to one worker";
  return { local: undefined, spread: "exchange evenly", owner: "exchange back to source order" }[route.kind];
}

/** What a node does: one line, or one for each step of a loop. */
function titleOf(node: Node): string[] {
  if (node.kind !== "step") return [`${node.kind === "source" ? "from" : "to"} ${node.id}`];
  const parts = (node.parts ?? [node]).filter((part) => part.step.kind !== "fit");
  if (parts.length === 0) return ["fit fields"];
  const titles = parts.map(({ id, step }) => (id.includes(`${step.kind}(`) ? id : `${step.kind} ${id}`));
  return titles.length > 1 ? ["one loop of", ...titles] : titles;
}

/** The fields that end at a node, under the names that they came with. */
function droppedBy(node: Node): string[] {
  if (node.kind === "source") {
    const decoded = namesOf(node.outputs[0]);
    return namesOf([...node.source.format.schema, ...node.source.metadata]).filter((name) => !decoded.includes(name));
  }
  if (node.kind === "sink") return [];
  const passed = node.outputs.flatMap((schema, output) =>
    (node.parts ?? [node]).reduceRight(
      (names, { step }) => names.flatMap((name) => step.passes(name, output) ?? []),
      namesOf(schema),
    ),
  );
  return namesOf(node.input).filter((name) => !passed.includes(name));
}

function planText(graph: Graph): string[] {
  const numbers = new Map(graph.map((node, index) => [node.id, index + 1]));
  return graph.flatMap((node, index) => {
    const [title, ...parts] = titleOf(node);
    const inputs = node.inputs.map((port) => {
      const number = numbers.get(port.node) as number;
      return graph[number - 1].outputs.length > 1 ? `${number}.${port.output + 1}` : number;
    });
    const route = routeText(node.route);
    const dropped = droppedBy(node);
    const gives = node.outputs.map(
      (schema, i) => `gives${node.outputs.length > 1 ? ` ${index + 1}.${i + 1}` : ""}: ${fieldsText(schema)}`,
    );
    const details = [
      ...parts.map((part) => `- ${part}`),
      ...gives,
      ...(node.kind === "sink" ? [`writes: ${fieldsText(node.input)}`] : []),
      ...(dropped.length > 0 ? [`${node.kind === "source" ? "skips" : "drops"}: ${dropped.join(", ")}`] : []),
    ];
    const takes = inputs.length > 0 ? `  <- ${inputs.join(", ")}${route ? `, ${route}` : ""}` : "";
    return [`${String(index + 1).padStart(3)}. ${title}${takes}`, ...details.map((line) => `       ${line}`)];
  });
}

function lineageText({ name, born, from, readBy, writtenTo }: Lineage): string[] {
  const sinks = writtenTo.map((to) => (to.name === name ? to.sink : `${to.sink} as ${to.name}`));
  return [
    `  ${name}: born in ${born}${from.length > 0 ? `, from ${from.join(", ")}` : ""}`,
    ...(readBy.length > 0 ? [`    read by ${readBy.join(", ")}`] : []),
    sinks.length > 0
      ? `    written to ${sinks.join(", ")}`
      : `    ${readBy.length > 0 ? "then dropped" : "never used"}`,
  ];
}

/** A quoted Mermaid label. All that Mermaid or HTML could take as markup goes in by its number. */
function label(lines: readonly string[]): string {
  const escaped = (line: string) =>
    shown(line).replace(/[^\p{L}\p{N} _.,:()/=^~-]/gu, (sign) => `#${sign.codePointAt(0)};`);
  return `"${lines.map(escaped).join("<br/>")}"`;
}

function planChart(graph: Graph, key: string, title: string): string[] {
  const indexes = new Map(graph.map((node, index) => [node.id, index]));
  const lines = graph.flatMap((node, index) => {
    const route = routeText(node.route);
    const edges = node.inputs.map((port) => {
      const from = indexes.get(port.node) as number;
      const text = label([fieldsText(graph[from].outputs[port.output]), ...(route ? [route] : [])]);
      return `${key}${from} ${route ? "==>" : "-->"}|${text}| ${key}${index}`;
    });
    return [`${key}${index}[${label(titleOf(node))}]`, ...edges];
  });
  return [`  subgraph ${key}[${label([title])}]`, ...lines.map((line) => `    ${line}`), "  end"];
}

/** A pipeline's steps as written and as planned, and where each field is born, read and written. It opens nothing. */
export function explain<Params>(pipeline: Pipeline<Params>, params: Params, options: ExplainOptions = {}): string {
  const { workers = 1, format = "text" } = options;
  if (!("declared" in pipeline)) throw misuse("explain takes what pipeline(…) returns.");
  if (!Number.isInteger(workers) || workers < 1)
    throw misuse("The workers of explain must be a whole number from 1 up.");
  if (format !== "text" && format !== "mermaid") throw misuse("The format of explain must be text or mermaid.");
  const declared = (pipeline as DeclaredPipeline<Params>).declared(params);
  const before = planned(declared, { workers, optimize: false });
  const after = planned(declared, { workers, optimize: true });
  const fields = lineages(declared).map(lineageText);
  if (format === "mermaid") {
    const notes = fields.map((lines, index) => `    field${index}[${label(lines.map((line) => line.trim()))}]`);
    const charts = [...planChart(before, "before", "Before planning"), ...planChart(after, "after", "After planning")];
    return ["flowchart TD", ...charts, '  subgraph fields["Fields"]', ...notes, "  end", ""].join("\n");
  }
  const heading = `Pipeline ${pipeline.name}, on ${workers} ${workers === 1 ? "worker" : "workers"}`;
  const sections = [
    ["Before planning", ...planText(before)],
    ["After planning", ...planText(after)],
    ["Fields", ...fields.flat()],
  ];
  return [heading, ...sections.flatMap((lines) => ["", ...lines]), ""].map(shown).join("\n");
}
