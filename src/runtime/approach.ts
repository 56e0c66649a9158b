import { storedIn } from "../checkpoint/deposit.ts";
import type { Destination } from "../checkpoint/destination.ts";
import { inputFolder } from "../checkpoint/folder.ts";
import type { Plan } from "../plan/plan.ts";
import { type Connections, type ConnectOptions, connect, connectTo } from "../recovery/connections.ts";
import { fingerprintOf } from "../recovery/fingerprint.ts";
import { findLead, type Lead } from "../recovery/lead.ts";
import type { Fingerprint } from "../sinks/ledger.ts";
import type { Sink, SinkInput } from "../sinks/sink.ts";
import type { Attempt } from "./attempt.ts";
import { loadPipeline, planOf } from "./program.ts";
import type { RunState } from "./run-state.ts";

export interface Approach extends Connections {
  readonly params: unknown;
  readonly plan: Plan;
  readonly fingerprint: Fingerprint;
  readonly lead: Lead;
  /** Another session of a destination, for rows of other schemas. */
  readonly reconnect: (destination: Destination, inputs: readonly SinkInput[]) => Promise<Destination>;
  readonly outdated: () => Promise<void> | undefined;
}

/** What every start and every command begins with: plan, connect and read the ledger. Changes nothing. */
export async function approach(attempt: Attempt, state: RunState): Promise<Approach> {
  const { settings, found, memos } = state;
  const { signal, notice, own } = attempt;
  const pipeline = await loadPipeline(state.program);
  state.name = settings.name ?? pipeline.name;
  const params = pipeline.prepare ? await pipeline.prepare(settings.params, found, signal) : settings.params;
  const plan = { ...planOf(pipeline, params, settings), name: state.name };
  const options: ConnectOptions = {
    until: settings.until,
    folder: inputFolder(settings.state, plan.name),
    stored: (step) => storedIn(lead.ledger, step),
    pausable: !!settings.debug,
    signal,
    stopping: settings.signal,
    notice,
    memos,
    opened: own,
    reads: !state.guest,
  };
  const { sources, destinations } = await connect(plan, options);
  const keeper = async (sink: Sink | undefined) =>
    sink &&
    (destinations.find((other) => other.sink.kind === sink.kind && other.sink.key === sink.key) ??
      connectTo(plan.name, { sink, steps: [], inputs: [] }, options));
  const lead = await findLead(destinations, {
    named: await keeper(settings.ledger?.sink),
    local: await keeper(await state.environment.localLead?.(settings.state)),
  });
  state.lead = lead.destination.sink.kind;
  const idempotent = destinations.filter((other) => other.session.idempotent && other !== lead.destination);
  const withReceipt = async (destination: Destination): Promise<Destination> => {
    const index = idempotent.indexOf(destination);
    if (index < 0) return destination;
    const { Receipt } = await import("../checkpoint/receipt.ts");
    const run = { state: settings.state, pipeline: plan.name, shard: 0, maxRejected: settings.maxRejected };
    const sink = { kind: destination.sink.kind, index, steps: destination.steps.map(({ id }) => id) };
    return { ...destination, receipt: new Receipt({ ...run, ...sink, ledger: lead.ledger }) };
  };
  return {
    sources,
    destinations: await Promise.all([...new Set([...destinations, lead.destination])].map(withReceipt)),
    reconnect: async (destination, inputs) => ({
      ...destination,
      ...(await connectTo(plan.name, { ...destination, inputs }, options)),
    }),
    params,
    plan,
    outdated: () => pipeline.outdated?.(params, signal),
    fingerprint: fingerprintOf(plan),
    lead,
  };
}
