import { reset, resolve } from "../shards/front.ts";
import { clearStaged } from "../staged/api.ts";
import { EXIT } from "./exit.ts";
import type { Job } from "./job.ts";
import { conflictLines } from "./report/summary.ts";
import { print } from "./text.ts";

/** `onceflow resolve`. */
export async function resolveJob(job: Job, confirm = false): Promise<number> {
  const { pipeline, conflicts, applied } = await resolve(job.program, { ...job.options, confirm });
  if (conflicts.length === 0) {
    print([`Nothing stops ${pipeline}, so there is nothing to resolve.`]);
    return EXIT.done;
  }
  const next = applied
    ? job.suggest("This is accepted and recorded. To go on", job.verb)
    : job.suggest("Nothing has been changed. To accept this", "resolve", "--yes");
  print([`What stopped ${pipeline}:`, ...conflictLines(conflicts), ...next]);
  return applied ? EXIT.done : EXIT.fault;
}

/** `onceflow reset`. */
export async function resetJob(job: Job, confirm = false): Promise<number> {
  const { pipeline, occupied, applied } = await reset(job.program, { ...job.options, confirm });
  const doubling = `The rows in ${occupied.join(", ")} stay, so loading the same records again would double them.`;
  if (applied) {
    await clearStaged(job.program, job.options);
    print([
      `${pipeline} has no positions or state now, and its next run starts over.`,
      ...(occupied.length > 0 ? [doubling] : []),
    ]);
    return EXIT.done;
  }
  print([
    `${pipeline} has not been reset. ${doubling}`,
    ...job.suggest("Delete them first, or reset all the same", "reset", "--yes"),
  ]);
  return EXIT.fault;
}
