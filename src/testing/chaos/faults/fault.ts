import type { Dice } from "../../dice.ts";
import { STATE_FOLDER } from "../child/messages.ts";
import type { Scene } from "../scene.ts";
import { inPostgres } from "../subjects/subject.ts";

export interface Fault {
  /** How often it is drawn, against the others. Those that take long have little. */
  readonly weight: number;
  /** Why it does not apply to this run, or undefined. Asked once the loader is at work. */
  unfit?(scene: Scene): string | undefined | Promise<string | undefined>;
  /**
   * Begins and ends with a loader running and everything in order, and calls `scene.hit` in between.
   * Gives the proof that it fired, in words, or undefined if it missed and should be tried again.
   */
  strike(scene: Scene, dice: Dice): Promise<string | undefined>;
}

export function needsPipeline({ subject }: Scene): string | undefined {
  return subject.kind === "pipeline" ? undefined : "the harness cannot reach into a command";
}

export function needsPostgres({ subject }: Scene): string | undefined {
  return subject.stores.some(inPostgres) ? undefined : "the pipeline uses no PostgreSQL";
}

export function needsLedgerElsewhere({ subject }: Scene): string | undefined {
  return subject.lead?.id === STATE_FOLDER ? "the state folder holds the ledger, so its loss stops the run" : undefined;
}

/** Gives a function that waits for the loader to report an error from now on, and names it. A command reports none. */
export function setback(scene: Scene, fits: (message: string) => boolean = () => true): () => Promise<string> {
  const heard = scene.loader.since();
  const found = () => heard("recovering", ({ message }) => fits(message));
  return async () => {
    if (scene.subject.kind === "command") return "";
    await scene.until("the loader to notice the fault", found);
    return `; the loader reported ${found()?.code}`;
  };
}
