import { invariant } from "../data/errors.ts";
import type { Operator } from "../operators/operator.ts";
import { leadingTo, type Plan, type PlanNode } from "../plan/plan.ts";
import type { DecodeHost } from "../runtime/decode.ts";
import type { Prompter } from "../runtime/script.ts";
import type { Step } from "../runtime/step.ts";
import type { Piece } from "../sources/source.ts";
import { Playback } from "./playback.ts";
import { Player } from "./player.ts";
import { spoolSource } from "./source.ts";
import { authorsOf, type Cursor, rowsFile, type Spool, tapeFile } from "./spool.ts";
import type { Stub } from "./tape.ts";

/** The plans that can be cut: each declared step is a node, and no later step changes the fields of an earlier one. */
export const UNCUT = { workers: 1, optimize: false } as const;

export interface CutOptions {
  /** Of the steps to play back. Between them they must hold the tapes of all authors upstream of those. */
  readonly spools: readonly Spool[];
  /** The ids of the nodes that are wanted. Those with no spool run live, as does all between them and the spools. */
  readonly ends: readonly string[];
  /** Set if the run is to commit the dead letters and the state of the steps that it plays. */
  readonly held?: { bytes: number };
}

type StandIn = (step: Step, host: DecodeHost) => Operator | Promise<Operator>;

const IDLE: Operator = { push: () => undefined };

/** Hands a played piece back as decoded, so that the run counts its records and can refuse them. */
function returningPieces(operator: Operator, host: DecodeHost): Operator {
  return {
    push: () => undefined,
    advance(watermark) {
      const piece = host.takePiece() as Piece<Stub> | undefined;
      if (piece) host.send({ kind: "decoded", piece, records: piece.detail.records, bytes: 0 });
      return operator.advance?.(watermark);
    },
    watermark: operator.watermark?.bind(operator),
  };
}

/**
 * A plan in which spools stand in for what is upstream. Those nodes stay in it, idle, so that the live ones see the
 * same sources and clocks as ever.
 */
export class Cut {
  readonly nodes: PlanNode[];
  readonly live: ReadonlySet<string>;
  readonly standIns = new Map<string, StandIn>();
  /** All that reach the ends, in order. */
  readonly authors: readonly string[];
  /** The file of each author that is played. */
  readonly tapes = new Map<string, string>();
  readonly #progress = new Map<string, { done: number }>();

  constructor(plan: Plan, { spools, ends, held }: CutOptions) {
    const spoolOf = (id: string) => spools.find(({ step }) => step === id);
    const live = new Set(plan.nodes.filter(({ id }) => ends.includes(id) && !spoolOf(id)));
    const taken: [PlanNode, number][] = [];
    for (const node of live) {
      for (const edge of node.kind === "source" ? [] : node.inputs) {
        const above = plan.nodes[edge.node];
        if (spoolOf(above.id)) taken.push([above, edge.output]);
        else live.add(above);
      }
    }
    this.live = new Set([...live].map(({ id }) => id));
    this.authors = authorsOf(plan, ends);
    for (const author of this.authors.filter((id) => !this.live.has(id))) {
      const spool = spools.find(({ authors }) => authors.includes(author));
      invariant(spool, `no spool holds the turns of ${author}`);
      this.tapes.set(author, tapeFile(spool, author));
      this.#progress.set(author, { done: 0 });
    }
    const kept = [...leadingTo(plan, ends)].sort((a, b) => a - b);
    this.nodes = kept.map((at) => {
      const node = plan.nodes[at];
      if (!live.has(node)) {
        const spool = spoolOf(node.id);
        const outputs = new Set(taken.filter(([above]) => above === node).map(([, output]) => output));
        const play = (step: Step) =>
          spool && (held || outputs.size > 0)
            ? new Playback(step, { path: rowsFile(spool), authors: authorsOf(plan, [node.id]), outputs, held })
            : IDLE;
        this.standIns.set(node.id, (step, host) =>
          node.kind === "source" ? returningPieces(play(step), host) : play(step),
        );
      }
      if (node.kind !== "source") {
        return { ...node, inputs: node.inputs.map((edge) => ({ ...edge, node: kept.indexOf(edge.node) })) } as PlanNode;
      }
      const tape = this.tapes.get(node.id);
      const progress = this.#progress.get(node.id) as { done: number };
      return tape === undefined ? node : { ...node, source: spoolSource(node.source, tape, progress) };
    });
  }

  /** Takes the steps to `cursor`, and gives a function that plays an author from there. */
  async open(prompter: Prompter, cursor: Cursor) {
    const players = new Map([...this.tapes].map(([author, path]) => [author, new Player(prompter, author, path)]));
    for (const [author, player] of players) await player.skip(Object.hasOwn(cursor, author) ? cursor[author] : 0);
    await prompter.turn({ kind: "opening", cursor }, (dealer) => dealer.tick());
    return (author: string, cut: (lines: number) => Promise<void>) =>
      (players.get(author) as Player).play((lines, bytes) => {
        (this.#progress.get(author) as { done: number }).done = bytes;
        return cut(lines);
      });
  }
}
