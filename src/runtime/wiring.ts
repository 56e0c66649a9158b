import type { Edge, OperatorNode, Plan, SinkNode, SourceNode } from "../plan/plan.ts";
import { Inbox } from "./inbox.ts";
import type { ToPeer } from "./messages.ts";
import { type Credit, Outlet } from "./outlet.ts";
import type { Placement } from "./topology.ts";

export interface WiringOptions {
  readonly self: number;
  readonly workers: number;
  readonly bufferBytes: number;
  /** Sends to another worker. */
  post(worker: number, message: ToPeer, transfer?: readonly ArrayBuffer[]): void;
}

/** One worker's ends of all edges of a plan. */
export class Wiring {
  /** By node. */
  readonly inboxes: Inbox[] = [];
  /** By the node that sends, then by its output. */
  readonly outlets: Outlet[][][];
  /** The node that each outlet feeds. */
  readonly consumers = new Map<Outlet, number>();
  /** By the node that receives, then by its input. */
  readonly #feeders: Outlet[][] = [];

  constructor(
    plan: Plan,
    placements: readonly Placement[],
    { self, workers, bufferBytes, post: postAway }: WiringOptions,
  ) {
    const post: WiringOptions["post"] = (worker, message, transfer) =>
      worker === self ? this.receive(self, message) : postAway(worker, message, transfer);
    this.outlets = plan.nodes.map((node) => (node.kind === "sink" ? [] : node.outputs.map(() => [])));

    for (const [node, step] of plan.nodes.entries()) {
      const edges: readonly Edge[] = step.kind === "source" ? [] : step.inputs;
      const { route = { kind: "local" } } = step as Partial<OperatorNode | SinkNode>;
      const inputs = edges.map((edge) => placements[edge.node]);
      const broadcasts = inputs.map((input) => route.kind !== "local" || input.single);
      this.#feeders[node] = edges.map((edge, input) => {
        const schema = (plan.nodes[edge.node] as SourceNode | OperatorNode).outputs[edge.output];
        const ranks = inputs[input].location !== "any";
        const outlet = new Outlet({
          node,
          input,
          route,
          schema,
          self,
          workers,
          broadcasts: broadcasts[input],
          ranks,
          bufferBytes,
          post,
        });
        this.outlets[edge.node][edge.output].push(outlet);
        this.consumers.set(outlet, node);
        return outlet;
      });
      this.inboxes[node] = new Inbox({
        inputs,
        marks: broadcasts.reduce((sum, all) => sum + (all ? workers : 1), 0),
        merges: inputs.length > 1 || (workers > 1 && route.kind !== "local" && inputs[0].location === "any"),
        taken: ({ sender, input, bytes }) => post(sender, { kind: "credit", node, input, bytes }),
      });
    }
  }

  creditOf(node: number, input: number): Credit {
    return this.#feeders[node][input].credit;
  }

  receive(sender: number, message: ToPeer): void {
    const { node, input } = message;
    if (message.kind === "credit") this.#feeders[node][input].credit.refund(message.bytes);
    else if (message.kind === "mark") this.inboxes[node].mark(message.turn, input, message.watermark);
    else this.inboxes[node].add(message.turn, { input, sender, batch: message.batch, bytes: message.bytes });
  }
}
