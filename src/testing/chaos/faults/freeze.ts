import { STATE_FOLDER } from "../child/messages.ts";
import type { Scene } from "../scene.ts";
import type { Fault } from "./fault.ts";

/** How long a woken command gets to do harm, in milliseconds. Unlike a pipeline, it need not end. */
const GRACE = 5000;

/** A file that the frozen copy holds keeps its successor waiting. Once it wakes, both run until one has to go. */
async function freezeHolder(scene: Scene, thaw: () => Promise<void>): Promise<string> {
  const { loader: first } = scene;
  const heard = scene.start().since();
  const waiting = () => heard("notice") ?? heard("recovering");
  await scene.until("the second copy to wait for the lock", waiting);
  await thaw();
  await scene.caughtUp();
  await first.end();
  scene.findings.checked("fence", "each second copy waited for the first one's lock");
  return `the second copy reported ${waiting()?.code} until the woken one ended`;
}

/** Freezes the loader in an open transaction, lets a second copy commit, and wakes the first. */
export const freeze: Fault = {
  weight: 4,
  async strike(scene, dice) {
    const { loader: first, findings } = scene;
    const thaw = await scene.freeze(dice.pick(["after-stage", "after-prepare", "before-decide"] as const));
    await scene.hit();
    const { stores, lead } = scene.subject;
    if (stores.some((store) => store.embedded && (store.id !== STATE_FOLDER || store === lead)))
      return freezeHolder(scene, thaw);
    scene.start();
    await scene.caughtUp();
    const woken = first.messages.length;
    await thaw();
    // Frozen while staging, it may have had one COMMIT on its way, of which it hears only now.
    const commits = () => first.messages.slice(woken).filter(({ kind }) => kind === "checkpoint").length > 1;
    const ended = () => first.exit !== undefined;
    if (scene.subject.kind === "command") await scene.within(GRACE, ended);
    else {
      await scene.until("the woken copy to end", () => ended() || commits());
      findings.checked("fence", "each woken copy ended as replaced");
      if (commits()) findings.fail("fence", "A woken copy went on committing beside its successor.");
      else if (first.ending !== "as replaced") findings.fail("fence", `A woken copy ended ${first.ending}.`);
    }
    const fate = ended() ? `ended ${first.ending}` : "went on until it was killed";
    await first.end();
    return `the successor committed, and the woken copy ${fate}`;
  },
};
