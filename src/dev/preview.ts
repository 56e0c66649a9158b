import { letterSource } from "../checkpoint/letter-source.ts";
import type { Batch } from "../data/batch.ts";
import { LOCAL } from "../plan/graph.ts";
import type { Edge, OperatorNode, Pipeline, Plan, PlanNode } from "../plan/plan.ts";
import { system } from "../runtime/environment.ts";
import type { Outcome } from "../runtime/events.ts";
import type { RunOptions } from "../runtime/options.ts";
import { isFitting } from "../runtime/probes/chart.ts";
import { rowTexts } from "../runtime/probes/show.ts";
import { runIn } from "../runtime/run.ts";
import { NOTHING } from "../runtime/run-state.ts";
import type { DeadLetter } from "../sinks/ledger.ts";
import type { Source } from "../sources/source.ts";
import { UNCUT } from "../spool/cut.ts";
import { playing } from "../spool/playing.ts";
import { noSnapshots, spoolTarget } from "../spool/sink.ts";
import type { Cache } from "./cache.ts";
import type { StepPreview } from "./report.ts";

const ROWS_SHOWN = 20;
const REASONS_SHOWN = 3;

/** The source's first `limit` records. It acknowledges none, so no offset moves. */
function firstOf(source: Source, limit: number): Source {
  return {
    ...source,
    origin: (partition, position) => source.origin(partition, position),
    async connect(context) {
      const [session, unpack] = await Promise.all([source.connect(context), source.unpacker()]);
      return {
        finite: true,
        inspect: (stored) => session.inspect(stored),
        async *read(from) {
          let left = limit;
          for await (const event of session.read(from)) {
            if (event.kind !== "piece") {
              yield event;
              continue;
            }
            const piece = { bytes: event.piece.bytes, detail: { inner: event.piece.detail, most: left } };
            for (const { count } of unpack(event.piece)) left -= count;
            yield { ...event, piece };
            if (left <= 0) return;
          }
        },
        progress: () => session.progress(),
        close: () => session.close(),
      };
    },
    async unpacker() {
      const unpack = await source.unpacker();
      return function* ({ bytes, detail }) {
        let { inner, most } = detail as { inner: unknown; most: number };
        for (const records of unpack({ bytes, detail: inner })) {
          const count = Math.min(records.count, most);
          yield { ...records, count, refused: records.refused?.filter(({ row }) => row < count) };
          most -= count;
          if (most === 0) return;
        }
      };
    },
  };
}

/** One run of all the steps that the cache leaves within reach, with a tap on each output and none of the sinks. */
export class Preview {
  /** By node: what its outputs gave. Undefined if it is not run. */
  readonly #seen: ({ count: number; rows: string[] }[] | undefined)[] = [];
  readonly #refused = new Map<string, { count: number; origins: Map<string, string> }>();
  readonly #plan: Plan;
  readonly #cache: Cache;
  /** The steps that come after no cached one, but after one that is not run because of the cache. */
  readonly cutOff: string[] = [];

  constructor(plan: Plan, cache: Cache) {
    this.#plan = plan;
    this.#cache = cache;
  }

  run(limit: number, options: RunOptions, prepare: Pipeline["prepare"]): Promise<Outcome> {
    const openDisk = async () => noSnapshots(`${this.#cache.folder}.spill`);
    let tapped: Plan;
    const pipeline: Pipeline = {
      name: this.#plan.name,
      prepare: async (...given) => {
        await prepare?.(...given);
        tapped = this.#tapped(limit);
      },
      plan: () => tapped,
    };
    return runIn({ ...system, openDisk, localLead: undefined }, pipeline, { ...options, ...UNCUT });
  }

