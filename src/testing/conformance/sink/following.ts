import { demand, demandEqual, succeeds } from "../rules.ts";
import type { SinkRule } from "./trial.ts";

/** The rules for sinks that follow. */
export const FOLLOWING: readonly SinkRule[] = [
  {
    name: "holds",
    says: "holds gives the id that was committed last, even of a checkpoint with no rows, and needs no open.",
    roles: ["follower"],
    async check(trial) {
      const expectHeld = async (id: string | undefined) => {
        const copy = await trial.connect();
        demandEqual("The checkpoint held", (await copy.session.holds?.())?.id, id);
        await copy.crash();
      };
      trial.at("In a new place");
      await expectHeld(undefined);
      const first = trial.load();
      for (const load of [first, trial.load(first, [])]) {
        trial.at(`After a commit of ${load.writes.flat().length} rows`);
        await (await trial.start(load)).crash();
        await expectHeld(load.checkpoint.id);
      }
    },
  },
  {
    name: "replay",
    says: "A checkpoint that is committed again adds no rows.",
    roles: ["follower", "idempotent"],
    async check(trial) {
      const first = trial.load();
      await (await trial.start(first)).crash();
      trial.at("After the same checkpoint in a new session");
      const copy = await trial.recover((next) => next.apply(first));
      await trial.expect(first);
      trial.at("After a replay and the next checkpoint");
      const second = trial.load(first);
      await copy.apply(second);
      await trial.expect(first, second);
    },
  },
  {
    name: "zombie",
    says: "A frozen copy that wakes and commits doubles nothing, and does not move the sink back.",
    roles: ["follower", "idempotent"],
    async check(trial) {
      const first = trial.load();
      const second = trial.load(first);
      const third = trial.load(second);
      const zombie = await trial.start(first);
      const frozen = await zombie.stage(second);
      await frozen.prepare();
      trial.at("While a frozen copy has a checkpoint prepared");
      const successor = await trial.start(second);
      await successor.apply(third);
      trial.at("After the frozen copy woke, two checkpoints later");
      await succeeds(frozen.commit());
      await trial.expect(first, second, third);
      await Promise.all([zombie.crash(), successor.crash()]);
      const older = await trial.start();
      if (trial.role === "follower") demandEqual("The checkpoint held", older.held.id, third.checkpoint.id);

      trial.at("After two copies committed one checkpoint at once");
      const fourth = trial.load(third);
      const newer = await trial.start();
      await Promise.all([older, newer].map((copy) => succeeds(copy.apply(fourth)).finally(() => copy.crash())));
      await trial.start(fourth);
      await trial.expect(first, second, third, fourth);
    },
  },
  {
    name: "accept",
    says: "After accept, a follower holds the given id, keeps its rows, and goes on from there.",
    roles: ["follower"],
    async check(trial) {
      const loads = [trial.load()];
      await (await trial.start(loads[0])).crash();
      for (const parent of [undefined, trial.load()]) {
        trial.at(parent ? "After accept of a checkpoint that it never saw" : "After accept of none, as in a reset");
        const command = await trial.connect();
        demand(command.session.accept, "The session has no accept, so reset and resolve cannot work.");
        await command.session.accept(parent?.checkpoint.id);
        await command.crash();
        const copy = await trial.start();
        demandEqual("The checkpoint held", copy.held.id, parent?.checkpoint.id);
        const load = trial.load(parent);
        await copy.apply(load);
        await copy.crash();
        loads.push(load);
        await trial.expect(...loads);
      }
    },
  },
];
