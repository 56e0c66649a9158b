import { depositOf, type Stored } from "../checkpoint/deposit.ts";
import type { Destination } from "../checkpoint/destination.ts";
import { OnceflowError } from "../data/errors.ts";
import { groupBy } from "../data/tally.ts";
import { inputSchema, type Plan, type SinkNode } from "../plan/plan.ts";
import type { Source, SourceContext, SourceSession } from "../sources/source.ts";

export interface ConnectedSource {
  /** Its index in the plan. */
  readonly node: number;
  readonly source: Source;
  readonly session: SourceSession;
}

export interface Connections {
  readonly sources: readonly ConnectedSource[];
  readonly destinations: readonly Destination[];
}

export interface ConnectOptions extends Omit<SourceContext, "memo" | "pipeline" | "deposited"> {
  /** Reads from the lead, once that is known. */
  readonly stored?: Stored;
  readonly pausable?: boolean;
  /** Each source's memo, by its id. Missing ones are added. */
  readonly memos: Map<string, SourceContext["memo"]>;
  readonly stopping?: AbortSignal;
  /** Whether to connect to the sources. */
  readonly reads: boolean;
  /** Called with everything that is opened, also after a failure. */
  opened(session: { close(): Promise<void> }): void;
}

function stepsBySink(plan: Plan): SinkNode[][] {
  const steps = plan.nodes.filter((node) => node.kind === "sink");
  return groupBy(steps, ({ target: { sink } }) => JSON.stringify([sink.kind, sink.key]));
}

export async function connectTo(
  pipeline: string,
  { sink, steps, inputs }: Omit<Destination, "session">,
  { signal, stopping, notice, opened }: ConnectOptions,
): Promise<Destination> {
  const session = await sink.connect({ pipeline, shard: 0, inputs, signal, stopping, notice });
  opened(session);
  return { sink, session, steps, inputs };
}

/** Connects to all of a plan's sources and sinks at once. */
export async function connect(plan: Plan, options: ConnectOptions): Promise<Connections> {
  const { until, signal, notice, memos, opened } = options;
  const reloads = plan.nodes.some((node) => node.kind === "sink" && node.target.reloads);
  const stored = reloads ? undefined : (plan.script ?? options).stored;
  const folder = stored || options.pausable ? options.folder : undefined;
  const pipeline = plan.name;
  const read = plan.nodes.flatMap((step, node) => (step.kind === "source" ? { node, source: step.source } : []));
  const twice = read.find(({ source }, i) => read.findIndex((other) => other.source.id === source.id) < i);
  if (twice) {
    const message = `The pipeline reads ${twice.source.id} twice. Call "from" once, and use its stream twice.`;
    throw new OnceflowError("usage", "SOURCE_TWICE", message);
  }
  const connectSource = async ({ node, source }: (typeof read)[number]) => {
    const memo = memos.get(source.id) ?? new Map();
    memos.set(source.id, memo);
    const deposited = stored && (() => depositOf(source.id, stored, signal));
    const session = await source.connect({ pipeline, folder, deposited, until, memo, signal, notice });
    opened(session);
    return { node, source, session };
  };
  const connectSink = (steps: SinkNode[]) => {
    const inputs = steps.map((step) => ({
      name: step.target.name,
      options: step.target.options,
      schema: inputSchema(plan, step),
      key: step.target.changes?.key,
    }));
    return connectTo(pipeline, { sink: steps[0].target.sink, steps, inputs }, options);
  };
  const [sources, destinations] = await Promise.all([
    Promise.all(options.reads ? read.map(connectSource) : []),
    Promise.all(stepsBySink(plan).map(connectSink)),
  ]);
  return { sources, destinations };
}
