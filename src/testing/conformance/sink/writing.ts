import { setTimeout as sleep } from "node:timers/promises";
import { CHANGE, DELETE, UPSERT } from "../../../data/change.ts";
import { demand, demandEqual, demandSame, show, succeeds } from "../rules.ts";
import type { Load, Row, Staged } from "./copy.ts";
import { KEYED, type SinkRule, type Trial } from "./trial.ts";

const ALL = ["lead", "follower", "idempotent"] as const;
const REFUSE = "refuse me";

const put = (id: number, note: string): Row => ({ id, note, [CHANGE.name]: UPSERT });
const drop = (id: number): Row => ({ id, [CHANGE.name]: DELETE });

/** Ways to bring a transaction to the point of a crash. The shares are of the time that a whole commit took. */
function crashPoints(took: number): [point: string, reach: (staged: Staged) => Promise<unknown>][] {
  const during = (share: number) => async (staged: Staged) => {
    await staged.prepare();
    // The session is given up under it, so it may end in any way.
    staged.commit().catch(() => undefined);
    if (share > 0) await sleep(took * share);
  };
  return [
    ["after write", async () => undefined],
    ["after prepare", (staged) => staged.prepare()],
    ["as commit began", during(0)],
    ["in the middle of commit", during(0.5)],
    ["after commit", (staged) => staged.finish()],
  ];
}

async function crashes(trial: Trial): Promise<void> {
  const loads = [trial.load()];
  let copy = await trial.start();
  const first = await copy.stage(loads[0]);
  await first.prepare();
  const began = performance.now();
  await first.commit();
  for (const [point, reach] of crashPoints(performance.now() - began)) {
    trial.at(`After a crash ${point}`);
    const load = trial.load(loads.at(-1));
    const { id, parent } = load.checkpoint;
    await reach(await copy.stage(load));
    await copy.crash();
    const allowed = point === "after commit" ? [id] : point.includes("commit") ? [id, parent] : [parent];
    copy = await trial.recover(async (next) => {
      const held = next.held.id;
      if (trial.role !== "idempotent") {
        demand(allowed.includes(held), `It holds ${held}, and must hold ${allowed.join(" or ")}.`);
      }
      if (held !== id) await next.apply(load);
    });
    loads.push(load);
    await trial.expect(...loads);
  }
}

