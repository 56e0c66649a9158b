import { OnceflowError } from "../data/errors.ts";
import { surveyFollowers } from "../recovery/survey.ts";
import { abortable } from "../runtime/clock.ts";
import { command } from "../runtime/commands.ts";
import type { Ending } from "../runtime/events.ts";
import type { RunOptions } from "../runtime/options.ts";
import type { LedgerEntry } from "../sinks/ledger.ts";
import { Hand } from "./hand.ts";
import { shardsUpTo } from "./layout.ts";
import { SESSION_TIMEOUT } from "./options.ts";
import { isAtRest } from "./view.ts";
import { running, type Visit } from "./visit.ts";
import { Watch } from "./watch.ts";

/** In milliseconds. */
const LOOK_EVERY = 50;
const MOST_ROUNDS = 3;

/** Runs all shards here with no input, until nothing is left in an outbox or a shuffle. */
async function runDry({ site, ledger, signal }: Visit, options: RunOptions): Promise<void> {
  const ending = new AbortController();
  const end = (how: Ending) => ending.abort(how);
  const goal = Object.fromEntries(site.inputs.map(({ id }) => [id, []]));
  const onEvent: RunOptions["onEvent"] = (event) => {
    if (event.kind === "notice" || event.kind === "recovering") options.onEvent?.(event);
    // A run of one shard has no shuffle and no share. Its first progress comes before its first record.
    if (event.kind === "progress" && !site.layout) void hand.keep([], SESSION_TIMEOUT);
  };
  const changed = () => hand.held.length < site.count && started && end({ kind: "stopped" });
  const watch = new Watch(site, ledger);
  const run = { ...options, until: "end", drain: false, onEvent } as const;
  const hand: Hand = new Hand({ site, watch, goal, run, changed, ended: end });
  let started = false;
  hand.take(shardsUpTo(site.count));
  started = true;
  void watch.run(LOOK_EVERY, true, ending.signal).then((error) => error && end({ kind: "failed", error }));
  const rest = async () => {
    for (let resting = false; !resting; ) {
      const { settled } = hand;
      resting = isAtRest(await watch.next(ending.signal), goal, site.clocks) && settled && !!site.layout;
    }
  };
  await abortable(signal, rest()).catch(() => undefined);
  end({ kind: "stopped" });
  await hand.keep([], SESSION_TIMEOUT);
  const how: Ending = ending.signal.reason;
  if (how.kind === "failed") throw how.error;
  if (how.kind !== "conflict") return;
  const { code, what } = how.conflicts[0];
  throw new OnceflowError("fatal", code, `${what} Settle that with onceflow resolve first.`);
}

/** Gives all shards' entries once every follower holds their last checkpoints, and every shuffle is consumed. */
export async function drain(visit: Visit, options: RunOptions): Promise<LedgerEntry[]> {
  const { site, ledger, each } = visit;
  await site.ensureShuffles();
  for (let round = 0; round < MOST_ROUNDS; round++) {
    await runDry(visit, options);
    const standings = await ledger.read();
    const view = { standings, ends: await site.ends(site.shuffles, "highWatermark") };
    const followed = await each(options, (...shard) =>
      command(...shard, async ({ destinations, lead }) => {
        const followers = destinations.filter((one) => one !== lead.destination && one.session.holds);
        return (await surveyFollowers(followers, lead.entry?.checkpoint)).every(({ move }) => move === "skip");
      }),
    );
    if (isAtRest(view, {}, []) && followed.every(Boolean)) return standings.map(({ entry }) => entry);
  }
  throw running();
}
