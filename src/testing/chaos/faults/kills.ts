import { setTimeout as sleep } from "node:timers/promises";
import { PHASES, type Phase } from "../../../runtime/events.ts";
import type { Point } from "../child/messages.ts";
import { type Fault, needsPipeline } from "./fault.ts";

const RECOVERY: readonly Phase[] = ["claim", "restore", "replay"];

export const killWorker: Fault = {
  weight: 16,
  unfit: needsPipeline,
  async strike(scene, dice) {
    await sleep(dice.below(60));
    const heard = scene.loader.since();
    const death = () => heard("recovering", ({ code }) => code === "WORKER_DIED");
    scene.loader.send({ kind: "kill-worker", worker: dice.below(64) });
    await scene.hit();
    await scene.until("the loader to recover", () => heard("recovering"));
    return death()?.message.replace(/:.*/, ", and the run recovered in process");
  },
};

/** Now and then the next copy is killed too, at some time while it starts. */
export const kill: Fault = {
  weight: 8,
  async strike(scene, dice) {
    const { loader } = scene;
    await sleep(dice.below(250));
    await Promise.all([loader.end(), scene.hit()]);
    const again = dice.below(4) === 0 ? dice.below(800) : undefined;
    if (again !== undefined) {
      scene.start();
      await sleep(again);
      await scene.loader.end();
    }
    scene.start();
    if (loader.exit !== "SIGKILL") return undefined;
    return again === undefined ? "ended by SIGKILL" : `ended by SIGKILL, and so was the next copy after ${again} ms`;
  },
};

/** A point of recovery is reached by killing a worker, or the whole process, first. */
function killAt(point: Point, recovery: boolean): Fault {
  return {
    weight: 1,
    unfit: needsPipeline,
    async strike(scene, dice) {
      const trap = { kind: "trap", point, signal: "SIGKILL" } as const;
      const atStart = recovery && dice.below(3) === 0;
      await sleep(dice.below(60));
      if (atStart) await scene.loader.end().then(() => scene.start(trap));
      const { loader } = scene;
      const heard = loader.since();
      loader.doomed = true;
      if (!atStart) loader.send(trap);
      if (recovery && !atStart) loader.send({ kind: "kill-worker", worker: 0 });
      await scene.until(`the point ${point}`, () => heard("trapped") || loader.exit !== undefined);
      await Promise.all([scene.hit(), loader.ended]);
      const trapped = heard("trapped");
      loader.doomed = trapped !== undefined;
      if (!trapped) return undefined;
      scene.start();
      return `ended ${loader.ending} in epoch ${trapped.epoch}${recovery ? `, while ${atStart ? "starting" : "recovering"}` : ""}`;
    },
  };
}

export const KILLS_AT_POINTS = Object.fromEntries(
  PHASES.flatMap((phase) =>
    (["before", "after"] as const).map((edge) => [
      `kill-${edge}-${phase}`,
      killAt(`${edge}-${phase}`, RECOVERY.includes(phase)),
    ]),
  ),
) as Readonly<Record<`kill-${Point}`, Fault>>;
