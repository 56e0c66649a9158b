import { readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { pipelineFolder } from "../checkpoint/folder.ts";

/** The error that a run is recovering from, or has ended on. Times are in milliseconds since 1970. */
export interface Trouble {
  readonly code: string;
  readonly message: string;
  /** When the first of these failures came, and when the last. */
  readonly since: number;
  readonly at: number;
  /** How many tries in a row have failed. */
  readonly failures: number;
  readonly retrying: boolean;
}

const pathOf = (state: string, pipeline: string) => join(pipelineFolder(state, pipeline), "trouble.json");

/**
 * Leaves a run's error for `status` or, with none, takes it away. It goes in the state folder, since the lead may be
 * what has failed. A pipeline that has never started has no folder, and gets none.
 */
export function noteTrouble(state: string, pipeline: string, trouble: Trouble | undefined): void {
  const path = pathOf(state, pipeline);
  try {
    if (!trouble) rmSync(path, { force: true });
    else {
      writeFileSync(`${path}.new`, JSON.stringify(trouble), { mode: 0o600 });
      renameSync(`${path}.new`, path);
    }
  } catch {
    // The disk may be the trouble. The run's events tell of it all the same.
  }
}

/** The newest error that a run on this state folder has not got over. */
export function readTrouble(state: string, pipeline: string): Trouble | undefined {
  try {
    return JSON.parse(readFileSync(pathOf(state, pipeline), "utf8"));
  } catch {
    return undefined;
  }
}
