import { setTimeout as sleep } from "node:timers/promises";
import { counted } from "../../../cli/text.ts";
import { STATE_FOLDER } from "../child/messages.ts";
import type { Scene } from "../scene.ts";
import { inPostgres } from "../subjects/subject.ts";
import { readWhenUp } from "../wait.ts";
import { type Fault, needsPostgres, setback } from "./fault.ts";

/** The loader wakes with a transaction open just as the server goes, so its COMMIT races the crash. */
export const crashPostgres: Fault = {
  weight: 3,
  unfit: needsPostgres,
  async strike(scene, dice) {
    const postgres = await scene.servers.postgres();
    const thaw = await scene.freeze();
    const noticed = setback(scene);
    await scene.hit();
    await Promise.all([thaw(), sleep(dice.below(5)).then(() => postgres.crash())]);
    const proof = await noticed();
    await postgres.start();
    return postgres.log().includes("automatic recovery in progress")
      ? `the server recovered from its log${proof}`
      : undefined;
  },
};

/** Where rows are overwritten, only the ledger tells how many were written. */
async function rowsIn({ subject }: Scene): Promise<number> {
  let rows = 0;
  for (const { outlet, targets, rewritten } of subject.stores.filter(inPostgres)) {
    if (rewritten.length > 0) rows += (await readWhenUp(outlet, ({ standing }) => standing()))?.rows ?? 0;
    else for (const target of targets) rows += await readWhenUp(outlet, ({ count }) => count(target));
  }
  return rows;
}

/**
 * A follower elsewhere that has got what the lead then loses stops the run, as it must. So the lead loses just the
 * decision that no follower has yet.
 */
async function loseLastDecision(scene: Scene): Promise<string | undefined> {
  const postgres = await scene.servers.postgres();
  const checkpoint = async () =>
    (await readWhenUp(scene.subject.stores[0].outlet, ({ standing }) => standing()))?.checkpoint;
  const thaw = await scene.freeze();
  const promote = await postgres.detachedReplica();
  await scene.freeze("after-decide", thaw);
  const decided = await checkpoint();
  await Promise.all([scene.loader.end(), scene.hit(), scene.watch.stop()]);
  await promote();
  const lost = decided !== (await checkpoint());
  scene.watch.start();
  scene.start();
  return lost ? "the promoted replica lacked the last decision, which no follower had got" : undefined;
}

/** A streaming replica is cut off, the loader commits more, the primary crashes, and the replica is promoted. */
export const failOver: Fault = {
  weight: 1,
  unfit: needsPostgres,
  async strike(scene) {
    if (!scene.subject.stores.every((store) => inPostgres(store) || store.id === STATE_FOLDER))
      return loseLastDecision(scene);
    const postgres = await scene.servers.postgres();
    const promote = await postgres.detachedReplica();
    const replicated = await rowsIn(scene);
    await scene.until("commits that the replica lacks", async () => (await rowsIn(scene)) > replicated);
    const thaw = await scene.freeze();
    const before = await rowsIn(scene);
    const noticed = setback(scene);
    await scene.hit();
    // A read that began on the old server must not end on the new one.
    await scene.watch.stop();
    scene.watch.excuseOffsets();
    await promote();
    const lost = before - (await rowsIn(scene));
    scene.watch.start();
    await thaw();
    const proof = await noticed();
    return lost > 0 ? `the promoted replica lacked ${counted(lost, "committed row")}${proof}` : undefined;
  },
};
