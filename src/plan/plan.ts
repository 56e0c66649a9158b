import type { Schema } from "../data/types.ts";
import type { Operator, OperatorContext } from "../operators/operator.ts";
import type { Link } from "../operators/row-loop.ts";
import type { Script } from "../runtime/script.ts";
import type { Target } from "../sinks/sink.ts";
import type { Source } from "../sources/source.ts";
import type { Graph } from "./graph.ts";

/**
 * Which worker gets the rows that a step takes in. Rows that meet from several workers or inputs are
 * merged by origin, so every step sees source order.
 * - `local`: they stay where they are.
 * - `key`: the worker that holds the key group of these fields. With no fields, that is one worker.
 * - `spread`: all workers, in equal parts.
 * - `owner`: the worker that decoded the turn's piece, which so gets all rows of an origin.
 */
export type Route =
  { readonly kind: "local" | "spread" | "owner" } | { readonly kind: "key"; readonly fields: readonly string[] };

export interface Edge {
  /** The index of an earlier node. */
  readonly node: number;
  readonly output: number;
}

export interface SourceNode {
  readonly kind: "source";
  /** Names the step in dead letters. Unique, and not changed by inserting other steps. */
  readonly id: string;
  readonly source: Source;
  /** One output: the fields that are used, the format's before the metadata, each in declared order. */
  readonly outputs: readonly [Schema];
}

/** One of the steps that were fused into a loop. */
export type FusedLink = Link & { readonly id: string };

export interface OperatorNode {
  readonly kind: "operator";
  readonly id: string;
  /** The step that its dead letters name, if not `id`. */
  readonly step?: string;
  /** The steps that its dead letters can name, if several were fused into it. */
  readonly parts?: readonly string[];
  readonly links?: readonly FusedLink[];
  /** The kind of its step, such as `filter`. */
  readonly label?: string;
  /** The fields that it is keyed by, whether or not its rows have to move for that. */
  readonly keys?: readonly string[];
  /** It drops rows that it has seen, so a replayed record that passed it once goes round it. */
  readonly sifts?: boolean;
  /** Present if its letters hold its input rows in place of their records. It tells those rows' place in the plan. */
  readonly place?: string;
  /** For `eventTime`, its field. */
  readonly time?: string;
  /** All of one schema. More than one is a union. */
  readonly inputs: readonly Edge[];
  readonly route: Route;
  readonly outputs: readonly Schema[];
  /** Present if the step has state: all that its stored state depends on, in words that a user can compare. */
  readonly signature?: string;
  /** Its output has a watermark of its own, and not that of its input. */
  readonly ownClock?: boolean;
  create(context: OperatorContext): Operator;
}

export interface SinkNode {
  readonly kind: "sink";
  readonly id: string;
  readonly inputs: readonly [Edge];
  /** `owner` if the rows of a turn may be on several workers, else `local`. */
  readonly route: Route;
  readonly target: Target;
  /** Empty if its letters hold its rows in place of their records. */
  readonly place?: string;
}

export type PlanNode = SourceNode | OperatorNode | SinkNode;

/** What the runtime runs. Building one is deterministic and opens nothing, so each worker builds its own. */
export interface Plan {
  readonly name: string;
  /** Each comes after its inputs. */
  readonly nodes: readonly PlanNode[];
  /** The steps as they were written, which tell what a replay or a rewind would do. */
  readonly declared?: Graph;
  /** Set if spools stand in for some of it, or are made from it. */
  readonly script?: Script;
  /** If it is one of several shards: how the pipeline is cut, as JSON. */
  readonly layout?: string;
}

export interface PlanOptions {
  readonly workers: number;
  /** Whether the planner rewrites. Rewrites change neither results nor signatures. */
  readonly optimize: boolean;
  /** Set if a debugger can stop the run. It shows a row beside its state only in a step that is in one piece. */
  readonly debug?: object | boolean;
}

/** Gives what `ask` answers or, while a preview has a cached step, what it answered then. The answer is plain data. */
export type Remember = <Answer>(question: string, ask: () => Promise<Answer>) => Promise<Answer>;

/** What `pipeline()` makes, and a pipeline's module exports by default. */
export interface Pipeline<Params = unknown> {
  readonly name: string;
  /** Throws a usage error for a program that cannot run. */
  plan(params: Params, options: PlanOptions): Plan;
  /**
   * For a pipeline whose schema is not fixed in code. Runs on the main thread before each start and
   * recovery, and gives the parameters to plan with. `found` holds, by source id, every schema that
   * a decoder has asked for in this run. Only a preview gives `remember`.
   */
  prepare?(
    params: Params,
    found: Readonly<Record<string, readonly Schema[]>>,
    signal: AbortSignal,
    remember?: Remember,
  ): Promise<Params>;
  /**
   * Runs on the main thread while input is followed, and resolves when these prepared parameters no longer hold.
   * The run then takes a checkpoint, and prepares and plans again. A rejection is an error of the run.
   */
  outdated?(params: Params, signal: AbortSignal): Promise<void>;
}

export function inputSchema(plan: Plan, node: OperatorNode | SinkNode): Schema {
  const [edge] = node.inputs;
  return (plan.nodes[edge.node] as SourceNode | OperatorNode).outputs[edge.output];
}

/** The ids that a node's dead letters can name. */
export function stepsIn(node: PlanNode): readonly string[] {
  return node.kind === "operator" ? (node.parts ?? [node.step ?? node.id]) : [node.id];
}

/** The indexes of the nodes with these ids, and of all that lead to them. */
export function leadingTo({ nodes }: Plan, ids: readonly string[]): Set<number> {
  const leading = new Set([...nodes.keys()].filter((at) => ids.includes(nodes[at].id)));
  for (const at of leading) {
    const node = nodes[at];
    if (node.kind !== "source") for (const edge of node.inputs) leading.add(edge.node);
  }
  return leading;
}
