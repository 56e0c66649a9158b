import { Committer } from "../checkpoint/committer.ts";
import type { OpenDestination } from "../checkpoint/destination.ts";
import { SnapshotStore } from "../checkpoint/store.ts";
import type { Plan } from "../plan/plan.ts";
import { sortsOf } from "../plan/sorts.ts";
import { decideClaim, misfits, type Stop } from "../recovery/claim.ts";
import type { ConnectedSource } from "../recovery/connections.ts";
import { occupiedTargets, recallOf, withPast } from "../recovery/past.ts";
import { endedReload, reloadsOf } from "../recovery/reload.ts";
import { replay } from "../recovery/replay.ts";
import { requireUnmoved, restore } from "../recovery/restore.ts";
import { startsOver, withoutReload } from "../recovery/start-over.ts";
import { divergedFollowers, followerConflicts, survey, surveyFollowers } from "../recovery/survey.ts";
import { type Ledger, type LedgerEntry, ledgerMoved } from "../sinks/ledger.ts";
import { type Approach, approach } from "./approach.ts";
import type { Attempt } from "./attempt.ts";
import { requireEndForSorts } from "./finale.ts";
import { Pool } from "./pool.ts";
import { minus, type RunState } from "./run-state.ts";
import { outlineOf } from "./topology.ts";

export interface Started {
  readonly kind: "started";
  readonly plan: Plan;
  readonly pool: Pool;
  readonly sources: readonly ConnectedSource[];
  readonly destinations: readonly OpenDestination[];
  readonly ledger: Ledger;
  readonly committer: Committer;
  readonly reloads: boolean;
  readonly outdated: Approach["outdated"];
}

/** Checks that the pipeline and its input fit the ledger, and only then claims it: a mistaken copy evicts nobody. */
async function claim(
  attempt: Attempt,
  state: RunState,
  found: Approach,
): Promise<Stop | { kind: "claim"; entry: LedgerEntry }> {
  const { lead, fingerprint } = found;
  const claimant = { run: state.run, held: state.claim, fingerprint };
  const early = decideClaim(lead.entry, { ...claimant, startPoints: {} });
  if (early.kind !== "claim") return early;
  const [{ positions, conflicts }, diverged] = await Promise.all([
    survey(found, lead.entry),
    divergedFollowers(found.destinations, lead),
  ]);
  state.reached = true;
  if (conflicts.length > 0) {
    // A live copy may have moved on since the ledger was read, and then the old positions prove nothing.
    if (lead.entry) await requireUnmoved(lead.ledger, lead.entry);
    return { kind: "conflict", conflicts };
  }
  if (diverged.length > 0) return { kind: "conflict", conflicts: diverged };
  for (const [id, start] of Object.entries(positions)) {
    if (!lead.entry?.positions[id]) state.startPoints = { [id]: start, ...state.startPoints };
  }
  const occupied = await occupiedTargets(found, lead.entry);
  let decision = early as ReturnType<typeof decideClaim>;
  await attempt.phase("claim", early.entry.checkpoint?.epoch ?? 0, () =>
    lead.ledger.amend((entry) => {
      // A reset in between leaves this run with no start points.
      if (!entry?.checkpoint && lead.entry?.checkpoint) throw ledgerMoved();
      // So does the end of a reload: the positions that were surveyed lie in its middle.
      if (endedReload(entry) && entry?.snapshot !== lead.entry?.snapshot) throw ledgerMoved();
      decision = decideClaim(entry, { ...claimant, startPoints: { ...positions, ...state.startPoints } });
      if (decision.kind === "claim") decision = { ...decision, entry: withPast(decision.entry, found.plan, occupied) };
      return decision.kind === "claim" ? decision : undefined;
    }),
  );
  return decision;
}

/** A guest's stand-in for `claim`: the same checks, and no change. */
async function visit(state: RunState, found: Approach): ReturnType<typeof claim> {
  const entry = found.lead.entry as LedgerEntry;
  const conflicts = [...misfits(entry, found.fingerprint), ...(await survey(found, entry)).conflicts];
  state.reached = true;
  return conflicts.length > 0 ? { kind: "conflict", conflicts } : { kind: "claim", entry };
}

