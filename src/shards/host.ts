import { once } from "node:events";
import { type Conflict, classify, messageOf, type OnceflowError } from "../data/errors.ts";
import { misfits } from "../recovery/claim.ts";
import { fingerprintOf } from "../recovery/fingerprint.ts";
import { wrongShards } from "../recovery/shards.ts";
import { approach } from "../runtime/approach.ts";
import { Attempt } from "../runtime/attempt.ts";
import { abortable, atMost, sleep, systemClock } from "../runtime/clock.ts";
import { system } from "../runtime/environment.ts";
import type { Ending, Outcome, RunEvent } from "../runtime/events.ts";
import type { Program, RunOptions } from "../runtime/options.ts";
import { loadPipeline } from "../runtime/program.ts";
import { NOTHING, RunState } from "../runtime/run-state.ts";
import { settle } from "../runtime/settings.ts";
import type { ShardLedger, ShardStanding } from "../sinks/ledger.ts";
import type { Sink } from "../sinks/sink.ts";
import { patiently } from "../workflow/patience.ts";
import { founding } from "./arrangement.ts";
import { Hand } from "./hand.ts";
import { layoutOf } from "./layout.ts";
import { Membership } from "./membership.ts";
import { checkShardOptions, SESSION_TIMEOUT, TRIM_EVERY } from "./options.ts";
import { epochOf, isOvertaken, passage } from "./overtaken.ts";
import { requireShardable } from "./plan.ts";
import { Site, shardLedgerOf } from "./site.ts";
import { homeOf } from "./topics.ts";
import { trim } from "./trim.ts";
import { type Ends, isAtRest } from "./view.ts";
import { Watch } from "./watch.ts";

/** In milliseconds. */
const LOOK_EVERY = { least: 50, finite: 100, most: 500 };
const LAST_TRIM = 2000;
const NEVER = new AbortController().signal;

interface Arrival {
  readonly site: Site;
  readonly lead: Sink;
  readonly goal: Ends | undefined;
  /** Found before joining, or a process that can run no shard would take some from others, or be ready as a standby. */
  readonly conflicts: readonly Conflict[];
}

/** Finds the pipeline's layout or makes its first one, and refuses a process that has another in mind. */
async function arrive(attempt: Attempt, state: RunState, count: number): Promise<Arrival> {
  const found = await approach(attempt, state);
  homeOf(found.plan);
  if (count > 1) requireShardable(found.plan);
  const ledger = shardLedgerOf(found);
  let from = (await ledger.read()).map(({ entry }) => entry);
  if (count > 1 && !layoutOf(from[0]) && !from[0]?.checkpoint) {
    await ledger.arrange({ from, to: await founding(found, count, from) });
    from = (await ledger.read()).map(({ entry }) => entry);
  }
  const layout = layoutOf(from[0]);
  if ((layout?.count ?? 1) !== count) throw wrongShards(layout?.count ?? 1, count);
  const site = new Site(state.program, await loadPipeline(state.program), found, layout);
  const close = () => void site.close();
  attempt.signal.addEventListener("abort", close);
  const conflicts = misfits(from[0], fingerprintOf(site.plan));
  if (conflicts.length === 0) await site.ensureShuffles();
  const goal = layout && state.settings.until === "end" ? await site.ends(site.inputs, "lastStable") : undefined;
  attempt.signal.removeEventListener("abort", close);
  return { site, lead: found.lead.destination.sink, goal, conflicts };
}

/** Undefined if it was stopped first. */
async function keepArriving(state: RunState, count: number): Promise<Arrival | undefined> {
  const { signal = NEVER, onEvent, connectTimeout } = state.settings;
  const emit = (event: RunEvent) => onEvent?.(event);
  return patiently({ signal, connectTimeout, emit }, () => {
    const attempt = new Attempt(systemClock, emit);
    return attempt.run(() => abortable(signal, arrive(attempt, state, count)));
  }).catch((error) => (signal.aborted ? undefined : Promise.reject(error)));
}

