import { reshard } from "../shards/front.ts";
import { EXIT, usageError } from "./exit.ts";
import type { Job } from "./job.ts";
import { counted, print, printable } from "./text.ts";

/** `onceflow reshard`. */
export async function reshardJob(job: Job): Promise<number> {
  const { shards } = job.options;
  if (shards === undefined) throw usageError("reshard needs the new number of shards, as in --shards 4.");
  const { pipeline, from, to } = await reshard(job.program, {
    ...job.options,
    shards,
    onEvent(event) {
      const message = event.kind === "recovering" ? event.error.message : event.kind === "notice" && event.message;
      if (message) process.stderr.write(`${printable(message)}\n`);
    },
  });
  const what =
    from === undefined
      ? `${pipeline} has not run yet, so its first run chooses the number of shards.`
      : `${pipeline} had ${counted(from, "shard")} and now has ${to}, with its positions and state.`;
  print([what, ...job.suggest("To go on, in as many processes as you like", job.verb)]);
  return EXIT.done;
}