async function dropReload(state: RunState, { lead }: Approach, detail: string): Promise<void> {
  const run = state.environment.randomId();
  await lead.ledger.amend((entry) => {
    if (!entry || entry.snapshot !== lead.entry?.snapshot || entry.claim.run !== lead.entry.claim.run)
      throw ledgerMoved();
    return withoutReload(entry, { run, generation: entry.claim.generation + 1 }, detail);
  });
  state.claim = undefined;
  state.startPoints = {};
}

/** Starting and recovering are this one path. */
export async function start(
  attempt: Attempt,
  state: RunState,
): Promise<Started | Stop | { readonly kind: "done" | "outdated" }> {
  const { settings, environment } = state;
  const { own, phase, emit } = attempt;
  // The workers load their code while the connections are made.
  const pool = own(new Pool(environment, state.program, settings.workers));
  const found = await approach(attempt, state);
  const { plan, params, sources, lead } = found;
  const { ledger } = lead;
  const reloads = reloadsOf(found);
  requireEndForSorts(plan, sources);
  if (lead.entry?.checkpoint && lead.entry.checkpoint.id === state.reloaded) {
    // Only the answer to the last COMMIT was lost.
    state.saw(lead.entry);
    return { kind: "done" };
  }
  if (state.guest && !ledger.letters?.waiting) return { kind: "done" };
  const planOptions = { workers: settings.workers, optimize: settings.optimize, debug: !!settings.debug };
  pool.plan({ params, planOptions, outline: outlineOf(plan) });
  const disk = own(await environment.openDisk(settings.state, plan.name));

  const claimed = await (state.guest ? visit(state, found) : claim(attempt, state, found));
  if (claimed.kind === "conflict" && !state.guest && startsOver(plan, claimed.conflicts)) {
    attempt.notice("RELOAD_RESTARTED", `${claimed.conflicts[0].what} The reload starts over.`);
    await dropReload(state, found, claimed.conflicts[0].what);
    return { kind: "outdated" };
  }
  if (claimed.kind !== "claim") return claimed;
  const { entry } = claimed;
  const epoch = entry.checkpoint?.epoch ?? 0;
  state.claim = entry.claim;
  state.saw(entry);

  const destinations = await Promise.all(
    found.destinations.map(async (destination) => {
      const leads = destination === lead.destination;
      const { recipes = [], ample } = await destination.session.open(leads ? "lead" : "follower");
      return { ...destination, recipes, ample, leads };
    }),
  );
  const followers = destinations.filter(({ leads }) => !leads);
  const standings = await surveyFollowers(followers, entry.checkpoint);
  const conflicts = followerConflicts(standings, entry.checkpoint);
  if (conflicts.length > 0) {
    await requireUnmoved(ledger, entry);
    return { kind: "conflict", conflicts };
  }

  const sinks = destinations.flatMap(({ steps, recipes, leads }) =>
    steps.map((step, input) => [plan.nodes.indexOf(step), { recipe: recipes[input], follows: !leads }]),
  );
  await pool.setUp({
    sinks: Object.fromEntries(sinks),
    state: { spillFolder: disk.scratch, memoryBytes: settings.stateMemory, sharers: environment.sharers },
    bufferBytes: settings.bufferBytes,
    rewound: entry.past?.rewound,
  });
  const store = new SnapshotStore(disk);
  const restored = await phase("restore", epoch, () =>
    restore({ entry, ledger, store, load: (all) => pool.restore(all, sortsOf(plan)) }),
  );
  const debt = await phase("replay", epoch, () => replay(ledger, entry, standings, found, settings.maxRejected));
  if (!debt) return { kind: "outdated" };

  const committer = new Committer({
    entry,
    debt,
    destinations,
    store,
    phase,
    recall: recallOf(plan, entry.past?.rewound),
    maxRejected: settings.maxRejected,
    drains: reloads || !!settings.drain || sources.every(({ source }) => source.drains),
    reloading: reloads
      ? (id) => {
          state.reloaded = id;
        }
      : undefined,
    now: environment.clock.now,
    decided(decided, refused) {
      const before = state.committed;
      state.saw(decided, refused);
      emit({
        kind: "checkpoint",
        checkpoint: decided.checkpoint,
        added: minus(state.committed, before),
        run: state.committed,
      });
    },
  });
  const from = entry.checkpoint;
  emit({ kind: "started", pipeline: plan.name, from, workers: settings.workers, state: from ? restored : "none" });
  return { kind: "started", plan, pool, sources, destinations, ledger, committer, reloads, outdated: found.outdated };
}
