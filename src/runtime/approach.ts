import type { Plan } from "../plan/plan.ts";
import { type Connections, connect } from "../recovery/connections.ts";
import { fingerprintOf } from "../recovery/fingerprint.ts";
import { findLead, type Lead } from "../recovery/survey.ts";
import type { Fingerprint } from "../sinks/ledger.ts";
import type { Attempt } from "./attempt.ts";
import { loadPipeline, planOf } from "./program.ts";
import type { RunState } from "./run-state.ts";

export interface Approach extends Connections {
  readonly params: unknown;
  readonly plan: Plan;
  readonly fingerprint: Fingerprint;
  readonly lead: Lead;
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
  const connections = await connect(plan, {
    until: settings.until,
    signal,
    notice,
    memos,
    opened: own,
    reads: !state.guest,
  });
  return {
    ...connections,
    params,
    plan,
    outdated: () => pipeline.outdated?.(params, signal),
    fingerprint: fingerprintOf(plan),
    lead: await findLead(connections.destinations),
  };
}