/** The rules that leads and followers share. */
export const WRITING: readonly SinkRule[] = [
  {
    name: "commit",
    says: "Once commit returns, a reader sees every row of the checkpoint, equal rows included.",
    roles: ALL,
    async check(trial) {
      const copy = await trial.start();
      await trial.expect();
      trial.at("After a commit with two equal rows");
      const [twin] = trial.rows(1);
      const first = trial.load(undefined, [trial.rows(1200), [twin, twin], trial.rows(1)]);
      await copy.apply(first);
      await trial.expect(first);
      trial.at("After a checkpoint with no rows, and its child");
      const empty = trial.load(first, []);
      const last = trial.load(empty);
      await copy.apply(empty);
      await copy.apply(last);
      await trial.expect(first, last);
    },
  },
  {
    name: "staging",
    says: "Rows stay out of sight until their own commit, also with two checkpoints open, or after abort.",
    roles: ALL,
    async check(trial) {
      const copy = await trial.start();
      const first = trial.load();
      const second = trial.load(first);
      const staged = await copy.stage(first);
      await staged.prepare();
      trial.at("After prepare");
      await trial.expect();
      trial.at("After a commit while its child is staged");
      // A sink may make the child's writes wait for its parent.
      const child = copy.stage(second);
      await Promise.all([child, staged.commit()]);
      await trial.expect(first);
      await (await child).finish();
      await trial.expect(first, second);
      if (trial.role === "lead") return;
      trial.at("After prepare, abort, and the same checkpoint begun again with fewer rows");
      const third = trial.load(second);
      const dropped = await copy.stage(third);
      await dropped.prepare();
      await dropped.abort();
      const fewer: Load = { ...third, writes: third.writes.slice(1) };
      await copy.apply(fewer);
      await trial.expect(first, second, fewer);
    },
  },
  {
    name: "crash",
    says: "After a crash at any point, the rows and the checkpoint's id agree, and recovery leaves each row once.",
    roles: ALL,
    check: crashes,
  },
  {
    name: "undecided",
    says: "The rows of a checkpoint that was never decided never appear, though its epoch is used again.",
    roles: ALL,
    async check(trial) {
      const first = trial.load();
      const copy = await trial.start(first);
      await (await copy.stage(trial.load(first, [trial.rows(2), trial.rows(2), trial.rows(2)]))).prepare();
      await copy.crash();
      trial.at("After a crash past prepare, and another checkpoint of the same epoch");
      const other = trial.load(first);
      await trial.start(other);
      await trial.expect(first, other);
    },
  },
  {
    name: "parent",
    says: "A sink that holds neither a checkpoint nor its parent throws a passing error, and writes nothing.",
    roles: ["lead", "follower"],
    async check(trial) {
      const first = trial.load();
      const copy = await trial.start(first);
      trial.at("After a checkpoint of the next epoch, whose parent has another id");
      demand(!(await succeeds(copy.apply(trial.load(trial.load())))), "It committed.");
      await copy.crash();
      demandEqual("The checkpoint held", (await trial.start()).held.id, first.checkpoint.id);
      await trial.expect(first);
    },
  },
  {
    name: "pipelines",
    says: "Pipelines and shards that share a target keep their checkpoints and rows apart.",
    roles: ALL,
    async check(trial) {
      const loads: Load[] = [];
      for (const identity of [{}, { shard: 1 }, { pipeline: `other "${trial.load().checkpoint.id}"/..` }]) {
        trial.at(`With ${show(identity)} beside the first pipeline`);
        const load = trial.load();
        const copy = await trial.start(undefined, identity);
        demandEqual("The checkpoint held", copy.held.id, undefined);
        await copy.apply(load);
        await copy.crash();
        loads.push(load);
        await trial.expect(...loads);
      }
      if (trial.role === "idempotent") return;
      demandEqual("The first pipeline's checkpoint", (await trial.start()).held.id, loads[0].checkpoint.id);
    },
  },
  {
    name: "refusals",
    says: "A refused row is named by its write and row, the others are kept, and a follower remembers which it was.",
    roles: ALL,
    needs: "refuses",
    async check(trial) {
      const [a, b, c, d, e] = trial.rows(5);
      const bad = [b, e].map((row) => ({ ...row, note: REFUSE }));
      const load = trial.load(undefined, [[a, bad[0]], [c], [d, bad[1]]]);
      const copy = await trial.start();
      trial.at("After a commit with two rows to refuse");
      const { refused, refusals } = await copy.apply(load);
      demandSame("The refused rows", refused.map(show), bad.map(show));
      await trial.expectRows([a, c, d]);
      if (trial.role !== "follower") return;
      await copy.crash();
      trial.at("After a crash past that commit");
      const places = (list: typeof refusals) => list.map(({ write, row }) => show({ write, row }));
      demandSame("The refusals in holds", places((await trial.start()).held.refused ?? []), places(refusals));
    },
  },
  {
    name: "changes",
    says: "Upserts and deletes take effect as if applied one by one, in order.",
    roles: ALL,
    needs: "changes",
    setting: () => KEYED,
    async check(trial) {
      const first = trial.load(undefined, [
        [put(1, "old"), put(2, "old"), put(3, "old"), put(1, "new"), drop(9)],
        [drop(2), put(4, "old"), drop(3), put(3, "back")],
      ]);
      const copy = await trial.start(first);
      trial.at("After several changes of each key in one checkpoint");
      await trial.expectRows([put(1, "new"), put(3, "back"), put(4, "old")]);
      trial.at("After changes of the rows of an earlier checkpoint");
      await copy.apply(trial.load(first, [[drop(1), put(2, "back"), put(4, "new")]]));
      await trial.expectRows([put(2, "back"), put(3, "back"), put(4, "new")]);
    },
  },
  {
    name: "versions",
    says: "A change that comes again, after a later change of its key, undoes nothing.",
    roles: ["idempotent"],
    needs: "changes",
    setting: () => KEYED,
    async check(trial) {
      const first = trial.load(undefined, [[put(1, "old"), put(2, "old"), drop(3)]]);
      const zombie = await trial.start(first);
      await trial.start(trial.load(first, [[put(1, "new"), drop(2), put(3, "new")]]));
      trial.at("After a frozen copy woke and sent an earlier checkpoint again");
      await succeeds(zombie.apply(first));
      await trial.expectRows([put(1, "new"), put(3, "new")]);
    },
  },
];