  /** Whether there is anything to run. Each attempt starts with it. */
  reach(): boolean {
    const { covered, spools } = this.#cache;
    this.#refused.clear();
    this.cutOff.length = 0;
    for (const [at, node] of this.#plan.nodes.entries()) {
      if (node.kind === "sink") continue;
      const inputs = node.kind === "source" ? [] : node.inputs;
      const fed = node.id !== letterSource.id && inputs.every((edge) => this.#seen[edge.node]);
      const runs = covered.has(node.id) ? spools.some(({ step }) => step === node.id) : fed;
      this.#seen[at] = runs ? node.outputs.map(() => ({ count: 0, rows: [] })) : undefined;
      const lacking = inputs.map((edge) => this.#plan.nodes[edge.node].id).filter((id) => covered.has(id));
      const unspooled = lacking.some(
        (id) => !this.#cache.asked.includes(id) && !spools.some(({ step }) => step === id),
      );
      if (!covered.has(node.id) && unspooled) this.cutOff.push(node.id);
    }
    return this.#seen.some(Boolean);
  }

  /** As the user wrote them, without the planner's own. */
  get steps(): StepPreview[] {
    const { nodes } = this.#plan;
    const kindOf = (node: PlanNode) => (node.kind === "operator" && node.label) || node.kind;
    const written = nodes.filter((node) => !isFitting(kindOf(node)));
    const traced = ({ node, output }: Edge): StepPreview["inputs"] =>
      written.includes(nodes[node])
        ? [{ step: written.indexOf(nodes[node]), output }]
        : (nodes[node] as OperatorNode).inputs.flatMap(traced);
    return written.map((node) => {
      const { id } = node;
      const fed = node.kind === "sink" ? this.#seen[node.inputs[0].node]?.[node.inputs[0].output] : undefined;
      const { count = 0, origins = new Map<string, string>() } = this.#refused.get(id) ?? {};
      return {
        id,
        kind: kindOf(node),
        inputs: node.kind === "source" ? [] : node.inputs.flatMap(traced),
        outputs: fed ? [fed] : this.#seen[nodes.indexOf(node)],
        refused: count,
        faults: [...origins].map(([reason, origin]) => ({ reason, origin })),
        cache: !this.#cache.asked.includes(id) ? undefined : this.#cache.isStale(id) ? "stale" : "cached",
      };
    });
  }

  #refuse({ step, reason, origin }: DeadLetter): void {
    const refused = this.#refused.get(step) ?? { count: 0, origins: new Map() };
    this.#refused.set(step, refused);
    refused.count++;
    if (refused.origins.size < REASONS_SHOWN && !refused.origins.has(reason)) refused.origins.set(reason, origin);
  }

  #tapped(limit: number): Plan {
    this.reach();
    const { covered, spools } = this.#cache;
    const nodes = this.#plan.nodes.map((node) =>
      node.kind === "source" && !covered.has(node.id) ? { ...node, source: firstOf(node.source, limit) } : node,
    );
    const add = (inputs: Edge[], create: OperatorNode["create"]): Edge => {
      const id = `preview ${nodes.length}`;
      return { node: nodes.push({ kind: "operator", id, inputs, route: LOCAL, outputs: [[]], create }) - 1, output: 0 };
    };
    const taps = this.#seen.flatMap((outputs = [], node) =>
      outputs.map((seen, output) =>
        add([{ node, output }], ({ input }) => ({
          push(batch: Batch) {
            seen.count += batch.length;
            if (seen.rows.length < ROWS_SHOWN)
              seen.rows.push(...rowTexts(input, batch, 0, ROWS_SHOWN - seen.rows.length));
            return undefined;
          },
        })),
      ),
    );
    const end = add(taps, () => ({ push: () => undefined }));
    const start = () => ({ positions: {}, totals: NOTHING, async *segments() {} });
    const target = spoolTarget("preview", start, (letter) => this.#refuse(letter));
    nodes.push({ kind: "sink", id: "preview end", inputs: [end], route: LOCAL, target });
    return playing({ ...this.#plan, nodes }, { spools, ends: ["preview end"] });
  }
}
