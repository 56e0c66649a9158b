import type { Fault } from "./fault.ts";

/** How long a woken command gets to do harm, in milliseconds. Unlike a pipeline, it need not end. */
const GRACE = 5000;

/** Freezes the loader in an open transaction, lets a second copy commit, and wakes the first. */
export const freeze: Fault = {
  weight: 4,
  async strike(scene, dice) {
    const { loader: first, findings } = scene;
    const thaw = await scene.freeze(dice.pick(["after-stage", "after-prepare", "before-decide"] as const));
    await scene.hit();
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