/** Runs the shards that the group deals to this process, until something ends it. */
async function serve({ site, goal }: Arrival, ledger: ShardLedger, options: RunOptions): Promise<Outcome> {
  const { signal: stop = NEVER, onEvent, sessionTimeout = SESSION_TIMEOUT } = options;
  const [ending, over] = [new AbortController(), new AbortController()];
  const end = (how: Ending) => ending.abort(how);
  const fail = (error: OnceflowError | undefined) => error && end({ kind: "failed", error });
  const notice = (code: string, message: string) => onEvent?.({ kind: "notice", code, message });
  let told = "";
  const changed = () => {
    const standing = { held: hand.held, member: membership.joined };
    if (JSON.stringify(standing) === told || ending.signal.aborted) return;
    told = JSON.stringify(standing);
    onEvent?.({ kind: "shards", pipeline: site.name, count: site.count, ...standing });
  };
  const watch = new Watch(site, ledger);
  const hand: Hand = new Hand({ site, watch, goal, run: options, changed: () => queueMicrotask(changed), ended: end });
  const membership: Membership = new Membership({ site, hand, watch, sessionTimeout, notice, changed });
  const trimmed = (standings: readonly ShardStanding[], shards: readonly number[]) =>
    trim(site, standings, shards).catch((error) => {
      if (!over.signal.aborted)
        notice("TRIM_FAILED", `Consumed rows stay in the shuffle's topic for now. ${messageOf(error)}`);
    });

  async function trimming(): Promise<void> {
    while (site.shuffles.length > 0) {
      const { standings } = await watch.next(ending.signal);
      await sleep(systemClock, TRIM_EVERY, ending.signal);
      // The lead may have gone back since.
      const now = (await watch.next(ending.signal)).standings;
      await trimmed(
        standings,
        hand.held.filter((shard) => epochOf(now[shard]) >= epochOf(standings[shard])),
      );
    }
  }
  async function finishing(): Promise<void> {
    const shuffles = site.shuffles.map(({ id }) => id);
    let passing: ReturnType<typeof passage> | undefined;
    while (goal) {
      // A shard finds what would stop it only as it starts.
      const settled = membership.joined && hand.settled;
      const view = await watch.next(ending.signal);
      if (!settled) continue;
      if (isOvertaken(view, goal, hand.held)) passing ??= passage(goal, shuffles, view);
      if (!isAtRest(view, goal, site.clocks) && !passing?.next(view).done) continue;
      end({ kind: "done" });
      return atMost(systemClock, LAST_TRIM, trimmed(view.standings, hand.held));
    }
  }

  const every = Math.min(
    goal ? LOOK_EVERY.finite : LOOK_EVERY.most,
    Math.max(LOOK_EVERY.least, (options.checkpointEvery ?? Infinity) / 2),
  );
  changed();
  void watch.run(every, !!goal, over.signal).then(fail);
  void membership.run(over.signal).then(fail);
  const chores = Promise.allSettled([trimming(), finishing()]);
  await abortable(stop, once(ending.signal, "abort")).catch(() => end({ kind: "stopped" }));
  await Promise.all([membership.retire(), chores]);
  over.abort();
  await membership.close();
  return { ...(ending.signal.reason as Ending), ...hand.summary };
}

/** `run`, for a process that shares the pipeline's shards with others. */
export async function runShards(program: Program, options: RunOptions): Promise<Outcome> {
  const attempt = new Attempt(systemClock, () => undefined);
  let state: RunState | undefined;
  const ended = (ending: Ending) => ({
    ...ending,
    pipeline: state?.name ?? options.name ?? "",
    committed: NOTHING,
    reasons: [],
  });
  try {
    const count = checkShardOptions(options);
    state = new RunState(program, settle(options), system);
    const arrival = await keepArriving(state, count);
    if (!arrival) return ended({ kind: "stopped" });
    const { site, lead, conflicts } = arrival;
    attempt.own(site);
    if (conflicts.length > 0) return ended({ kind: "conflict", conflicts });
    const context = { pipeline: site.name, shard: 0, inputs: [], signal: attempt.signal, notice: attempt.notice };
    const { ledger } = attempt.own(await lead.connect(context));
    return await serve(arrival, ledger?.shards as ShardLedger, options);
  } catch (error) {
    return ended({ kind: "failed", error: classify(error) });
  } finally {
    await attempt.close();
  }
}
